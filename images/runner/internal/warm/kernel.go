package warm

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

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

//go:embed kernel.py
var kernelSource string

const (
	// The interrupt is a real-time signal, because os.system ignores SIGINT and the code may have its own handler for
	// that.
	interruptSignal   = syscall.Signal(50)
	interruptInterval = 100 * time.Millisecond
	// Interrupted code has this long to unwind before its interpreter is killed.
	interruptTimeout = 2 * time.Second
)

// Kernel is a Python that runs one piece of code after another in the same globals. See kernel.py.
type Kernel struct {
	Child   *process.Child
	pumps   [2]*process.Pump
	replies *bufio.Reader
}

func NewKernel(held *process.Child) *Kernel {
	held.Stdin.Close()
	// A write error needs no handling: the caller sees that the interpreter has exited.
	_, _ = fmt.Fprintf(held.HookSocket, "kernel %d\n%s", len(kernelSource), kernelSource)
	return &Kernel{held, held.Pumps(io.Discard, io.Discard), bufio.NewReader(held.HookSocket)}
}

// kernelRequest encodes a job for kernel.py: a line with the length of each field, and then the fields.
func kernelRequest(work *job.Job) []byte {
	fields := []string{string(work.Source.Text), "", string(work.Stdin), work.WorkingDir, strconv.Itoa(len(work.Command))}
	if work.Source.Display {
		fields[1] = displaySource
	}
	fields = slices.Concat(fields, work.Command, process.EnvironmentList(work.Env))
	var order []byte
	for _, field := range fields {
		order = fmt.Appendf(order, "%d ", len(field))
	}
	return append(append(order, '\n'), strings.Join(fields, "")...)
}

func (k *Kernel) Run(h *job.Host, work *job.Job) protocol.Result {
	python := k.Child.Process
	mark, began := process.BeginLineage(python.PID), time.Now()
	k.pumps[0].Redirect(work.Stdout)
	k.pumps[1].Redirect(work.Stderr)

	var ending protocol.Result
	var reply protocol.Result
	var replied bool
	answered, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(answered)
		_, _ = k.Child.HookSocket.Write(kernelRequest(work))
		replied = k.readReply(&reply, int64(work.Limits.OutputsBytes))
	}()
	go func() {
		select {
		case <-answered:
		case <-python.Done:
			// The interpreter's forks may keep the socket open, so the read would not end by itself.
			k.Child.HookSocket.Close()
			<-answered
		}
		close(done)
	}()
	if h.Await(done, work, &ending); ending.Outcome != "" {
		k.interrupt(mark, done)
	}
	ending.RunMs = time.Since(began).Milliseconds()
	if replied {
		ending.ExitCode, ending.CPUMs, ending.PeakMemoryBytes = reply.ExitCode, reply.CPUMs, reply.PeakMemoryBytes
		ending.Value, ending.Figures = reply.Value, reply.Figures
		if ending.Outcome == "" {
			ending.Outcome = protocol.Exited
		}
	} else {
		// The interpreter is exiting, or has closed its socket and can serve no more runs.
		k.killAfter(interruptInterval)
		job.NoteExit(&ending, python.Status)
	}
	if *ending.ExitCode != 0 {
		h.NoteLimits(&ending, 0)
	}
	for _, stream := range k.pumps {
		stream.Redirect(io.Discard)
	}
	return ending
}

// readReply reads a line with the exit code, the usage and the sizes of the value and the figures, and then their
// bytes.
func (k *Kernel) readReply(into *protocol.Result, room int64) bool {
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
	return readDisplay(into, k.replies, numbers[3:], room) == nil
}

// interrupt ends the run's processes, and raises KeyboardInterrupt in its code.
func (k *Kernel) interrupt(mark process.Lineage, done <-chan struct{}) {
	pid, deadline := k.Child.Process.PID, time.Now().Add(interruptTimeout)
	for !chans.IsClosed(done) {
		if time.Now().After(deadline) {
			k.killAfter(0)
			<-done
			break
		}
		_ = syscall.Kill(pid, interruptSignal)
		mark.Kill(pid)
		select {
		case <-done:
		case <-time.After(interruptInterval):
		}
	}
	mark.Kill(pid)
}

func (k *Kernel) killAfter(patience time.Duration) {
	select {
	case <-k.Child.Process.Done:
	case <-time.After(patience):
		_ = syscall.Kill(k.Child.Process.PID, syscall.SIGKILL)
		<-k.Child.Process.Done
	}
}
