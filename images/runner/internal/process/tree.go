// Package process starts, lists, limits and kills the sandbox's processes.
package process

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/chans"
)

type Usage struct {
	Cpu             time.Duration
	PeakMemoryBytes int64 // of the largest process
}

// Handle is a process that the runner started. Its usage and status are set once Done is closed.
type Handle struct {
	PID    int
	Done   chan struct{}
	Used   Usage
	Status syscall.WaitStatus
}

func (e *Handle) HasEnded() bool {
	return chans.IsClosed(e.Done)
}

// Tree is every descendant of the runner. As process 1, the runner inherits the orphans.
type Tree struct {
	mutex   sync.Mutex
	waiters map[int]*Handle
	used    Usage
}

func NewTree() *Tree {
	return &Tree{waiters: map[int]*Handle{}}
}

// spawn starts a process in a Unix session of its own, so that `kill 0` misses the runner.
func (tree *Tree) spawn(command []string, files []uintptr, terminal bool) (*Handle, error) {
	tree.mutex.Lock()
	defer tree.mutex.Unlock()
	attributes := &syscall.SysProcAttr{Setsid: true, Setctty: terminal}
	pid, err := syscall.ForkExec(command[0], command, &syscall.ProcAttr{Files: files, Sys: attributes})
	if err != nil {
		return nil, err
	}
	tree.waiters[pid] = &Handle{PID: pid, Done: make(chan struct{})}
	return tree.waiters[pid], nil
}

func (tree *Tree) ReapForever() {
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	for range deaths {
		tree.reap()
	}
}

// reap collects the processes that have exited, and tells whether any descendant is left.
func (tree *Tree) reap() bool {
	tree.mutex.Lock()
	defer tree.mutex.Unlock()
	for {
		var status syscall.WaitStatus
		var used syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, &used)
		if pid <= 0 {
			return err != syscall.ECHILD
		}
		own := Usage{time.Duration(used.Utime.Nano() + used.Stime.Nano()), used.Maxrss << 10}
		tree.used = Usage{tree.used.Cpu + own.Cpu, max(tree.used.PeakMemoryBytes, own.PeakMemoryBytes)}
		if waiter := tree.waiters[pid]; waiter != nil {
			waiter.Status, waiter.Used = status, own
			close(waiter.Done)
			delete(tree.waiters, pid)
		}
	}
}

// TakeUsage returns what the processes reaped since the last call have used.
func (tree *Tree) TakeUsage() Usage {
	tree.mutex.Lock()
	defer tree.mutex.Unlock()
	used := tree.used
	tree.used = Usage{}
	return used
}

// KillAll returns once no descendant is left. It stops everything first, in one call, because
// code that keeps forking outruns a walk over /proc. Killing in one call would end the bridge.
func (tree *Tree) KillAll() {
	for tree.reap() {
		_ = syscall.Kill(-1, syscall.SIGSTOP)
		for _, listed := range List() {
			if listed.Ours {
				_ = syscall.Kill(listed.PID, syscall.SIGCONT)
			} else {
				_ = syscall.Kill(listed.PID, syscall.SIGKILL)
			}
		}
		time.Sleep(time.Millisecond)
	}
}
