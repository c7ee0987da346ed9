package cases

import (
	"io/fs"
	"os"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/isolation"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/memory"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

const (
	// Most cases end before their first reading. The kernel's own count at the exit is judged too.
	readingInterval = 50 * time.Millisecond
	// Each file counts as this much of the case's scratch. Empty files take memory that no volume's size bounds.
	bytesPerFile = 4 << 10
)

// meter holds one case to its limits. It runs in the runner, and reads the case's own /proc and volume.
type meter struct {
	inside *isolation.Enclosure
	limits protocol.CaseLimits
	// preloadBytes is in each of a template's forks, and is not the case's doing.
	preloadBytes int64
	// leastBytes is the size of the template's Python before its preloads.
	leastBytes int64

	began       time.Time
	freeAtStart int64
	// cpu has the last reading of every process, so that one which nobody waits for still counts.
	cpu    map[int]time.Duration
	used   process.Usage
	ending protocol.Result
	// Files are counted only once the volume has given out this inode number.
	countFilesAt uint64
}

func freeMemory() int64 {
	var machine syscall.Sysinfo_t
	_ = syscall.Sysinfo(&machine)
	return int64(machine.Freeram) * int64(machine.Unit)
}

func (m *meter) start() {
	m.cpu, m.freeAtStart, m.began = map[int]time.Duration{}, freeMemory(), time.Now()
}

// supervise returns once no process of the case is left.
func (m *meter) supervise(wallTime time.Duration, cancel <-chan struct{}, watched *memory.Job) protocol.Result {
	exit, hasExited := m.await(wallTime, cancel, watched)
	elapsed := time.Since(m.began)
	if !hasExited || exit.Status != 0 || m.limits.CPUMs > 0 {
		m.read()
	}
	if m.inside.Kill(); !hasExited {
		exit = <-m.inside.Exited
	}
	if exit.Failure != nil {
		return exit.Failure.Result()
	}
	m.used.Cpu = max(m.used.Cpu, exit.Used.Cpu-m.inside.SetupCpu)
	m.used.PeakMemoryBytes = max(m.used.PeakMemoryBytes, exit.Used.PeakMemoryBytes-m.preloadBytes, m.leastBytes)
	ending := m.ending
	ending.RunMs, ending.CPUExceeded, ending.OutOfMemory = elapsed.Milliseconds(), m.isOverCPU(), m.isOverMemory()
	job.NoteUsage(&ending, m.used)
	job.NoteExit(&ending, exit.Status)
	if !ending.OutOfMemory {
		job.NoteOverrun(&ending, watched)
	}
	return ending
}

func (m *meter) await(wallTime time.Duration, cancel <-chan struct{}, watched *memory.Job) (exit isolation.Exit, hasExited bool) {
	deadline, readings := time.NewTimer(wallTime), time.NewTicker(readingInterval)
	defer deadline.Stop()
	defer readings.Stop()
	for m.ending.Outcome == "" {
		select {
		case exit = <-m.inside.Exited:
			return exit, true
		case <-deadline.C:
			m.ending.Outcome = protocol.TimedOut
		case <-cancel:
			m.ending.Outcome = protocol.Cancelled
		case <-watched.Overrun:
			m.ending.Outcome = protocol.Signaled
		case <-readings.C:
			if m.read(); m.isOverCPU() || m.isOverMemory() || m.hasTooManyFiles() {
				m.ending.Outcome = protocol.Signaled
			}
		}
	}
	return exit, false
}

func (m *meter) isOverCPU() bool {
	return m.limits.CPUMs > 0 && m.used.Cpu.Milliseconds() > m.limits.CPUMs
}

func (m *meter) isOverMemory() bool {
	return m.limits.MemoryBytes > 0 && m.used.PeakMemoryBytes > m.limits.MemoryBytes
}

func (m *meter) read() {
	var threads, resident, largest int64
	var living time.Duration
	for _, each := range m.inside.Processes() {
		if each.PID != isolation.InitPID {
			own := max(0, each.ResidentBytes-m.preloadBytes)
			threads, resident, largest = threads+int64(each.Threads), resident+own, max(largest, own)
			m.cpu[each.PID], living = max(m.cpu[each.PID], each.Cpu), living+each.Cpu+each.ChildrensCpu
		}
	}
	var seen time.Duration
	for _, cpu := range m.cpu {
		seen += cpu
	}
	m.used.Cpu = max(m.used.Cpu, max(seen, living)-m.inside.SetupCpu)
	// Forks share pages, so their sum is too large. The sandbox's own growth bounds it.
	m.used.PeakMemoryBytes = max(m.used.PeakMemoryBytes, largest, min(resident, m.freeAtStart-freeMemory()))
	// The process that met the limit has often just exited, and the runner's own threads come and go.
	m.ending.ProcessesFull = m.ending.ProcessesFull || threads+min(4, m.limits.Processes/2) >= m.limits.Processes
	var volume syscall.Statfs_t
	if syscall.Statfs(m.inside.Volume(), &volume) == nil && volume.Bavail == 0 {
		m.ending.ScratchFull = true
	}
}

// hasTooManyFiles goes by the inode number of a new file, which bounds their count, before it walks the volume.
func (m *meter) hasTooManyFiles() bool {
	most, probe := uint64(m.limits.ScratchBytes/bytesPerFile), m.inside.Volume()+"probe"
	var newest syscall.Stat_t
	if syscall.Mkdir(probe, 0) != nil {
		return false
	}
	_ = syscall.Lstat(probe, &newest)
	_ = syscall.Rmdir(probe)
	if newest.Ino < max(m.countFilesAt, most) {
		return false
	}
	var count uint64
	_ = fs.WalkDir(os.DirFS(m.inside.Volume()), ".", func(_ string, _ fs.DirEntry, err error) error {
		// A folder that the case has closed to us could hold any number.
		if count++; os.IsPermission(err) {
			count += most
		}
		if count > most {
			return fs.SkipAll
		}
		return nil
	})
	m.countFilesAt = newest.Ino + max(most-min(count, most), most/4)
	m.ending.ScratchFull = m.ending.ScratchFull || count > most
	return count > most
}
