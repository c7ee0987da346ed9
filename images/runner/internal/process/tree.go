// Package process starts, lists, limits and kills the sandbox's processes.
package process

import (
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/seccomp"
)

type Usage struct {
	Cpu             time.Duration
	PeakMemoryBytes int64 // of the largest process
}

func UsageOf(used *syscall.Rusage) Usage {
	return Usage{time.Duration(used.Utime.Nano() + used.Stime.Nano()), used.Maxrss << 10}
}

// With is the usage of two processes together.
func (u Usage) With(other Usage) Usage {
	return Usage{u.Cpu + other.Cpu, max(u.PeakMemoryBytes, other.PeakMemoryBytes)}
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

// Kill kills the process, unless it has been collected.
func (e *Handle) Kill() {
	if !e.HasEnded() {
		_ = syscall.Kill(e.PID, syscall.SIGKILL)
	}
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

// confinedThread runs functions on the one thread of the runner that may not make namespaces. A child inherits the
// filters of the thread that starts it, so it never runs without this one.
var confinedThread = sync.OnceValues(func() (chan<- func(), error) {
	tasks, filtered := make(chan func()), make(chan error)
	go func() {
		runtime.LockOSThread()
		err := seccomp.RefuseNamespaces()
		if err == nil && os.Getuid() == 0 {
			err = boundToBaseline()
		}
		filtered <- err
		for task := range tasks {
			task()
		}
	}()
	return tasks, <-filtered
})

// spawn starts a process in a Unix session of its own, so that `kill 0` misses the runner.
func (tree *Tree) spawn(command []string, files []uintptr, terminal bool) (*Handle, error) {
	tasks, err := confinedThread()
	if err != nil {
		return nil, err
	}
	return tree.Start(func() (pid int, err error) {
		done := make(chan struct{})
		tasks <- func() {
			defer close(done)
			attributes := &syscall.SysProcAttr{Setsid: true, Setctty: terminal}
			pid, err = syscall.ForkExec(command[0], command, &syscall.ProcAttr{Files: files, Sys: attributes})
		}
		<-done
		return pid, err
	})
}

// Start tracks the child that fork starts.
func (tree *Tree) Start(fork func() (pid int, err error)) (*Handle, error) {
	tree.mutex.Lock()
	defer tree.mutex.Unlock()
	pid, err := fork()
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
		own := UsageOf(&used)
		tree.used = tree.used.With(own)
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

// StopCode stops every process of the code, until resume is called.
func StopCode() (resume func()) {
	_ = syscall.Kill(-1, syscall.SIGSTOP)
	for _, listed := range List() {
		if listed.Ours {
			_ = syscall.Kill(listed.PID, syscall.SIGCONT)
		}
	}
	return func() { _ = syscall.Kill(-1, syscall.SIGCONT) }
}
