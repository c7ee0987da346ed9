// Package job supervises one piece of running code: its input and output, its timeout, and its result.
package job

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/memory"
	"sandboxrun.dev/runner/internal/mux"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
	"sandboxrun.dev/runner/internal/quota"
)

const limitCheckInterval = time.Second

// Host is what all jobs of one sandbox share.
type Host struct {
	Tree   *process.Tree
	Cgroup process.Cgroup
	// Memory is nil where the sandbox's kernel kills single processes itself.
	Memory *memory.Watch
	// The most processes and threads of the code, and its largest file.
	Processes, FileBytes uint64
	// A folder on each scratch volume.
	Scratch []string
	Home    string
	HasRoot bool
	// CasesShareProc lets cases see the sandbox's /proc, where Linux gives them none of their own.
	CasesShareProc bool
	// Quota is nil without root.
	Quota     *quota.Watch
	Snapshots Snapshots
}

// Snapshots saves and restores the sandbox's files.
type Snapshots interface {
	Save(target io.Writer, form protocol.SnapshotForm) error
	Restore(source io.Reader) error
	// ImageVariables are for a snapshot of the whole image.
	ImageVariables() []string
}

// Spawn starts a child on pipes, or else on the given terminal.
func (h *Host) Spawn(terminal *os.File) (*process.Child, error) {
	if terminal == nil {
		return h.SpawnOn(nil)
	}
	return process.SpawnChild(h.Tree, h.kernelsProcessLimit(), h.FileBytes, slices.Repeat([]uintptr{terminal.Fd()}, 3), true)
}

// SpawnOn starts a child on three streams of another process's.
func (h *Host) SpawnOn(streams []uintptr) (*process.Child, error) {
	return process.SpawnChild(h.Tree, h.kernelsProcessLimit(), h.FileBytes, streams, false)
}

// kernelsProcessLimit is only a backstop where the quota's watch holds all users together to the limit.
func (h *Host) kernelsProcessLimit() uint64 {
	if h.Quota != nil {
		return 2 * h.Processes
	}
	return h.Processes
}

// AdmitWrite is called before each write that the runner makes for a client. It fails if there is no room.
func (h *Host) AdmitWrite(bytes int) error {
	return cmp.Or(h.Quota.Admit(), h.Memory.AdmitUpload(bytes))
}

// SetUser makes a child run as the job's user, if that has one. It sets the user's variables, except those that are
// not the sandbox's defaults.
func (h *Host) SetUser(child *process.Child, work *Job, env map[string]string) (err error) {
	if work.User == "" {
		return nil
	}
	if !h.HasRoot {
		return errors.New("another user needs a sandbox with privileges: Root")
	}
	if child.User, err = process.LookUpUser(work.User); err != nil {
		return err
	}
	defaults := (&process.User{Name: "root"}).Variables(h.Home)
	for name, value := range child.User.Variables(h.Home) {
		if env[name] == defaults[name] {
			env[name] = value
		}
	}
	return nil
}

// Job is a request to run code, with its input, output and cancellation. The operator or an attached client made it.
type Job struct {
	protocol.StartRequest
	Input          []io.WriterTo // its parts, in order
	Stdout, Stderr io.Writer
	Cancel         <-chan struct{}
	// Context and Detailed are those of a client's request.
	Context  string
	Detailed bool
	// Starting is called once nothing can keep the code from starting.
	Starting func()
	// Started, if set, is called with the job's first process once that runs the command.
	Started func(*process.Handle, process.Lineage)
	// CaseEnded is called after each case of a batch.
	CaseEnded func(protocol.CaseReport)
	// DropClientAt is set if a client reads the output. It drops the client at a deadline, because the session's next
	// run cannot wait for a slow reader.
	DropClientAt func(time.Time)
}

// Deadline starts the job's timeout. Without a timeout, the channel never fires.
func (j *Job) Deadline() <-chan time.Time {
	if j.Limits.TimeoutSeconds == 0 {
		return nil
	}
	return time.After(time.Duration(j.Limits.TimeoutSeconds) * time.Second)
}

func (j *Job) ReportStart(first *process.Handle, mark process.Lineage) {
	if j.Started != nil {
		j.Started(first, mark)
	}
}

func (j *Job) CopyInput(target io.Writer) error {
	for _, part := range j.Input {
		if _, err := part.WriteTo(target); err != nil {
			return err
		}
	}
	return nil
}

// FeedInput copies the input to the code's stdin, and closes that. A write error is fine, as the code may exit without
// reading. After an abort stdin stays open, so that the code cannot mistake partial input for all of it.
func (j *Job) FeedInput(stdin *os.File) {
	if err := j.CopyInput(stdin); !errors.Is(err, mux.ErrAborted) {
		stdin.Close()
	}
}

// Supervise copies a running child's input and output until it has ended. At a timeout or cancel it calls kill. After
// the exit it calls settle, and then takes the last of the output.
func (h *Host) Supervise(code *process.Child, work *Job, kill, settle func()) protocol.Result {
	defer code.Close()
	pumps := code.Pumps(work.Stdout, work.Stderr)
	go work.FeedInput(code.Stdin)
	ending := h.AwaitExit(code.Process, work, memory.Command, kill)
	settle()
	for _, stream := range pumps {
		stream.Redirect(io.Discard)
	}
	return ending
}

func (h *Host) AwaitExit(first *process.Handle, work *Job, kind memory.Kind, kill func()) protocol.Result {
	watched := h.Memory.Begin(first.PID, kind)
	defer watched.End()
	ending, began := protocol.Result{}, time.Now()
	if h.Await(first.Done, work, watched, &ending); ending.Outcome != "" {
		kill()
		<-first.Done
	}
	ending.RunMs = time.Since(began).Milliseconds()
	NoteExit(&ending, first.Status)
	NoteOverrun(&ending, watched)
	if *ending.ExitCode != 0 {
		h.NoteLimits(&ending, 0)
	}
	return ending
}

// Await waits until done is closed. At a timeout, a cancel or an overrun of memory it sets the result's outcome
// instead, and the caller must end the code.
func (h *Host) Await(done <-chan struct{}, work *Job, watched *memory.Job, ending *protocol.Result) {
	h.Quota.Wake()
	deadline := work.Deadline()
	for ending.Outcome == "" {
		select {
		case <-done:
			return
		case <-deadline:
			ending.Outcome = protocol.TimedOut
		case <-work.Cancel:
			ending.Outcome = protocol.Cancelled
		case <-watched.Overrun:
			ending.Outcome = protocol.Signaled
			return
		case <-time.After(limitCheckInterval):
		}
		h.NoteLimits(ending, limitCheckInterval/2)
	}
}

func NoteExit(ending *protocol.Result, status syscall.WaitStatus) {
	exitCode := status.ExitStatus()
	switch {
	case !status.Signaled():
		// An exit outranks a timeout or cancel that came too late to cause it.
		ending.Outcome = protocol.Exited
	case ending.Outcome == "":
		ending.Outcome = protocol.Signaled
	}
	if status.Signaled() {
		ending.Signal = int(status.Signal())
		exitCode = 128 + ending.Signal
	}
	ending.ExitCode = &exitCode
}

// NoteOverrun marks the result of a job that the memory watch has ended, unless the code got to a good end first.
func NoteOverrun(ending *protocol.Result, watched *memory.Job) {
	if chans.IsClosed(watched.Overrun) {
		ending.MemoryKill, ending.OutOfMemory = true, *ending.ExitCode != 0
		if ending.Signal == 0 {
			ending.Outcome = protocol.Exited
		}
	}
}

func NoteUsage(ending *protocol.Result, used process.Usage) {
	ending.CPUMs, ending.PeakMemoryBytes = used.Cpu.Milliseconds(), used.PeakMemoryBytes
}

// NoteLimits records in the result which limits are reached now, because EAGAIN and ENOSPC do not name a limit. It
// accepts a list of processes up to maxAge old, so that many running jobs share one walk over /proc.
func (h *Host) NoteLimits(ending *protocol.Result, maxAge time.Duration) {
	// The process that met the limit has often just exited, and our own threads come and go.
	const slack = 4
	if diskKill, processKill := h.Quota.Kills(); maxAge == 0 {
		// The job has just failed.
		ending.DiskFull, ending.ProcessesFull = diskKill, ending.ProcessesFull || processKill
	}
	if !ending.ProcessesFull {
		_, threads := process.CountThreads(process.Recent(maxAge))
		ending.ProcessesFull = threads+slack >= h.Processes
	}
	for _, folder := range h.Scratch {
		var volume syscall.Statfs_t
		if syscall.Statfs(folder, &volume) == nil && volume.Blocks > 0 && volume.Bavail == 0 {
			ending.ScratchFull = true
		}
	}
}

// FailedStart gives the result of a job that could not start. A command that cannot be executed is the code's failure,
// and anything else is the runner's.
func FailedStart(work *Job, err error) protocol.Result {
	var failure *process.LaunchError
	if !errors.As(err, &failure) {
		return protocol.Unstarted(err)
	}
	work.Starting()
	return failure.Result()
}

// AddOutputs adds the job's output files to the result. They share one limit with what a cell displayed: first the
// files, which the caller asked for, and then the figures, the plain text, and the other formats.
func (j *Job) AddOutputs(ending *protocol.Result, before files.Snapshot) {
	room := j.Limits.OutputsBytes
	ending.Outputs, ending.OutputsTruncated = files.CollectOutputs(j.WorkingDir, j.Outputs, room, before)
	fit := func(content *[]byte, omitted *bool) {
		if len(*content) > room {
			*content, *omitted = nil, true
		}
		room -= len(*content)
	}
	for _, list := range [][]protocol.OutputFile{ending.Outputs, ending.Figures} {
		for index := range list {
			fit(&list[index].Content, &list[index].Omitted)
		}
	}
	for _, isPlain := range []bool{true, false} {
		for _, bundle := range ending.Results {
			for index, format := range bundle.Formats {
				if (format.Type == protocol.PlainText) == isPlain {
					fit(&bundle.Formats[index].Content, &bundle.Formats[index].Omitted)
				}
			}
		}
	}
}
