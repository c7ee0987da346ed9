package main

import (
	"bytes"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"
)

type usage struct {
	cpu             time.Duration
	peakMemoryBytes int64 // of the largest process
}

// exit has its status once done is closed.
type exit struct {
	pid    int
	done   chan struct{}
	used   usage
	status syscall.WaitStatus
}

func (e *exit) happened() bool {
	return isClosed(e.done)
}

// processTree is every descendant of the runner. As process 1, the runner inherits the orphans.
type processTree struct {
	mutex   sync.Mutex
	waiters map[int]*exit
	used    usage
}

func newProcessTree() *processTree {
	return &processTree{waiters: map[int]*exit{}}
}

// spawn gives the child a session of its own, so that `kill 0` misses the runner.
func (tree *processTree) spawn(command []string, files []uintptr, terminal bool) (*exit, error) {
	tree.mutex.Lock()
	defer tree.mutex.Unlock()
	attributes := &syscall.SysProcAttr{Setsid: true, Setctty: terminal}
	pid, err := syscall.ForkExec(command[0], command, &syscall.ProcAttr{Files: files, Sys: attributes})
	if err != nil {
		return nil, err
	}
	tree.waiters[pid] = &exit{pid: pid, done: make(chan struct{})}
	return tree.waiters[pid], nil
}

func (tree *processTree) reapForever() {
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	for range deaths {
		tree.reap()
	}
}

// reap collects the dead, and tells whether any descendant lives.
func (tree *processTree) reap() bool {
	tree.mutex.Lock()
	defer tree.mutex.Unlock()
	for {
		var status syscall.WaitStatus
		var used syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, &used)
		if pid <= 0 {
			return err != syscall.ECHILD
		}
		own := usage{time.Duration(used.Utime.Nano() + used.Stime.Nano()), used.Maxrss << 10}
		tree.used = usage{tree.used.cpu + own.cpu, max(tree.used.peakMemoryBytes, own.peakMemoryBytes)}
		if waiter := tree.waiters[pid]; waiter != nil {
			waiter.status, waiter.used = status, own
			close(waiter.done)
			delete(tree.waiters, pid)
		}
	}
}

// takeUsage returns what the processes reaped since the last call have used.
func (tree *processTree) takeUsage() usage {
	tree.mutex.Lock()
	defer tree.mutex.Unlock()
	used := tree.used
	tree.used = usage{}
	return used
}

// killAll returns once no descendant is left. It stops everything first, in one call, because
// code that keeps forking outruns a walk over /proc. Killing in one call would end the bridge.
func (tree *processTree) killAll() {
	for tree.reap() {
		_ = syscall.Kill(-1, syscall.SIGSTOP)
		for _, listed := range listProcesses() {
			if listed.ours {
				_ = syscall.Kill(listed.pid, syscall.SIGCONT)
			} else {
				_ = syscall.Kill(listed.pid, syscall.SIGKILL)
			}
		}
		time.Sleep(time.Millisecond)
	}
}

type process struct {
	pid     int
	threads uint64
	session int
	zombie  bool
	busy    bool // it is running, or waits for a disk
	ours    bool // the runner or a bridge: only what the runtime started has no parent in here
}

// processList is the latest walk over /proc. Its mutex allows one walk at a time, as each may cost a thread.
var processList struct {
	sync.Mutex
	began time.Time
	found []process
}

func listProcesses() []process { return recentProcesses(0) }

// recentProcesses returns a list whose walk began at most maxAge before the call. Callers must not change it.
func recentProcesses(maxAge time.Duration) []process {
	oldest := time.Now().Add(-maxAge)
	processList.Lock()
	defer processList.Unlock()
	if !processList.began.After(oldest) {
		processList.began = time.Now()
		processList.found = walkProcesses()
	}
	return processList.found
}

func walkProcesses() []process {
	entries, _ := os.ReadDir("/proc")
	var found []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// A process that cannot be read has just ended, or is hiding, and so is not ours.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		found = append(found, parseStat(pid, stat))
	}
	return found
}

// parseStat reads on from the last bracket, as the code chooses the name that stands before it.
func parseStat(pid int, stat []byte) process {
	const parentField, sessionField, threadsField = 1, 3, 17
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= threadsField {
		return process{pid: pid}
	}
	threads, _ := strconv.ParseUint(string(fields[threadsField]), 10, 64)
	session, _ := strconv.Atoi(string(fields[sessionField]))
	state := string(fields[0])
	return process{
		pid: pid, threads: threads, session: session,
		zombie: state == "Z", busy: state == "R" || state == "D", ours: string(fields[parentField]) == "0",
	}
}

func countThreads(processes []process) (ours, theCodes uint64) {
	for _, listed := range processes {
		if listed.ours {
			ours += listed.threads
		} else {
			theCodes += listed.threads
		}
	}
	return ours, theCodes
}
