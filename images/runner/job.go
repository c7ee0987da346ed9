package main

import (
	"errors"
	"io"
	"syscall"
	"time"
)

const limitCheckInterval = time.Second

// job is a request with its ends, whether the operator or an attached client made it.
type job struct {
	startRequest
	stdin          []io.WriterTo // its parts, in order
	stdout, stderr io.Writer
	cancel         <-chan struct{}
	// Called once nothing can keep the code from starting.
	starting func()
	// If set, it is told the first process once that has become the command.
	started func(*exit)
	// Where a client takes the output: drops one that has not done so by some time. A session's turn cannot wait for it.
	dropClientAt func(time.Time)
}

// deadline never comes for a job without a timeout.
func (j *job) deadline() <-chan time.Time {
	if j.Limits.TimeoutSeconds == 0 {
		return nil
	}
	return time.After(time.Duration(j.Limits.TimeoutSeconds) * time.Second)
}

func (j *job) copyInput(target io.Writer) error {
	for _, part := range j.stdin {
		if _, err := part.WriteTo(target); err != nil {
			return err
		}
	}
	return nil
}

// supervise feeds and drains a released child until it has ended. At a timeout or cancel it calls kill.
// Otherwise it calls settle, before the last of the output is taken.
func (box *sandbox) supervise(code *child, work *job, kill, settle func()) result {
	defer code.close()
	pumps := code.pumps(work.stdout, work.stderr)
	go func() {
		// The code is free to exit without reading. Input that broke off must not look complete.
		if err := work.copyInput(code.stdin); !errors.Is(err, errAborted) {
			code.stdin.Close()
		}
	}()
	ending := box.awaitExit(code.exit, work, kill)
	settle()
	for _, stream := range pumps {
		stream.redirect(io.Discard)
	}
	return ending
}

func (box *sandbox) awaitExit(process *exit, work *job, kill func()) result {
	if work.started != nil {
		work.started(process)
	}
	ending, began := result{}, time.Now()
	if box.await(process.done, work, &ending); ending.Outcome != "" {
		kill()
		<-process.done
	}
	ending.RunMs = time.Since(began).Milliseconds()
	ending.noteExit(process.status)
	if *ending.ExitCode != 0 {
		box.noteLimits(&ending, 0)
	}
	return ending
}

// await returns when the code is done, or with an outcome in the ending that says why it must be ended.
func (box *sandbox) await(done <-chan struct{}, work *job, ending *result) {
	deadline := work.deadline()
	for ending.Outcome == "" {
		select {
		case <-done:
			return
		case <-deadline:
			ending.Outcome = timedOut
		case <-work.cancel:
			ending.Outcome = cancelled
		case <-time.After(limitCheckInterval):
		}
		box.noteLimits(ending, limitCheckInterval/2)
	}
}

func (ending *result) noteExit(status syscall.WaitStatus) {
	exitCode := status.ExitStatus()
	switch {
	case !status.Signaled():
		// An exit outranks a timeout or cancel that came too late to cause it.
		ending.Outcome = exited
	case ending.Outcome == "":
		ending.Outcome = signaled
	}
	if status.Signaled() {
		ending.Signal = int(status.Signal())
		exitCode = 128 + ending.Signal
	}
	ending.ExitCode = &exitCode
}

func (ending *result) noteUsage(used usage) {
	ending.CPUMs, ending.PeakMemoryBytes = used.cpu.Milliseconds(), used.peakMemoryBytes
}

// noteLimits records limits that are reached now, as EAGAIN and ENOSPC do not say which one was met.
// It accepts a list of processes up to maxAge old, so that many running jobs share one walk over /proc.
func (box *sandbox) noteLimits(ending *result, maxAge time.Duration) {
	// The process that met the limit has often just exited, and our own threads come and go.
	const slack = 4
	if !ending.ProcessesFull {
		_, threads := countThreads(recentProcesses(maxAge))
		ending.ProcessesFull = threads+slack >= box.config.processes
	}
	for _, folder := range box.config.scratch {
		var volume syscall.Statfs_t
		if syscall.Statfs(folder, &volume) == nil && volume.Blocks > 0 && volume.Bavail == 0 {
			ending.ScratchFull = true
		}
	}
}
