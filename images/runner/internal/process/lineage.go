package process

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// Lineage identifies all processes that one job of a session has started, including those that have left their parent
// or process group. It is stored as their soft RLIMIT_RSS, which children inherit and no kernel enforces.
type Lineage uint64

const (
	// LineageResource is RLIMIT_RSS.
	LineageResource = 5
	firstLineage    = 1 << 50
	// killTimeout bounds the wait for a killed process that is stuck in a mount.
	killTimeout = time.Second
)

var lineages atomic.Uint64

func prlimit(pid int, set, get *syscall.Rlimit) syscall.Errno {
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRLIMIT64, uintptr(pid), LineageResource,
		uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(get)), 0, 0)
	return errno
}

func NewLineage() Lineage { return Lineage(firstLineage + lineages.Add(1)) }

// BeginLineage marks a process, and so all that it starts from now on.
func BeginLineage(pid int) Lineage {
	mark := NewLineage()
	mark.PutOn(pid)
	return mark
}

// PutOn marks a process. Zero stands for this one.
func (mark Lineage) PutOn(pid int) {
	_ = prlimit(pid, &syscall.Rlimit{Cur: uint64(mark), Max: ^uint64(0)}, nil)
}

// LineageOf is zero for a process that has ended.
func LineageOf(pid int) Lineage {
	var limit syscall.Rlimit
	if prlimit(pid, nil, &limit) == syscall.EPERM {
		// The process is another user's.
		table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/limits", pid))
		_, row, _ := strings.Cut(string(table), "Max resident set")
		_, _ = fmt.Sscan(row, &limit.Cur)
	}
	return Lineage(limit.Cur)
}

// IsMarked is false for a process that no job of a session has started, such as a standby.
func (mark Lineage) IsMarked() bool {
	return mark > firstLineage && mark < 2*firstLineage
}

func (mark Lineage) Members(spared int) (pids []int) {
	for _, listed := range List() {
		if listed.PID != spared && !listed.Zombie && LineageOf(listed.PID) == mark {
			pids = append(pids, listed.PID)
		}
	}
	return pids
}

// Kill kills all members but the spared one, and waits for them. If they keep forking, it stops them all before it
// kills any. It tries plain kills first, because a stopped process makes the kernel send SIGHUP to the rest of its
// group.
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

// KillWith kills the lineage and its first process, even if that has changed its mark. It kills the first process's
// group in one call, which no fork can outrun.
func (mark Lineage) KillWith(first *Handle) {
	_ = syscall.Kill(-first.PID, syscall.SIGKILL)
	mark.Kill(0)
}

// KillOthers kills all processes of the code that are not of this lineage, and waits for them.
func (mark Lineage) KillOthers() {
	for found := true; found; time.Sleep(time.Millisecond) {
		found = false
		for _, listed := range List() {
			if !listed.Ours && listed.IsAlive() && LineageOf(listed.PID) != mark {
				found = syscall.Kill(listed.PID, syscall.SIGKILL) == nil || found
			}
		}
	}
}
