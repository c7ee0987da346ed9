package session

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/process"
)

const (
	// A command is starting until its processes are first seen idle, within these bounds.
	// Until then its size is unknown, so room is set aside for it.
	shortestStart = 50 * time.Millisecond
	longestStart  = 5 * time.Second
	// How long a full sandbox waits for a command to end: this much for each running command, up to a bound.
	waitPerCommand = 5 * time.Second
	longestWait    = time.Minute
	// With fewer commands running, a lack of memory is not their doing, and the next may be the one that frees some.
	leastCommandsToRefuse = 4
	// A command that uses more than this is large.
	smallCommandBytes = 32 << 20
)

var errCancelled = errors.New("it was cancelled")

// room is what a sandbox has left of its limits. The memory limit is zero where it is unknown.
type room struct {
	freeThreads, threadLimit int64
	freeMemory, memoryLimit  int64
}

func (r room) isOutOfMemory() bool {
	return r.memoryLimit > 0 && r.freeMemory < min(16<<20, r.memoryLimit/16)
}

// commandLoad is what the decision about the next command depends on.
type commandLoad struct {
	room
	running, starting int
	// The memory of the largest running command.
	largest int64
	// The age of the youngest running command that is large, or that had room when it started.
	youngest time.Duration
}

// hasRoom tells whether one more command can start. While others are starting, each of them and the new one may
// turn out large. Otherwise the new one is expected to be like the largest.
func (load commandLoad) hasRoom() bool {
	unknownSize := min(128<<20, load.memoryLimit/4)
	memory := max(min(smallCommandBytes, load.memoryLimit/8), min(load.largest, 2*unknownSize))
	if load.starting > 0 {
		memory = max(memory, unknownSize) + unknownSize*int64(load.starting)
	}
	threads := min(8, load.threadLimit/4) * int64(1+load.starting)
	return load.freeThreads >= threads && (load.memoryLimit == 0 || load.freeMemory >= memory)
}

type startDecision int

const (
	startNow startDecision = iota
	startLater
	startWithoutRoom
	refuseStart
)

// decideStart makes a command wait for room while the running ones may soon end. Once they have proved long-lived,
// commands start one by one without room, so that no server or terminal blocks the queue for good.
func decideStart(load commandLoad) startDecision {
	switch {
	case load.running == 0 || load.hasRoom():
		return startNow
	case load.starting > 0 || load.youngest < min(time.Duration(load.running)*waitPerCommand, longestWait):
		return startLater
	case load.isOutOfMemory() && load.running >= leastCommandsToRefuse:
		// Starting it would get one of them killed.
		return refuseStart
	}
	return startWithoutRoom
}

// commandQueue starts the commands of `exec` in order, as fast as the sandbox's limits allow.
type commandQueue struct {
	waiting queue
	measure func([]process.Info) room
	ended   chan struct{}

	mutex   sync.Mutex
	running map[*command]bool
}

// command is an `exec` that has left the queue. The queue's mutex guards its fields.
type command struct {
	queue            *commandQueue
	began            time.Time
	first            *process.Handle // nil until the command has started
	hadRoom, settled bool
}

func newCommandQueue(measure func([]process.Info) room) *commandQueue {
	return &commandQueue{measure: measure, ended: make(chan struct{}, 1), running: map[*command]bool{}}
}

// admit returns when the command may start. The caller must then call its end.
func (q *commandQueue) admit(turn *ticket, cancel <-chan struct{}) (*command, error) {
	defer turn.leave()
	select {
	case <-turn.first:
	case <-cancel:
	}
	for !chans.IsClosed(cancel) {
		load := q.observe()
		switch decision := decideStart(load); decision {
		case startNow, startWithoutRoom:
			admitted := &command{queue: q, began: time.Now(), hadRoom: decision == startNow}
			q.mutex.Lock()
			defer q.mutex.Unlock()
			q.running[admitted] = true
			return admitted, nil
		case refuseStart:
			return nil, fmt.Errorf("the session's memory is full, and its %d running commands are not ending", load.running)
		}
		pause := shortestStart
		if load.starting == 0 {
			pause *= 5
		}
		select {
		case <-q.ended:
		case <-time.After(pause):
		case <-cancel:
		}
	}
	return nil, errCancelled
}

func (q *commandQueue) observe() commandLoad {
	q.mutex.Lock()
	alone := len(q.running) == 0
	q.mutex.Unlock()
	if alone {
		return commandLoad{}
	}
	now, processes := time.Now(), process.List()
	load, busySessions := commandLoad{room: q.measure(processes), youngest: longestWait}, map[int]bool{}
	sizes := map[int]int64{}
	for _, listed := range processes {
		sizes[listed.Session] += listed.ResidentBytes
		busySessions[listed.Session] = busySessions[listed.Session] || listed.Busy
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for each := range q.running {
		// A command that has exited may still wait for its client to take the output.
		if each.first != nil && each.first.HasEnded() {
			continue
		}
		age := now.Sub(each.began)
		idle := each.first != nil && age >= shortestStart && !busySessions[each.first.PID]
		each.settled = each.settled || idle || age >= longestStart
		if load.running++; !each.settled {
			load.starting++
		}
		var size int64
		if each.first != nil {
			size = sizes[each.first.PID]
		}
		if load.largest = max(load.largest, size); each.hadRoom || size > smallCommandBytes {
			load.youngest = min(load.youngest, age)
		}
	}
	return load
}

func (c *command) started(first *process.Handle, _ process.Lineage) {
	c.queue.mutex.Lock()
	defer c.queue.mutex.Unlock()
	c.first, c.began = first, time.Now()
}

func (c *command) end() {
	c.queue.mutex.Lock()
	defer c.queue.mutex.Unlock()
	delete(c.queue.running, c)
	chans.Notify(c.queue.ended)
}
