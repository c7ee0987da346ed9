package process

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"
)

type Info struct {
	PID            int
	Threads        uint64
	Group, Session int
	ResidentBytes  int64
	Zombie         bool
	Busy           bool // it is running, or waits for a disk
	Ours           bool // the runner or a bridge: only what the runtime started has no parent in here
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
		processList.found = walkProcesses()
	}
	return processList.found
}

func walkProcesses() []Info {
	entries, _ := os.ReadDir("/proc")
	var found []Info
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			found = append(found, Describe(pid))
		}
	}
	return found
}

// Describe gives only the ID of a process that cannot be read. That one has just ended, or is hiding, and so is not ours.
func Describe(pid int) Info {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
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
	const parentField, groupField, sessionField, threadsField, residentField = 1, 2, 3, 17, 21
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= residentField {
		return Info{PID: pid}
	}
	threads, _ := strconv.ParseUint(string(fields[threadsField]), 10, 64)
	group, _ := strconv.Atoi(string(fields[groupField]))
	session, _ := strconv.Atoi(string(fields[sessionField]))
	pages, _ := strconv.ParseInt(string(fields[residentField]), 10, 64)
	state := string(fields[0])
	return Info{
		PID: pid, Threads: threads, Group: group, Session: session, ResidentBytes: pages * int64(os.Getpagesize()),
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
