package main

import (
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// A lineage is all that one job of a session has started, however it has left its parent and its
// process group since. Its mark is the soft RLIMIT_RSS, which children inherit and no kernel enforces.
type lineage uint64

const (
	rlimitRSS    = 5
	firstLineage = 1 << 50
	// Bounds the wait for a killed process that is stuck in a mount.
	deathPatience = time.Second
)

var lineages atomic.Uint64

func prlimit(pid int, set, get *syscall.Rlimit) syscall.Errno {
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRLIMIT64, uintptr(pid), rlimitRSS,
		uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(get)), 0, 0)
	return errno
}

// beginLineage marks a process, and so all that it starts from now on.
func beginLineage(pid int) lineage {
	mark := firstLineage + lineages.Add(1)
	_ = prlimit(pid, &syscall.Rlimit{Cur: mark, Max: ^uint64(0)}, nil)
	return lineage(mark)
}

func (mark lineage) members(spared int) (pids []int) {
	for _, listed := range listProcesses() {
		var limit syscall.Rlimit
		if listed.pid != spared && !listed.zombie && prlimit(listed.pid, nil, &limit) == 0 && lineage(limit.Cur) == mark {
			pids = append(pids, listed.pid)
		}
	}
	return pids
}

// kill returns once no member is left. Against code that refills each death with a fork, it stops all before it kills
// any. That comes second, as a stopped process makes the kernel hang up on the rest of its group.
func (mark lineage) kill(spared int) {
	const plainRounds = 3
	stopped, deadline := map[int]bool{}, time.Now().Add(deathPatience)
	for round := 0; time.Now().Before(deadline); round++ {
		living, known := mark.members(spared), len(stopped)
		if len(living) == 0 {
			return
		}
		for _, pid := range living {
			if round >= plainRounds && !stopped[pid] {
				stopped[pid] = true
				_ = syscall.Kill(pid, syscall.SIGSTOP)
			}
		}
		if len(stopped) == known {
			signalAll(living, syscall.SIGKILL)
			time.Sleep(2 * time.Millisecond)
		}
	}
	signalAll(mark.members(spared), syscall.SIGKILL)
}

func signalAll(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal)
	}
}

// killWith also ends the first process, whatever it did to its mark. Its group goes in one call that no fork can outrun.
func (mark lineage) killWith(first *exit) {
	_ = syscall.Kill(-first.pid, syscall.SIGKILL)
	mark.kill(0)
}
