// Package memory keeps a sandbox below its memory limit, by killing the job that holds most.
//
// Under gVisor the node's kernel sees one process, and at the limit kills the whole sandbox with its files. The watch
// acts first. It is no guard against hostile code, which can stop the runner: the node's limit remains.
package memory

import (
	"slices"
	"sync"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/process"
)

const (
	// The next reading comes before code at this speed could reach the threshold, within these bounds.
	fastestBytesPerMillisecond = 4 << 20
	// Use that has stayed within these bytes for this long is steady. Code takes a moment to get up to speed from there.
	steadyBytes, steadyTime, fastestFromRest = 2 << 20, 100 * time.Millisecond, 3 << 20
	shortestInterval                         = 3 * time.Millisecond
	longestInterval                          = 250 * time.Millisecond
	// The watch goes on for this long after the last job, and then looks this often for processes that were left.
	// Files count as being written for as long after their last growth.
	linger = time.Second
	// gVisor gives a dead process's memory back in the background, in this time and a little more for each byte.
	releaseTimeout              = 500 * time.Millisecond
	releasedBytesPerMillisecond = 1 << 20
)

// threshold is the use at which the watch acts. The margin covers what code can allocate until it is stopped.
func threshold(limit int64) int64 { return limit - min(max(limit/16, 6<<20), 256<<20) }

// roomToClean is how much earlier a job is killed while it writes many files. Its death does not free those, and a
// command needs room to delete them.
func roomToClean(limit int64) int64 { return min(limit/10, 24<<20) }

// tolerance is what small commands may add, where files keep the use above the threshold.
func tolerance(limit int64) int64 { return min(limit/32, 8<<20) }

// comfortable is the use below which nothing is killed.
func comfortable(limit int64) int64 { return threshold(limit) - roomToClean(limit) - tolerance(limit) }

type Kind int

const (
	Command Kind = iota
	// Interpreter is a run in a kernel, whose process outlives the job.
	Interpreter
	Terminal
)

// Job is a job under the watch.
type Job struct {
	// Overrun is closed before the job's processes are killed.
	Overrun chan struct{}
	// HasThreads says that an interpreter's code goes on after its job. Set it before End.
	HasThreads bool

	watch *Watch
	// A case is known by its lineage, and has no pid.
	pid  int
	mark process.Lineage
	kind Kind
}

// interpreter is a kernel that has served a run.
type interpreter struct {
	hasThreads bool
	// restingBytes is its size at the first reading after its last run. It is negative until then.
	restingBytes int64
}

// Watch reads the gauge while any code can run. A nil Watch does nothing, for kernels that kill single processes.
type Watch struct {
	limit int64
	wake  chan struct{}

	mutex        sync.Mutex
	gauge        func(History) Reading
	past         History
	jobs         []*Job
	interpreters map[int]interpreter // by process ID
	uploads      uploads
	lastNeeded   time.Time
	engine       process.Lineage
	// latest is zero while the watch sleeps.
	latest Reading
	// What the files have grown by without a pause, and when they last grew.
	filesGrowth int64
	filesGrewAt time.Time
	steadyUse   int64
	steadySince time.Time
	// floor is the use that was left above the threshold when a kill brought no relief.
	floor int64
}

func StartWatch(gauge func(History) Reading) *Watch {
	w := &Watch{gauge: gauge, limit: gauge(History{}).Limit, wake: make(chan struct{}, 1), interpreters: map[int]interpreter{}}
	if w.limit == 0 {
		return nil
	}
	go func() {
		for range w.wake {
			for interval := shortestInterval; interval > 0; interval = w.check() {
				time.Sleep(interval)
			}
		}
	}()
	return w
}

func (w *Watch) read() Reading {
	w.past.Seen = process.CountSeen()
	return w.gauge(w.past)
}

// Limit is zero without a watch.
func (w *Watch) Limit() int64 {
	if w == nil {
		return 0
	}
	return w.limit
}

// SpareEngine names the lineage of a Docker engine, of which only one container or program is killed at a time.
func (w *Watch) SpareEngine(engine process.Lineage) {
	if w != nil {
		w.engine = engine
	}
}

// IsAsleep is true while no code can run. A nil Watch cannot tell.
func (w *Watch) IsAsleep() bool {
	if w == nil {
		return false
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return len(w.jobs) == 0 && w.latest.Limit == 0
}

// Free is what the code can still use before the watch acts.
func (w *Watch) Free() int64 {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return threshold(w.limit) - w.read().Used
}

// Begin watches the job whose first process this is, until End.
func (w *Watch) Begin(pid int, kind Kind) *Job {
	return w.begin(&Job{pid: pid, kind: kind}, func(past *History) {
		if past.HighestPID = max(past.HighestPID, int64(pid)); kind != Interpreter {
			past.Commands++
		}
	})
}

// BeginCase watches an isolated case, until End.
func (w *Watch) BeginCase(mark process.Lineage) *Job {
	// Each has an init beside its first process.
	return w.begin(&Job{mark: mark}, func(past *History) { past.HighestPID += 2 })
}

func (w *Watch) begin(begun *Job, count func(*History)) *Job {
	if begun.Overrun, begun.watch = make(chan struct{}), w; w != nil {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.jobs = append(w.jobs, begun)
		count(&w.past)
		chans.Notify(w.wake)
	}
	return begun
}

func (j *Job) End() {
	if w := j.watch; w != nil {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.jobs, w.lastNeeded = slices.DeleteFunc(w.jobs, func(each *Job) bool { return each == j }), time.Now()
		if j.kind == Interpreter {
			w.interpreters[j.pid] = interpreter{hasThreads: j.HasThreads, restingBytes: -1}
		}
	}
}

// check takes one reading and acts on it. It returns the time until the next, or zero if no code can run.
func (w *Watch) check() time.Duration {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.measureInterpreters()
	if len(w.jobs) == 0 && time.Since(w.lastNeeded) > linger {
		if w.lastNeeded = time.Now(); !w.hasLeftovers() {
			w.latest = Reading{}
			return 0
		}
	}
	now := w.read()
	ceiling := w.ceilingFor(now)
	if now.Used > ceiling {
		now = w.relieve()
	}
	interval := (threshold(w.limit) - roomToClean(w.limit) - now.Used) / fastestBytesPerMillisecond
	if now.Used > w.steadyUse+steadyBytes || now.Used < w.steadyUse-steadyBytes {
		w.steadyUse, w.steadySince = now.Used, time.Now()
	} else if time.Since(w.steadySince) > steadyTime {
		// Each reading takes CPU from the code. Code that has stopped growing is watched only against the limit itself.
		interval = (w.limit - now.Used) / fastestFromRest
	}
	w.latest = now
	return min(max(time.Duration(interval)*time.Millisecond, shortestInterval), longestInterval)
}

func (w *Watch) measureInterpreters() {
	for pid, known := range w.interpreters {
		if known.restingBytes < 0 {
			w.interpreters[pid] = interpreter{known.hasThreads, process.Describe(pid).ResidentBytes}
		}
	}
}

// ceilingFor notes a new reading, and returns the use above which a job must die.
func (w *Watch) ceilingFor(now Reading) int64 {
	normal := threshold(w.limit)
	if w.floor = min(w.floor, now.Used); time.Since(w.filesGrewAt) > linger {
		w.filesGrowth = 0
	}
	if w.latest.Limit == 0 || now.Files <= w.latest.Files {
		return min(max(normal, w.floor+tolerance(w.limit)), (normal+w.limit)/2)
	}
	w.filesGrowth, w.filesGrewAt = w.filesGrowth+now.Files-w.latest.Files, time.Now()
	if w.filesGrowth > 2*leastTellingBytes {
		return normal - roomToClean(w.limit)
	}
	return normal
}

// hasLeftovers tells whether a process or thread that an ended job started is still there.
func (w *Watch) hasLeftovers() bool {
	members := w.membersOf(process.Recent(linger / 2))
	for pid := range w.interpreters {
		if !slices.ContainsFunc(members, func(each member) bool { return each.PID == pid }) {
			delete(w.interpreters, pid)
		}
	}
	return slices.ContainsFunc(members, func(each member) bool {
		known, isInterpreter := w.interpreters[each.PID]
		return known.hasThreads || (!isInterpreter && each.lineage.IsMarked())
	})
}

func (w *Watch) membersOf(processes []process.Info) (members []member) {
	for _, listed := range processes {
		if !listed.Ours && !listed.Zombie {
			known, isInterpreter := w.interpreters[listed.PID]
			isQuiet := isInterpreter && listed.ResidentBytes-known.restingBytes < leastTellingBytes
			members = append(members, member{Info: listed, lineage: process.LineageOf(listed.PID), isQuiet: isQuiet})
		}
	}
	return members
}

// relieve kills one victim. All code is stopped meanwhile, because it could fill the margin during a walk over /proc.
func (w *Watch) relieve() Reading {
	_ = syscall.Kill(-1, syscall.SIGSTOP)
	defer syscall.Kill(-1, syscall.SIGCONT)
	members, recently := w.membersOf(process.List()), time.Now().Add(-linger/4)
	for index, each := range members {
		members[index].isWriting = w.filesGrowth > 0 && process.HasWrittenSince(each.PID, recently)
	}
	victim := chooseVictim(members, w.jobs, w.filesGrowth)
	if w.engine != 0 && len(victim.members) > 0 && victim.members[0].lineage == w.engine {
		victim.members = heaviestGroup(victim.members, victim.files)
	}
	if victim.job != nil && !chans.IsClosed(victim.job.Overrun) {
		close(victim.job.Overrun)
	}
	for _, each := range victim.members {
		_ = syscall.Kill(each.PID, syscall.SIGKILL)
	}
	now := w.awaitRelease(victim)
	if w.filesGrowth = 0; residentBytes(victim.members) < max(leastTellingBytes, victim.files) {
		w.floor = now.Used
	}
	return now
}

// awaitRelease returns once there is room again, or else once the victim is gone and its memory no longer goes back.
func (w *Watch) awaitRelease(victim suspect) Reading {
	patience := releaseTimeout + time.Duration(residentBytes(victim.members)/releasedBytesPerMillisecond)*time.Millisecond
	deadline, now, enough := time.Now().Add(patience), w.read(), comfortable(w.limit)
	for steady := 0; time.Now().Before(deadline) && steady < 5 && now.Used > enough; steady++ {
		time.Sleep(2 * shortestInterval)
		before := now
		isDying := slices.ContainsFunc(victim.members, func(each member) bool { return process.Describe(each.PID).IsAlive() })
		if now = w.read(); isDying || now.Used < before.Used {
			steady = 0
		}
	}
	return now
}
