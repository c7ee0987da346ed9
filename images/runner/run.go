package main

import "errors"

// runOnce carries out the one job of a sandbox that is no session, and returns once nothing of the code is left.
func (box *sandbox) runOnce(work *job) result {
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
	ending.Outputs, ending.OutputsTruncated = collectOutputs(work.WorkingDir, work.Outputs, work.Limits.OutputsBytes, nil)
	return ending
}
