// Package quota ends the job that takes a sandbox with root past its disk or its processes. No kernel limit covers the
// root file system, nor the processes of all users together.
//
// It is no guard against hostile code, which can stop the runner.
package quota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/process"
)

const (
	longestInterval = 250 * time.Millisecond
	// On a disk that is over its limit, a job may still write this much. So a command can run to delete files.
	toleratedBytes = 1 << 20
	// A job that ends within this time of a kill is told of it.
	recently = 2 * time.Second
)

// Watch holds the code to its limits. A nil Watch does nothing.
type Watch struct {
	DiskBytes int64
	Processes uint64
	Gauge     func() int64
	IsIdle    func() bool
	// Engine is the lineage of the Docker engine, of which only one container or program is killed at a time.
	Engine process.Lineage

	start sync.Once
	wake  chan struct{}
	used  atomic.Int64
	// The times of the latest kills, in nanoseconds since 1970.
	diskKill, processKill atomic.Int64
	// floor is the use that earlier jobs have left.
	floor int64
	// ownThreads are the threads that the kernel counts, and that are not the code's.
	ownThreads uint64
}

// Wake has the watch read the sandbox's use, until the sandbox is idle again.
func (w *Watch) Wake() {
	if w == nil {
		return
	}
	w.start.Do(func() {
		w.wake = make(chan struct{}, 1)
		go func() {
			// A restored snapshot may be over the limit.
			w.floor = w.Gauge()
			for range w.wake {
				for isIdle := false; !isIdle; isIdle = w.IsIdle() {
					w.checkProcesses()
					time.Sleep(w.checkDisk())
				}
			}
		}()
	})
	chans.Notify(w.wake)
}

// Kills tells for which limits a job was ended a moment ago.
func (w *Watch) Kills() (disk, processes bool) {
	if w == nil {
		return false, false
	}
	since := time.Now().Add(-recently).UnixNano()
	return w.diskKill.Load() > since, w.processKill.Load() > since
}

// Admit refuses the runner's own writes while the disk is over its limit.
func (w *Watch) Admit() error {
	if w.Wake(); w != nil && w.used.Load() > w.DiskBytes {
		return fmt.Errorf("the files are over resources.disk: %w", syscall.EDQUOT)
	}
	return nil
}

func (w *Watch) checkDisk() time.Duration {
	used := w.Gauge()
	before := w.used.Swap(used)
	if w.floor = min(w.floor, used); used <= max(w.DiskBytes, w.floor+toleratedBytes) {
		if used > w.DiskBytes && used == before {
			return longestInterval / 10
		}
		return Interval(used, w.DiskBytes, longestInterval)
	}
	since := time.Now().Add(-time.Second)
	victim := w.heaviest(process.List(), func(each process.Info) uint64 {
		switch {
		case process.HasWrittenSince(each.PID, since):
			return 1000
		case each.Busy && used > before: // A writer of small files is often between two.
			return 1
		}
		return 0
	})
	if victim.kill(&w.diskKill) || used <= before {
		w.floor = w.Gauge()
	}
	return shortestInterval
}

func (w *Watch) checkProcesses() {
	var machine syscall.Sysinfo_t
	if syscall.Sysinfo(&machine) != nil || uint64(machine.Procs) <= w.Processes+w.ownThreads {
		return
	}
	listed := process.List()
	if _, threads := process.CountThreads(listed); threads > w.Processes {
		w.heaviest(listed, func(each process.Info) uint64 { return each.Threads }).kill(&w.processKill)
	} else {
		w.ownThreads = uint64(machine.Procs) - min(threads, uint64(machine.Procs))
	}
}

// suspect is a job, or one Unix session of the engine.
type suspect struct {
	lineage process.Lineage
	session int
}

func (w *Watch) heaviest(listed []process.Info, weigh func(process.Info) uint64) suspect {
	weights := map[suspect]uint64{{}: 0}
	for _, each := range listed {
		owner := suspect{lineage: process.LineageOf(each.PID)}
		if owner.lineage == w.Engine {
			owner.session = each.Session
		}
		if each.Ours || !owner.lineage.IsMarked() {
			continue
		}
		if weight := weigh(each); weight > 0 {
			weights[owner] += weight
		}
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(weights)), func(a, b suspect) int {
		return cmp.Or(cmp.Compare(weights[a], weights[b]), cmp.Compare(a.lineage, b.lineage))
	})
}

// kill records the time first, as the job's result is made as soon as it dies.
func (s suspect) kill(record *atomic.Int64) (found bool) {
	if s.lineage == 0 {
		return false
	}
	if record.Store(time.Now().UnixNano()); s.session == 0 {
		s.lineage.Kill(0)
	}
	for _, each := range process.List() {
		if s.session != 0 && each.Session == s.session {
			_ = syscall.Kill(each.PID, syscall.SIGKILL)
		}
	}
	record.Store(time.Now().UnixNano())
	return true
}
