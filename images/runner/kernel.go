package main

import (
	"bufio"
	_ "embed"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

//go:embed kernel.py
var kernelSource string

const (
	// A real-time signal, as os.system ignores SIGINT and the code may have its own use for that.
	interruptSignal   = syscall.Signal(50)
	interruptInterval = 100 * time.Millisecond
	// How long interrupted code has to unwind, before its interpreter is killed.
	interruptPatience = 2 * time.Second
)

// kernel is a Python that runs one piece of code after another in the same globals. See kernel.py.
type kernel struct {
	child   *child
	pumps   [2]*pump
	replies *bufio.Reader
}

func (s *session) runInKernel(chosen language, work *job) result {
	key := strings.Join(chosen.Command, " ")
	python, used := s.kernels[key]
	afresh := python == nil || python.child.exit.happened()
	if afresh {
		if python != nil {
			python.child.close()
		}
		var err error
		if python, err = s.startKernel(chosen); err != nil {
			return failedStart(work, err)
		}
		s.kernels[key] = python
	}
	work.starting()
	ending := python.run(s.box, work)
	ending.StateLost = (afresh && (used || s.settings.Resumed)) || python.child.exit.happened()
	return ending
}

// startKernel takes over the pool's interpreter, with its preloads, if that is still waiting.
func (s *session) startKernel(chosen language) (*kernel, error) {
	waiting := s.box.standby
	fits := waiting != nil && waiting.interpreter != nil && !waiting.child.exit.happened() &&
		slices.Equal(waiting.interpreter.command[:len(waiting.interpreter.command)-1], chosen.Command)
	if fits {
		s.box.standby = nil
		return newKernel(waiting.child), nil
	}
	command := append(slices.Clone(chosen.Command), chosen.FileName)
	waiting, err := s.box.startInterpreter(prepareRequest{Interpreter: command, Env: s.settings.Env, WorkingDir: s.settings.WorkingDir})
	if err != nil {
		return nil, err
	}
	return newKernel(waiting.child), nil
}

func newKernel(held *child) *kernel {
	held.stdin.Close()
	// An interpreter that has died shows as an exit.
	_, _ = fmt.Fprintf(held.hookOrders, "kernel %d\n%s", len(kernelSource), kernelSource)
	return &kernel{held, held.pumps(io.Discard, io.Discard), bufio.NewReader(held.hookOrders)}
}

// kernelOrder is a line with the length of each field, and then the fields.
func kernelOrder(work *job) []byte {
	fields := []string{string(work.Source.Text), "", string(work.Stdin), work.WorkingDir, strconv.Itoa(len(work.Command))}
	if work.Source.Display {
		fields[1] = displaySource
	}
	fields = slices.Concat(fields, work.Command, environmentList(work.Env))
	var order []byte
	for _, field := range fields {
		order = fmt.Appendf(order, "%d ", len(field))
	}
	return append(append(order, '\n'), strings.Join(fields, "")...)
}

func (k *kernel) run(box *sandbox, work *job) result {
	process := k.child.exit
	mark, began := beginLineage(process.pid), time.Now()
	k.pumps[0].redirect(work.stdout)
	k.pumps[1].redirect(work.stderr)

	var ending result
	var reply result
	var replied bool
	answered, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(answered)
		_, _ = k.child.hookOrders.Write(kernelOrder(work))
		replied = k.readReply(&reply, int64(work.Limits.OutputsBytes))
	}()
	go func() {
		select {
		case <-answered:
		case <-process.done:
			// Its forks may keep the socket open.
			k.child.hookOrders.Close()
			<-answered
		}
		close(done)
	}()
	if box.await(done, work, &ending); ending.Outcome != "" {
		k.interrupt(mark, done)
	}
	ending.RunMs = time.Since(began).Milliseconds()
	if replied {
		ending.ExitCode, ending.CPUMs, ending.PeakMemoryBytes = reply.ExitCode, reply.CPUMs, reply.PeakMemoryBytes
		ending.Value, ending.Figures = reply.Value, reply.Figures
		if ending.Outcome == "" {
			ending.Outcome = exited
		}
	} else {
		// It is on its way out, or has closed its socket and is of no more use.
		k.killAfter(interruptInterval)
		ending.noteExit(process.status)
	}
	if *ending.ExitCode != 0 {
		box.noteLimits(&ending, 0)
	}
	for _, stream := range k.pumps {
		stream.redirect(io.Discard)
	}
	return ending
}

// readReply reads a line with the exit code, the usage and the size of each thing shown, and then those things.
func (k *kernel) readReply(into *result, room int64) bool {
	line, err := k.replies.ReadSlice('\n')
	var numbers []int64
	for word := range strings.FieldsSeq(string(line)) {
		number, _ := strconv.ParseInt(word, 10, 48)
		numbers = append(numbers, max(number, 0))
	}
	if err != nil || len(numbers) < 3 {
		return false
	}
	exitCode := int(numbers[0] % 256)
	into.ExitCode, into.CPUMs, into.PeakMemoryBytes = &exitCode, numbers[1], numbers[2]
	return into.readDisplay(k.replies, numbers[3:], room) == nil
}

// interrupt ends the run's processes, and raises KeyboardInterrupt in its code.
func (k *kernel) interrupt(mark lineage, done <-chan struct{}) {
	pid, deadline := k.child.exit.pid, time.Now().Add(interruptPatience)
	for !isClosed(done) {
		if time.Now().After(deadline) {
			k.killAfter(0)
			<-done
			break
		}
		_ = syscall.Kill(pid, interruptSignal)
		mark.kill(pid)
		select {
		case <-done:
		case <-time.After(interruptInterval):
		}
	}
	mark.kill(pid)
}

func (k *kernel) killAfter(patience time.Duration) {
	select {
	case <-k.child.exit.done:
	case <-time.After(patience):
		_ = syscall.Kill(k.child.exit.pid, syscall.SIGKILL)
		<-k.child.exit.done
	}
}
