package session

import (
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/protocol"
)

func TestVariablesCarryOverButARunsOwnSettingsDoNot(t *testing.T) {
	client := connectClient(t, openSession(t))
	show := "print(x, sys.argv[1:], os.environ.get('NAME'), repr(sys.stdin.read()))"
	first := python("import os, sys; x = 6 * 7; " + show)
	first.Job.Command, first.Job.Env, first.Job.Stdin = []string{"a b"}, map[string]string{"NAME": "value"}, []byte("input")
	client.open(first).expectOutput("42 ['a b'] value 'input'\n")
	for code, want := range map[string]int{"raise SystemExit(3)": 3, "1 / 0": 1, "(": 1} {
		got := client.open(python(code)).finish()
		if ending := got.answer.Result; *ending.ExitCode != want || ending.StateLost || strings.Contains(string(got.stderr), "<kernel>") {
			t.Errorf("%s: got %s and %q", code, protocol.Marshal(ending), got.stderr)
		}
	}
	client.open(python(show)).expectOutput("42 [] None ''\n")
}

func TestCancellingARunEndsItsProcessesAndKeepsTheVariables(t *testing.T) {
	client := connectClient(t, openSession(t))
	start := "import subprocess, time; print(subprocess.Popen(['sleep', '100'], start_new_session=True).pid, flush=True)"
	earlier := client.open(python("x = 1; " + start)).finish().stdout
	run := client.open(python(start + "; time.sleep(100)"))
	own := strings.TrimSpace(string(run.await("a line", func(r received) bool { return slices.Contains(r.stdout, '\n') }).stdout))
	run.send(protocol.KindAbort, nil)
	if got := run.finish(); got.answer.Result.Outcome != protocol.Cancelled || !strings.Contains(string(got.stderr), "KeyboardInterrupt") {
		t.Errorf("got %s and %q", protocol.Marshal(got.answer), got.stderr)
	}
	client.open(python("import os; print(x, os.waitpid(" + own + ", 0)[1])")).expectOutput("1 9\n")
	if !isAlive(t, earlier) {
		t.Error("an earlier run's process was killed")
	}
}

func TestALostInterpreterIsReportedAndReplaced(t *testing.T) {
	client := connectClient(t, openSession(t))
	for code, want := range map[string]protocol.Outcome{
		"import os; os._exit(7)":             protocol.Exited,
		"import os; os.kill(os.getpid(), 9)": protocol.Signaled,
		"import signal, time; signal.signal(50, signal.SIG_IGN); print(flush=True); time.sleep(100)": protocol.Cancelled,
	} {
		run := client.open(python("x = 1; " + code))
		if want == protocol.Cancelled {
			run.awaitOutput()
			run.send(protocol.KindAbort, nil)
		}
		if ending := run.finish().answer.Result; ending.Outcome != want || !ending.StateLost {
			t.Errorf("%s: got %s", code, protocol.Marshal(ending))
		}
		if !client.open(python("print('x' in globals())")).expectOutput("False\n").StateLost {
			t.Errorf("%s: the next run was not told", code)
		}
	}
}

func TestARunGivesItsValueAndTheFilesThatItChanged(t *testing.T) {
	client := connectClient(t, openSession(t))
	request := python("open('out.txt', 'w').write(open('in.txt').read() * 2)\n6 * 7")
	request.Job.Source.Display, request.Job.Outputs = true, []string{"*.txt"}
	client.upload(protocol.Request{Path: "in.txt"}, fileFrames("", []byte("ab"))...)
	ending := client.open(request).expectOutput("")
	if ending.Value != "42" || len(ending.Outputs) != 1 || string(ending.Outputs[0].Content) != "abab" {
		t.Errorf("got %s", protocol.Marshal(ending))
	}
}

func TestStandaloneCodeReplacesNoFileAndLeavesNone(t *testing.T) {
	s := openSession(t)
	client := connectClient(t, s)
	client.upload(protocol.Request{Path: "main.sh"}, fileFrames("", []byte("mine"))...)
	request := python("cat main.sh")
	request.Job.Source.Language, request.Job.Source.Standalone = "sh", true
	client.open(request).expectOutput("mine")
	if entries, _ := os.ReadDir(s.settings.WorkingDir); len(entries) != 1 {
		t.Errorf("left %v", entries)
	}
}

func TestHowACommandEnds(t *testing.T) {
	client := connectClient(t, openSession(t))
	absent, inCobol := shell(""), python("")
	absent.Job.Command, inCobol.Job.Source.Language = []string{"no-such-program"}, "cobol"
	for _, row := range []struct {
		request  protocol.Request
		outcome  protocol.Outcome
		exitCode int
	}{
		{shell("exit 3"), protocol.Exited, 3},
		{shell("kill -TERM $$"), protocol.Signaled, 143},
		{shell("sleep 100 & exit 0"), protocol.Exited, 0},
		{withTimeout(shell("sleep 100"), 1), protocol.TimedOut, 137},
		{absent, protocol.NotFound, 127},
		{inCobol, protocol.NotStarted, 0},
	} {
		ending := client.open(row.request).finish().answer.Result
		if ending.Outcome != row.outcome || (row.outcome != protocol.NotStarted && *ending.ExitCode != row.exitCode) {
			t.Errorf("%v: got %s", row.request.Job.Command, protocol.Marshal(ending))
		}
	}
	for _, request := range []protocol.Request{{Operation: "exec"}, {Operation: "run"}, {Operation: "dance"}} {
		if answer := client.open(request).finish().answer; answer.Error == "" || answer.Result != nil {
			t.Errorf("%s: got %s", request.Operation, protocol.Marshal(answer))
		}
	}
	// A refused request has given up its place in the queue.
	client.open(shell("echo hi")).expectOutput("hi\n")
	client.open(python("print(1)")).expectOutput("1\n")
}

func TestATerminalTakesKeysAndSizes(t *testing.T) {
	request := withInput(shell(`stty size; until [ "$(stty size)" = "30 100" ]; do sleep 0.01; done; read line; echo "got $line"`))
	request.Terminal = &protocol.WindowSize{Rows: 24, Columns: 80}
	terminal := connectClient(t, openSession(t)).open(request)
	terminal.await("the size", func(r received) bool { return slices.Contains(r.stdout, '\n') })
	terminal.send(protocol.KindResize, protocol.Marshal(protocol.WindowSize{Rows: 30, Columns: 100}))
	terminal.feed(protocol.Frame{Kind: protocol.KindInput, Payload: []byte("key\n")})
	terminal.expectOutput("24 80\r\nkey\r\ngot key\r\n")
}

func TestAFollowerSharesARunWithTheOperator(t *testing.T) {
	s := openSession(t)
	follower := connectClient(t, s).open(protocol.Request{Operation: "follow", StreamInput: true, Job: protocol.StartRequest{RunName: "name"}})
	follower.await("READY", func(r received) bool { return r.ready })
	follower.feed(protocol.Frame{Kind: protocol.KindInput, Payload: []byte("client")}, protocol.Frame{Kind: protocol.KindInputEnd})
	var kept strings.Builder
	s.RunFollowed(&job.Job{
		StartRequest: protocol.StartRequest{RunName: "name", Command: []string{"cat"}, WorkingDir: s.settings.WorkingDir, Limits: protocol.Limits{TimeoutSeconds: 60}},
		Input:        []io.WriterTo{strings.NewReader("operator, ")}, Stdout: &kept, Stderr: io.Discard, Starting: func() {},
	})
	if follower.expectOutput("operator, client"); kept.String() != "operator, client" {
		t.Errorf("the operator got %q", kept.String())
	}
}

func TestAWatchKeepsToItsCreditAndCountsAsActivity(t *testing.T) {
	s := openSession(t)
	attached := &s.operator.(*testOperator).attached
	watcher := connectClient(t, s).open(protocol.Request{Operation: "watch"})
	if frames := watcher.awaitNoCredit().frames; frames[0].Kind != protocol.KindState || frames[1].Kind != protocol.KindStdout || !attached.Load() {
		t.Errorf("got %v, attached %t", frames[:2], attached.Load())
	}
	watcher.send(protocol.KindAbort, nil)
	watcher.awaitDone()
	eventually(t, "the session is idle", func() bool { return !attached.Load() })
}
