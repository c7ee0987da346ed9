package process

import (
	"bytes"
	"os"
	"strconv"
	"sync"
	"time"
)

type Info struct {
	PID           int
	Threads       uint64
	Session       int
	ResidentBytes int64
	zombie        bool
	Busy          bool // it is running, or waits for a disk
	Ours          bool // the runner or a bridge: only what the runtime started has no parent in here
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

// parseStat parses /proc/PID/stat. It starts at the last bracket, because the code chooses the name before it.
func parseStat(pid int, stat []byte) Info {
	const parentField, sessionField, threadsField, residentField = 1, 3, 17, 21
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= residentField {
		return Info{PID: pid}
	}
	threads, _ := strconv.ParseUint(string(fields[threadsField]), 10, 64)
	session, _ := strconv.Atoi(string(fields[sessionField]))
	pages, _ := strconv.ParseInt(string(fields[residentField]), 10, 64)
	state := string(fields[0])
	return Info{
		PID: pid, Threads: threads, Session: session, ResidentBytes: pages * int64(os.Getpagesize()),
		zombie: state == "Z", Busy: state == "R" || state == "D", Ours: string(fields[parentField]) == "0",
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
