package supervisor

import (
	"cmp"
	"errors"
	"slices"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/cases"
	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/kernel"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
	"sandboxrun.dev/runner/internal/warm"
)

// By then the operator has written the run's ending.
const keeperDelay = 100 * time.Millisecond

// runOnce runs the only job of a sandbox that is no session. It returns once all the code's processes have ended.
func (box *sandbox) runOnce(work *job.Job) protocol.Result {
	if err := files.InstallTrust(work.Trust); err != nil {
		return protocol.Unstarted(err)
	}
	defer box.machine.Engine.Stop()
	if err := box.machine.Engine.Start(); err != nil {
		return protocol.Unstarted(err)
	}
	if work.Batch != nil {
		box.discard()
		defer box.host.Tree.KillAll()
		return cases.New(box.host, work.Env, work.WorkingDir, time.Duration(work.Limits.TimeoutSeconds)*time.Second).RunBatch(work)
	}
	if work.Source != nil {
		return box.runCell(work)
	}
	env := process.Environment(work.Env)
	code, err := box.takeStandby(work.StartRequest, env)
	if err == nil {
		err = cmp.Or(files.WriteInputs(work.WorkingDir, work.Files), box.host.SetUser(code.Child, work, env))
	}
	if err != nil {
		box.host.Tree.KillAll()
		return protocol.Unstarted(err)
	}
	if box.host.Quota != nil {
		process.BeginLineage(code.Child.Process.PID)
	}
	work.Starting()

	var ending protocol.Result
	var failure *process.LaunchError
	if errors.As(code.Release(work.StartRequest, env), &failure) {
		ending = failure.Result()
	} else {
		ending = box.host.Supervise(code.Child, work, box.host.Tree.KillAll, func() { box.endCode(code) })
		job.NoteUsage(&ending, code.RunUsage(box.host.Tree.TakeUsage()))
	}
	work.AddOutputs(&ending, nil)
	return ending
}

// runCell runs that job in a kernel, because only a kernel can return a value and figures.
func (box *sandbox) runCell(work *job.Job) protocol.Result {
	python, whole := box.standby, work.StartRequest
	whole.Command = work.Source.Interpreter
	if python == nil || python.Interpreter == nil || !python.Interpreter.CanServe(whole, process.Environment(work.Env)) {
		box.discard()
		python = nil
	}
	err := files.WriteInputs(work.WorkingDir, work.Files)
	if python == nil && err == nil {
		request := protocol.PrepareRequest{Interpreter: whole.Command, Env: work.Env, WorkingDir: work.WorkingDir}
		python, err = warm.StartInterpreter(box.host, request, warm.AtOnce)
	}
	if err != nil {
		box.host.Tree.KillAll()
		return job.FailedStart(work, err)
	}
	work.Starting()
	ending := kernel.New(box.host, python.Child, false).Run(work)
	ending.PeakMemoryBytes = python.RunUsage(process.Usage{PeakMemoryBytes: ending.PeakMemoryBytes}).PeakMemoryBytes
	python.Child.Process.Kill()
	<-python.Child.Process.Done
	box.endCode(python)
	work.AddOutputs(&ending, nil)
	return ending
}

// endCode kills what is left of a run whose first process has ended. If that is only its keeper, the result does not
// wait until its memory is freed.
func (box *sandbox) endCode(code *warm.Standby) {
	isCode := func(listed process.Info) bool { return !listed.Ours && listed.PID != code.Keeper() }
	if code.Keeper() == 0 || slices.ContainsFunc(process.List(), isCode) {
		box.host.Tree.KillAll()
		return
	}
	_ = syscall.Kill(code.Keeper(), syscall.SIGSTOP)
	time.AfterFunc(keeperDelay, box.host.Tree.KillAll)
}

// prepare starts a standby, and reports a failure if it ends before a run takes it.
func (box *sandbox) prepare(request protocol.PrepareRequest) {
	var ready *warm.Standby
	// The Pod may become a session.
	err := box.machine.IndexImage()
	if err == nil {
		err = cmp.Or(files.InstallTrust(request.Trust), box.machine.Engine.Start())
	}
	if err == nil {
		ready, err = box.startStandby(request)
	}
	if err == nil {
		box.update(func(s *protocol.State) { box.standby, s.Warmup = ready, protocol.WarmupReady })
		<-ready.Child.Process.Done
		err = errors.New("the waiting process has ended")
	}
	box.update(func(s *protocol.State) {
		if s.IsUnused() {
			s.Warmup, s.WarmupError = protocol.WarmupFailed, protocol.ErrorText(err)
		}
	})
}

func (box *sandbox) startStandby(request protocol.PrepareRequest) (*warm.Standby, error) {
	if len(request.Interpreter) == 0 {
		waiting, err := box.host.Spawn(nil)
		return &warm.Standby{Child: waiting}, err
	}
	ready, err := warm.StartInterpreter(box.host, request, warm.InPool)
	var failure *process.LaunchError
	if errors.As(err, &failure) && len(request.Preload) == 0 {
		// An image without Python still serves commands.
		box.discard()
		return box.startStandby(protocol.PrepareRequest{})
	}
	// Processes that the preloads started do not count towards the run's usage.
	box.host.Tree.TakeUsage()
	return ready, err
}

// discard kills the standby, and forgets its usage.
func (box *sandbox) discard() {
	if engine := box.machine.Engine; engine != nil {
		engine.Lineage.KillOthers()
	} else {
		box.host.Tree.KillAll()
	}
	box.host.Tree.TakeUsage()
}

// takeStandby returns a process that can serve the request, which is a new one if none waits.
func (box *sandbox) takeStandby(request protocol.StartRequest, env map[string]string) (*warm.Standby, error) {
	if ready := box.standby; ready != nil {
		if ready.Interpreter == nil || (request.User == "" && ready.Interpreter.CanServe(request, env)) {
			return ready, nil
		}
		box.discard()
	}
	return box.startStandby(protocol.PrepareRequest{})
}
