// Package kernel drives a Python that runs one piece of code after another in the same globals. Its other half is the
// Python package sandboxrun_kernel.
package kernel

import (
	"bufio"
	"embed"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/memory"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
	"sandboxrun.dev/runner/internal/seccomp"
)

//go:embed loader.py
var loaderSource string

//go:embed sandboxrun_kernel/*.py
var modules embed.FS

const (
	packageName = "sandboxrun_kernel"
	// The interrupt is a real-time signal, because os.system ignores SIGINT and the code may have its own handler for
	// that.
	interruptSignal   = syscall.Signal(50)
	interruptInterval = 100 * time.Millisecond
	// Interrupted code has this long to unwind before its interpreter is killed.
	interruptTimeout = 2 * time.Second
	prepareSeconds   = 60
	// With less memory, IPython would take too large a share, and is loaded only for a cell that needs it.
	leastMemoryForShell = 192 << 20
	// Libraries make mappings of up to this size that they hardly touch.
	leastRefusedAllocation = 256 << 20
)

type Kernel struct {
	Child   *process.Child
	host    *job.Host
	pumps   [2]*process.Pump
	replies *bufio.Reader
	// setup is sent ahead of the first order.
	setup      []byte
	isPrepared bool
}

// New turns a waiting interpreter into a kernel. One that serves a session has variables to protect, and time to load
// IPython.
func New(h *job.Host, held *process.Child, inSession bool) *Kernel {
	held.Stdin.Close()
	var sources []string
	entries, _ := modules.ReadDir(packageName)
	for _, entry := range entries {
		source, _ := modules.ReadFile(path.Join(packageName, entry.Name()))
		name := strings.TrimSuffix(packageName+"."+strings.TrimSuffix(entry.Name(), ".py"), ".__init__")
		sources = append(sources, name, string(source))
	}
	var startsShellEarly, filter string
	limit := h.Memory.Limit()
	if inSession && (limit == 0 || limit >= leastMemoryForShell) {
		startsShellEarly = "yes"
	}
	most := max(limit, leastRefusedAllocation)
	if inSession && limit > 0 {
		filter = string(seccomp.AllocationFilter(uint64(most)))
	}
	setup := slices.Concat(
		fmt.Appendf(nil, "kernel %d\n%s", len(loaderSource), loaderSource),
		encodeOrder(sources...), encodeOrder(startsShellEarly, filter, strconv.FormatInt(most, 10)),
	)
	return &Kernel{Child: held, host: h, pumps: held.Pumps(io.Discard, io.Discard), replies: bufio.NewReader(held.HookSocket), setup: setup}
}

// encodeOrder gives a line with the length of each field, and then the fields.
func encodeOrder(fields ...string) []byte {
	var order []byte
	for _, field := range fields {
		order = fmt.Appendf(order, "%d ", len(field))
	}
	return append(append(order, '\n'), strings.Join(fields, "")...)
}

func (k *Kernel) Run(work *job.Job) protocol.Result {
	kind := "run"
	if work.Source.Display {
		if kind = "cell"; work.Detailed {
			kind = "detailed"
		}
		if !k.isPrepared {
			waiting := &job.Job{Cancel: work.Cancel, Stdout: io.Discard, Stderr: io.Discard}
			waiting.Limits.TimeoutSeconds = prepareSeconds
			// If IPython is merely broken, the cell runs without it.
			ending := k.carryOut(waiting, encodeOrder("prepare", string(work.Source.Text)))
			if ending.Outcome != protocol.Exited || k.Child.Process.HasEnded() {
				return ending
			}
		}
	}
	fields := []string{
		kind, string(work.Source.Text), string(work.Stdin), work.WorkingDir,
		strconv.Itoa(work.Limits.OutputsBytes), strconv.Itoa(len(work.Command)),
	}
	return k.carryOut(work, encodeOrder(slices.Concat(fields, work.Command, process.EnvironmentList(work.Env))...))
}

func (k *Kernel) carryOut(work *job.Job, order []byte) protocol.Result {
	python := k.Child.Process
	mark, began := process.BeginLineage(python.PID), time.Now()
	watched := k.host.Memory.Begin(python.PID, memory.Interpreter)
	defer watched.End()
	k.pumps[0].Redirect(work.Stdout)
	k.pumps[1].Redirect(work.Stderr)
	if k.setup != nil {
		order, k.setup = append(k.setup, order...), nil
	}

	var ending protocol.Result
	var answer reply
	var err error
	answered, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(answered)
		_, _ = k.Child.HookSocket.Write(order)
		answer, err = readReply(k.replies, work.Limits.OutputsBytes)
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
	if k.host.Await(done, work, watched, &ending); ending.Outcome != "" {
		k.interrupt(mark, done)
	}
	ending.RunMs = time.Since(began).Milliseconds()
	if err == nil {
		answer.addTo(&ending)
		k.isPrepared, watched.HasThreads = answer.flags&isPrepared != 0, answer.flags&hasThreads != 0
	} else {
		// The interpreter is exiting, or has closed its socket and can serve no more runs.
		k.killAfter(interruptInterval)
		job.NoteExit(&ending, python.Status)
	}
	job.NoteOverrun(&ending, watched)
	if *ending.ExitCode != 0 {
		k.host.NoteLimits(&ending, 0)
	}
	for _, stream := range k.pumps {
		stream.Redirect(io.Discard)
	}
	return ending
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
