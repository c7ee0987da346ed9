package main

import "errors"

// runOnce carries out the one job of a sandbox that is no session, and returns once nothing of the code is left.
func (box *sandbox) runOnce(work *job) result {
	if err := work.Trust.install(systemBundles); err != nil {
		return unstarted(err)
	}
	if work.Source != nil {
		return box.runCell(work)
	}
	env := environment(work.Env)
	code, err := box.takeStandby(work.startRequest, env)
	if err == nil {
		err = writeInputs(work.WorkingDir, work.Files)
	}
	if err != nil {
		box.tree.killAll()
		return unstarted(err)
	}
	work.starting()

	var ending result
	var refusal *launchError
	if errors.As(code.release(work.startRequest, env), &refusal) {
		ending = refusal.result()
	} else {
		ending = box.supervise(code.child, work, box.tree.killAll, box.tree.killAll)
		ending.noteUsage(code.runUsage(box.tree.takeUsage()))
	}
	ending.collectOutputs(work, nil)
	return ending
}

// runCell runs the one job in a kernel, which alone can give back a value and figures.
func (box *sandbox) runCell(work *job) result {
	defer box.tree.killAll()
	python, whole := box.standby, work.startRequest
	whole.Command = work.Source.Interpreter
	if python == nil || python.interpreter == nil || !python.interpreter.canServe(whole, environment(work.Env)) {
		box.discard()
		python = nil
	}
	err := writeInputs(work.WorkingDir, work.Files)
	if python == nil && err == nil {
		python, err = box.startInterpreter(prepareRequest{Interpreter: whole.Command, Env: work.Env, WorkingDir: work.WorkingDir})
	}
	if err != nil {
		return failedStart(work, err)
	}
	work.starting()
	ending := newKernel(python.child).run(box, work)
	ending.PeakMemoryBytes = python.runUsage(usage{peakMemoryBytes: ending.PeakMemoryBytes}).peakMemoryBytes
	box.tree.killAll()
	ending.collectOutputs(work, nil)
	return ending
}

// failedStart counts a command that does not exist as the code's failure, and anything else as ours.
func failedStart(work *job, err error) result {
	var refusal *launchError
	if !errors.As(err, &refusal) {
		return unstarted(err)
	}
	work.starting()
	return refusal.result()
}
