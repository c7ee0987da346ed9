// Package session serves a session's runs, commands, transfers and ports.
package session

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/cases"
	"sandboxrun.dev/runner/internal/entries"
	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/kernel"
	"sandboxrun.dev/runner/internal/memory"
	"sandboxrun.dev/runner/internal/mux"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
	"sandboxrun.dev/runner/internal/warm"
)

// A client may go on reading output for this long after a timeout or cancel.
const readerGrace = 3 * time.Second

// Session serves many jobs in one sandbox. The processes and files that a job leaves behind stay for the next.
type Session struct {
	host          *job.Host
	operator      operatorLink
	settings      protocol.OpenRequest
	activity      activity
	spareLauncher *spareLauncher
	commands      *commandQueue
	backgrounds   backgrounds
	watchers      entries.Watchers
	inputBudget   mux.WindowBudget
	transferSlots chan struct{}
	// held is closed when operations may begin again.
	held atomic.Pointer[<-chan struct{}]
	// Only the run at the head of this queue may use the kernels, the standby and the cases' runner.
	runs    queue
	standby *warm.Standby
	cases   *cases.Runner

	mutex     sync.Mutex
	followers map[string]*follower
	kernels   map[kernelKey]*kernel.Kernel
}

// follower is a client that reads the whole output of a SandboxRun, and may give its input.
type follower struct {
	stdin          io.WriterTo
	stdout, stderr io.Writer
	ending         chan protocol.Result
	gone           <-chan struct{}
	dropAt         func(time.Time)
}

// operatorLink is what a session needs of the operator's channel.
type operatorLink interface {
	// SetAttached says whether any client is at work.
	SetAttached(attached bool)
	// SendUpdates writes all that the operator is told, until stop is closed or a write fails.
	SendUpdates(stop <-chan struct{}, write func([]protocol.Frame) error)
}

// Open makes a session. It takes over the pool's standby, which may be nil.
func Open(h *job.Host, operator operatorLink, settings protocol.OpenRequest, waiting *warm.Standby) *Session {
	opened := &Session{host: h, operator: operator, standby: waiting, settings: settings}
	// It would keep the memory of an interpreter that the watch has killed.
	if keeper := waiting.Keeper(); keeper != 0 {
		_ = syscall.Kill(keeper, syscall.SIGKILL)
	}
	opened.transferSlots = make(chan struct{}, transferSlots)
	opened.commands = newCommandQueue(opened.measureRoom)
	opened.spareLauncher = &spareLauncher{host: h, spare: make(chan *process.Child, 1)}
	opened.kernels, opened.followers = map[kernelKey]*kernel.Kernel{}, map[string]*follower{}
	opened.cases = cases.New(h, settings.Env, settings.WorkingDir, time.Duration(settings.Limits.TimeoutSeconds)*time.Second)
	opened.activity.report = operator.SetAttached
	return opened
}

// measureRoom tells what is left of the sandbox's limits. It does not count the spare launcher's threads, because the
// next command replaces it.
func (s *Session) measureRoom(processes []process.Info) room {
	measured := room{threadLimit: int64(s.host.Processes), freeThreads: int64(s.host.Processes)}
	for _, listed := range processes {
		if !listed.Ours && int64(listed.PID) != s.spareLauncher.sparePID.Load() {
			measured.freeThreads -= int64(listed.Threads)
		}
	}
	if watch := s.host.Memory; watch != nil {
		measured.freeMemory, measured.memoryLimit = watch.Free(), watch.Limit()
	} else {
		measured.freeMemory, measured.memoryLimit = s.host.Cgroup.FreeMemory()
	}
	return measured
}

// resolve makes a client's path absolute. As in a shell, a leading ~ is the home folder.
func (s *Session) resolve(path string) string {
	if home := s.settings.Env["HOME"]; home != "" && (path == "~" || strings.HasPrefix(path, "~/")) {
		path = home + path[1:]
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.settings.WorkingDir, path)
}

func (s *Session) environment(overrides map[string]string) map[string]string {
	env := process.Environment(s.settings.Env)
	maps.Copy(env, overrides)
	return env
}

// swapFollower sets or removes the follower for a run's name, and returns the previous one.
func (s *Session) swapFollower(runName string, next *follower) *follower {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	previous := s.followers[runName]
	if s.followers[runName] = next; next == nil {
		delete(s.followers, runName)
	}
	return previous
}

func (s *Session) RunFollowed(work *job.Job) protocol.Result {
	client := s.swapFollower(work.RunName, nil)
	if client == nil {
		return s.run(work, s.runs.join())
	}
	work.Stdout, work.Stderr = io.MultiWriter(work.Stdout, client.stdout), io.MultiWriter(work.Stderr, client.stderr)
	work.Input = append(work.Input, client.stdin)
	// The run is also cancelled when its follower goes, because a client that was killed cannot cancel it through the
	// API.
	cancel, operators := make(chan struct{}), work.Cancel
	work.Cancel, work.DropClientAt = cancel, client.dropAt
	go func() {
		select {
		case <-operators:
			client.dropAt(time.Now().Add(readerGrace))
		case <-client.gone:
		}
		close(cancel)
	}()
	ending := s.run(work, s.runs.join())
	client.ending <- ending
	return ending
}

// awaitTurn waits for as long as the job's timeout.
func awaitTurn(work *job.Job, turn *ticket) error {
	select {
	case <-turn.first:
		return nil
	case <-work.Cancel:
		return errCancelled
	case <-work.Deadline():
		return errors.New("another run kept the session busy for as long as this one's timeout")
	}
}

// runCase waits for the job's turn, and runs it isolated.
func (s *Session) runCase(work *job.Job, how protocol.Isolation, turn *ticket) protocol.Result {
	var language protocol.Language
	err := awaitTurn(work, turn)
	if err == nil && work.Source != nil {
		language, err = s.languageOf(work.Source)
	}
	if err != nil {
		return protocol.Unstarted(err)
	}
	work.DropClientAt(time.Now().Add(s.cases.Longest(how.Limits) + readerGrace))
	return s.cases.Run(work, &language, how)
}

// run waits for the job's turn, writes its files, runs it, and collects its outputs.
func (s *Session) run(work *job.Job, turn *ticket) protocol.Result {
	defer turn.leave()
	if err := awaitTurn(work, turn); err != nil {
		return protocol.Unstarted(err)
	}
	if work.Batch != nil {
		return s.cases.RunBatch(work)
	}
	if len(work.Files) > 0 || work.WorkingDir != s.settings.WorkingDir {
		if err := files.WriteInputs(work.WorkingDir, work.Files); err != nil {
			return protocol.Unstarted(err)
		}
	}
	if work.DropClientAt != nil {
		work.DropClientAt(time.Now().Add(time.Duration(work.Limits.TimeoutSeconds)*time.Second + readerGrace))
	}
	before := files.TakeSnapshot(work.WorkingDir, work.Outputs)
	ending := s.host.Cgroup.WatchKills(func() protocol.Result {
		if work.Source == nil {
			return s.runProcess(work, nil)
		}
		return s.runSource(work)
	})
	if ending.Outcome != protocol.NotStarted {
		work.AddOutputs(&ending, before)
	}
	return ending
}

// runProcess runs a command, in the given standby if there is one. It kills the job's processes only at a timeout or
// cancel.
func (s *Session) runProcess(work *job.Job, code *warm.Standby) protocol.Result {
	if code == nil {
		defer s.spareLauncher.refill()
		spawned, err := s.spareLauncher.take()
		if err != nil {
			return protocol.Unstarted(err)
		}
		code = &warm.Standby{Child: spawned}
	}
	mark, env := process.BeginLineage(code.Child.Process.PID), s.environment(work.Env)
	if err := s.host.SetUser(code.Child, work, env); err != nil {
		code.Child.Close()
		return protocol.Unstarted(err)
	}
	work.Starting()
	var failure *process.LaunchError
	if errors.As(code.Release(work.StartRequest, env), &failure) {
		code.Child.Close()
		return failure.Result()
	}
	work.ReportStart(code.Child.Process, mark)
	ending := s.host.Supervise(code.Child, work, func() { mark.KillWith(code.Child.Process) }, func() {})
	job.NoteUsage(&ending, code.RunUsage(code.Child.Process.Used))
	return ending
}

func (s *Session) runOnTerminal(work *job.Job, size protocol.WindowSize, resizes <-chan protocol.WindowSize) protocol.Result {
	ours, theirs, err := process.OpenTerminal(size)
	if err != nil {
		return protocol.Unstarted(fmt.Errorf("opening a terminal: %w", err))
	}
	defer ours.Close()
	code, err := s.host.Spawn(theirs)
	theirs.Close()
	if err != nil {
		return protocol.Unstarted(err)
	}
	defer code.Close()
	mark, env := process.BeginLineage(code.Process.PID), s.environment(work.Env)
	if err := s.host.SetUser(code, work, env); err != nil {
		return protocol.Unstarted(err)
	}
	var failure *process.LaunchError
	if errors.As(code.Exec(work.Command, env, work.WorkingDir, false), &failure) {
		return failure.Result()
	}
	work.ReportStart(code.Process, mark)
	screen := process.StartPump(ours, work.Stdout)
	go func() { _ = work.CopyInput(ours) }()
	go func() {
		for {
			select {
			case size := <-resizes:
				process.ResizeTerminal(ours, size)
				// gVisor sends no SIGWINCH when the size changes.
				process.SignalAll(mark.Members(0), syscall.SIGWINCH)
			case <-code.Process.Done:
				return
			}
		}
	}()
	ending := s.host.AwaitExit(code.Process, work, memory.Terminal, func() { mark.KillWith(code.Process) })
	screen.Redirect(io.Discard)
	return ending
}
