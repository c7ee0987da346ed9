package main

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	limitCheckInterval = time.Second
	// Every writer is dead by then, so this bounds only a pipe that the code smuggled away.
	drainTimeout = time.Second
)

// run carries out a request, and returns once nothing of the code is left.
func (box *sandbox) run(request startRequest) result {
	env := environment(request.Env)
	code, err := box.takeStandby(request, env)
	if err == nil {
		err = writeInputs(request.WorkingDir, request.Files)
	}
	if err != nil {
		box.tree.killAll()
		return result{Outcome: notStarted, Error: errorText(err)}
	}
	box.update(func(s *state) { s.Started = true })

	var ending result
	var refusal *launchError
	if errors.As(code.release(request, env), &refusal) {
		ending = refusal.result()
	} else {
		ending = box.supervise(code, request)
	}
	ending.Outputs, ending.OutputsTruncated = collectOutputs(request.WorkingDir, request.Outputs, request.Limits.OutputsBytes)
	return ending
}

func (box *sandbox) supervise(released *standby, request startRequest) result {
	code, began := released.child, time.Now()
	var streams sync.WaitGroup
	streams.Go(func() { box.drain(code.stdout, &box.stdout, os.Stdout) })
	streams.Go(func() { box.drain(code.stderr, &box.stderr, os.Stderr) })
	go func() {
		// The code is free to exit without reading.
		_, _ = code.stdin.Write(request.Stdin)
		code.stdin.Close()
	}()

	var ending result
	status := box.awaitExit(code, time.Duration(request.Limits.TimeoutSeconds)*time.Second, &ending)
	ending.RunMs = time.Since(began).Milliseconds()
	if status.Signaled() || status.ExitStatus() != 0 {
		box.noteLimits(&ending)
	}
	box.tree.killAll()
	for _, pipe := range []*os.File{code.stdout, code.stderr} {
		_ = pipe.SetReadDeadline(time.Now().Add(drainTimeout))
	}
	streams.Wait()

	used := released.runUsage(box.tree.takeUsage())
	ending.CPUMs, ending.PeakMemoryBytes = used.cpu.Milliseconds(), used.peakMemoryBytes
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
	return ending
}

// awaitExit waits for the code's first process, and notes in the ending why it was killed, if it was.
func (box *sandbox) awaitExit(code *child, timeout time.Duration, ending *result) syscall.WaitStatus {
	deadline := time.After(timeout)
	for ending.Outcome == "" {
		select {
		case <-code.exit.done:
			return code.exit.status
		case <-deadline:
			ending.Outcome = timedOut
		case <-box.cancel:
			ending.Outcome = cancelled
		case <-time.After(limitCheckInterval):
		}
		box.noteLimits(ending)
	}
	box.tree.killAll()
	<-code.exit.done
	return code.exit.status
}

// noteLimits records limits that are reached now, as EAGAIN and ENOSPC do not say which one was met.
func (box *sandbox) noteLimits(ending *result) {
	// The process that met the limit has often just exited, and our own threads come and go.
	const slack = 4
	if !ending.ProcessesFull {
		_, threads := countThreads()
		ending.ProcessesFull = threads+slack >= box.config.processes
	}
	var volume syscall.Statfs_t
	if syscall.Statfs(box.config.scratchPath, &volume) == nil && volume.Blocks > 0 && volume.Bavail == 0 {
		ending.ScratchFull = true
	}
}

func (box *sandbox) drain(pipe io.Reader, into *capture, log io.Writer) {
	buffer := make([]byte, 64<<10)
	for {
		count, err := pipe.Read(buffer)
		if count > 0 {
			box.update(func(*state) { into.write(buffer[:count]) })
			box.log.write(log, buffer[:count])
		}
		if err != nil {
			return
		}
	}
}
