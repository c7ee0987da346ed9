package cases

import (
	"bytes"
	"io"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/protocol"
)

const (
	setupKey = "setup"
	// How much of a case's stderr, and of what its checker printed, goes to the operator.
	reportedErrorBytes, reportedRemarkBytes = 2 << 10, 1 << 10
)

// A checker gets these files as its arguments, as those written for testlib expect.
var checkerFiles = []string{"input", "output", "answer"}

// RunBatch runs a SandboxRun's cases in order, and reports each as it ends. Its own result tells only whether all had
// their turn. The output of the setup, and the errors of a compiler, are the run's own.
func (r *Runner) RunBatch(work *job.Job) protocol.Result {
	began, stop, done := time.Now(), make(chan struct{}), make(chan struct{})
	stopped := protocol.Cancelled
	defer close(done)
	go func() {
		select {
		case <-work.Deadline():
			stopped = protocol.TimedOut
		case <-work.Cancel:
		case <-done:
		}
		close(stop)
	}()
	work.Starting()
	common := job.Job{StartRequest: work.StartRequest, Cancel: stop, Starting: func() {}}
	common.Outputs = nil
	ending := r.runAll(common, work)
	if ending.Outcome == protocol.Cancelled && chans.IsClosed(stop) {
		ending.Outcome = stopped
	}
	ending.RunMs = time.Since(began).Milliseconds()
	return ending
}

func (r *Runner) runAll(common job.Job, whole *job.Job) protocol.Result {
	batch, how := whole.Batch, protocol.Isolation{Preload: whole.Batch.Preload}
	if len(batch.Setup) > 0 {
		setup := common
		setup.Command, setup.Source, setup.Stdout, setup.Stderr = batch.Setup, nil, whole.Stdout, whole.Stderr
		if whole.Source != nil {
			setup.Files = append(slices.Clone(setup.Files), r.sourceFile(whole, batch.Language))
		}
		limits := protocol.CaseLimits{WallMs: 1000 * int64(whole.Limits.TimeoutSeconds+1)}
		if ending := r.Run(&setup, nil, protocol.Isolation{Limits: limits, Keep: setupKey}); !ending.Succeeded() {
			return endingOfAll(ending)
		}
		common.Files, how.Shared = nil, setupKey
	}
	total := protocol.Result{Outcome: protocol.Exited, ExitCode: new(int)}
	for index, each := range batch.Cases {
		if chans.IsClosed(common.Cancel) {
			job.NoteExit(&total, syscall.WaitStatus(syscall.SIGKILL))
			total.Outcome = protocol.Cancelled
			break
		}
		stdout, stderr := &excerpt{room: int(each.Limits.OutputBytes)}, &excerpt{room: maxCompilerOutput, keepsEnd: true}
		work := common
		work.Command, work.Input = slices.Concat(common.Command, each.Args), []io.WriterTo{bytes.NewReader(each.Stdin)}
		work.Stdout, work.Stderr, how.Limits = stdout, stderr, each.Limits
		// The excerpts bound the output, and stderr's end says most.
		how.Limits.OutputBytes = 0
		ending := r.Run(&work, batch.Language, how)
		if ending.SetupFailed || ending.Outcome == protocol.Cancelled || ending.Outcome == protocol.NotStarted {
			if ending.SetupFailed {
				_, _ = whole.Stderr.Write(stderr.kept)
			}
			return endingOfAll(ending)
		}
		told := protocol.CaseReport{
			Index: index, Result: ending,
			Stdout: bytes.Clone(stdout.kept[:min(len(stdout.kept), each.ReportedBytes)]),
			Stderr: bytes.Clone(stderr.kept[max(0, len(stderr.kept)-reportedErrorBytes):]),
		}
		if batch.Checker != nil && ending.Succeeded() && ending.StdoutBytes == int64(len(stdout.kept)) {
			if told.Check, told.Remarks = r.check(common.Cancel, batch, each.Stdin, stdout.kept, each.Answer); told.Check.Outcome == protocol.Cancelled {
				return *told.Check
			}
		}
		whole.CaseEnded(told)
		total.CPUMs, total.PeakMemoryBytes = total.CPUMs+ending.CPUMs, max(total.PeakMemoryBytes, ending.PeakMemoryBytes)
	}
	return total
}

// endingOfAll turns the failure that keeps the cases from going on into the result of a run that has started.
func endingOfAll(ending protocol.Result) protocol.Result {
	if ending.Outcome == protocol.NotStarted {
		exitCode := 126
		ending.Outcome, ending.ExitCode = protocol.NotExecutable, &exitCode
	}
	ending.SetupFailed = ending.Outcome != protocol.Cancelled
	return ending
}

// check runs the checker as a case of its own, which has none of the run's files.
func (r *Runner) check(cancel <-chan struct{}, batch *protocol.Batch, contents ...[]byte) (*protocol.Result, []byte) {
	printed := &excerpt{room: reportedRemarkBytes, keepsEnd: true}
	work := &job.Job{Stdout: printed, Stderr: printed, Cancel: cancel, Starting: func() {}}
	work.Source, work.Command = &protocol.Source{Text: batch.Checker.Text}, checkerFiles
	how := protocol.Isolation{Limits: batch.Checker.Limits, Preload: batch.Preload}
	for index, name := range checkerFiles {
		how.Data = append(how.Data, protocol.InputFile{Path: filepath.Join(r.workingDir, name), Content: contents[index]})
	}
	ending := r.Run(work, &batch.Checker.Language, how)
	return &ending, printed.kept
}
