package process

import (
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// A lineage is all that one job of a session has started, however it has left its parent and its
// process group since. Its mark is the soft RLIMIT_RSS, which children inherit and no kernel enforces.
type Lineage uint64

const (
	rlimitRSS    = 5
	firstLineage = 1 << 50
	// Bounds the wait for a killed process that is stuck in a mount.
	killTimeout = time.Second
)

var lineages atomic.Uint64

func prlimit(pid int, set, get *syscall.Rlimit) syscall.Errno {
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRLIMIT64, uintptr(pid), rlimitRSS,
		uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(get)), 0, 0)
	return errno
}

// BeginLineage marks a process, and so all that it starts from now on.
func BeginLineage(pid int) Lineage {
	mark := firstLineage + lineages.Add(1)
	_ = prlimit(pid, &syscall.Rlimit{Cur: mark, Max: ^uint64(0)}, nil)
	return Lineage(mark)
}

func (mark Lineage) Members(spared int) (pids []int) {
	for _, listed := range List() {
		var limit syscall.Rlimit
		if listed.PID != spared && !listed.zombie && prlimit(listed.PID, nil, &limit) == 0 && Lineage(limit.Cur) == mark {
			pids = append(pids, listed.PID)
		}
	}
	return pids
}

// Kill returns once no member is left. Against code that refills each death with a fork, it stops all before it kills
// any. That comes second, as a stopped process makes the kernel hang up on the rest of its group.
func (mark Lineage) Kill(spared int) {
	const plainRounds = 3
	stopped, deadline := map[int]bool{}, time.Now().Add(killTimeout)
	for round := 0; time.Now().Before(deadline); round++ {
		living, known := mark.Members(spared), len(stopped)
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
			SignalAll(living, syscall.SIGKILL)
			time.Sleep(2 * time.Millisecond)
		}
	}
	SignalAll(mark.Members(spared), syscall.SIGKILL)
}

func SignalAll(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal)
	}
}

// KillWith also ends the first process, whatever it did to its mark. Its group goes in one call that no fork can outrun.
func (mark Lineage) KillWith(first *Handle) {
	_ = syscall.Kill(-first.PID, syscall.SIGKILL)
	mark.Kill(0)
}
