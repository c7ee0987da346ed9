package process

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

type Info struct {
	PID            int
	Threads        uint64
	Group, Session int
	ResidentBytes  int64
	// ChildrensCpu is that of the children that it has waited for.
	Cpu, ChildrensCpu time.Duration
	Zombie            bool
	Busy              bool // it is running, or waits for a disk
	Ours              bool // the runner or a bridge: only what the runtime started has no parent in here
}

// processList is the latest walk over /proc. Its mutex allows one walk at a time, as each may cost a thread.
var processList struct {
	sync.Mutex
	began time.Time
	found []Info
}

func List() []Info { return Recent(0) }

// Recent returns a list whose walk began at most maxAge before the call. Callers must not change it.
func Recent(maxAge time.Duration) []Info {
	oldest := time.Now().Add(-maxAge)
	processList.Lock()
	defer processList.Unlock()
	if !processList.began.After(oldest) {
		processList.began = time.Now()
		processList.found = ListIn("/proc")
		countNew(processList.found)
	}
	return processList.found
}

// seen counts the processes that any walk has met, by their rising IDs.
var seen, highestSeen atomic.Int64

func countNew(found []Info) {
	known := highestSeen.Load()
	for _, each := range found {
		if pid := int64(each.PID); pid > known {
			seen.Add(1)
			highestSeen.Store(max(pid, highestSeen.Load()))
		}
	}
}

func CountSeen() int64 { return seen.Load() }

// ListIn walks a mount of /proc, which may be another PID namespace's.
func ListIn(proc string) []Info {
	entries, _ := os.ReadDir(proc)
	var found []Info
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			found = append(found, describeIn(proc, pid))
		}
	}
	return found
}

// Describe gives only the ID of a process that cannot be read. That one has just ended, or is hiding, and so is not ours.
func Describe(pid int) Info { return describeIn("/proc", pid) }

func describeIn(proc string, pid int) Info {
	stat, _ := os.ReadFile(proc + "/" + strconv.Itoa(pid) + "/stat")
	return parseStat(pid, stat)
}

// IsAlive is false for a process that has exited, even if nobody has collected it.
func (i Info) IsAlive() bool { return i.Threads > 0 && !i.Zombie }

// HasWrittenSince tells whether a process has a regular file open that has changed since then.
func HasWrittenSince(pid int, since time.Time) bool {
	folder := "/proc/" + strconv.Itoa(pid) + "/fd/"
	descriptors, _ := os.ReadDir(folder)
	return slices.ContainsFunc(descriptors, func(descriptor os.DirEntry) bool {
		file, err := os.Stat(folder + descriptor.Name())
		return err == nil && file.Mode().IsRegular() && file.ModTime().After(since)
	})
}

// parseStat parses /proc/PID/stat. It starts at the last bracket, because the code chooses the name before it.
func parseStat(pid int, stat []byte) Info {
	const parentField, groupField, sessionField, cpuField, childrensCpuField, threadsField, residentField = 1, 2, 3, 11, 13, 17, 21
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= residentField {
		return Info{PID: pid}
	}
	threads, _ := strconv.ParseUint(string(fields[threadsField]), 10, 64)
	group, _ := strconv.Atoi(string(fields[groupField]))
	session, _ := strconv.Atoi(string(fields[sessionField]))
	pages, _ := strconv.ParseInt(string(fields[residentField]), 10, 64)
	// Each CPU time is two fields, the user's and the system's, in hundredths of a second.
	cpuAt := func(field int) time.Duration {
		user, _ := strconv.Atoi(string(fields[field]))
		system, _ := strconv.Atoi(string(fields[field+1]))
		return time.Duration(user+system) * 10 * time.Millisecond
	}
	state := string(fields[0])
	return Info{
		PID: pid, Threads: threads, Group: group, Session: session, ResidentBytes: pages * int64(os.Getpagesize()),
		Cpu: cpuAt(cpuField), ChildrensCpu: cpuAt(childrensCpuField),
		Zombie: state == "Z", Busy: state == "R" || state == "D", Ours: string(fields[parentField]) == "0",
	}
}

func CountThreads(processes []Info) (ours, code uint64) {
	for _, listed := range processes {
		if listed.Ours {
			ours += listed.Threads
		} else {
			code += listed.Threads
		}
	}
	return ours, code
}
