package main

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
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
			t.Errorf("%s: got %s and %q", code, marshal(ending), got.stderr)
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
	run.send(kindAbort, nil)
	if got := run.finish(); got.answer.Result.Outcome != cancelled || !strings.Contains(string(got.stderr), "KeyboardInterrupt") {
		t.Errorf("got %s and %q", marshal(got.answer), got.stderr)
	}
	client.open(python("import os; print(x, os.waitpid(" + own + ", 0)[1])")).expectOutput("1 9\n")
	if !isAlive(t, earlier) {
		t.Error("an earlier run's process was killed")
	}
}

func TestALostInterpreterIsReportedAndReplaced(t *testing.T) {
	client := connectClient(t, openSession(t))
	for code, want := range map[string]outcome{
		"import os; os._exit(7)":             exited,
		"import os; os.kill(os.getpid(), 9)": signaled,
		"import signal, time; signal.signal(50, signal.SIG_IGN); print(flush=True); time.sleep(100)": cancelled,
	} {
		run := client.open(python("x = 1; " + code))
		if want == cancelled {
			run.awaitOutput()
			run.send(kindAbort, nil)
		}
		if ending := run.finish().answer.Result; ending.Outcome != want || !ending.StateLost {
			t.Errorf("%s: got %s", code, marshal(ending))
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
	client.upload(attachRequest{Path: "in.txt"}, fileFrames("", []byte("ab"))...)
	ending := client.open(request).expectOutput("")
	if ending.Value != "42" || len(ending.Outputs) != 1 || string(ending.Outputs[0].Content) != "abab" {
		t.Errorf("got %s", marshal(ending))
	}
}

func TestStandaloneCodeReplacesNoFileAndLeavesNone(t *testing.T) {
	s := openSession(t)
	client := connectClient(t, s)
	client.upload(attachRequest{Path: "main.sh"}, fileFrames("", []byte("mine"))...)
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
		request  attachRequest
		outcome  outcome
		exitCode int
	}{
		{shell("exit 3"), exited, 3},
		{shell("kill -TERM $$"), signaled, 143},
		{shell("sleep 100 & exit 0"), exited, 0},
		{withTimeout(shell("sleep 100"), 1), timedOut, 137},
		{absent, notFound, 127},
		{inCobol, notStarted, 0},
	} {
		ending := client.open(row.request).finish().answer.Result
		if ending.Outcome != row.outcome || (row.outcome != notStarted && *ending.ExitCode != row.exitCode) {
			t.Errorf("%v: got %s", row.request.Job.Command, marshal(ending))
		}
	}
	for _, request := range []attachRequest{{Operation: "exec"}, {Operation: "run"}, {Operation: "dance"}} {
		if answer := client.open(request).finish().answer; answer.Error == "" || answer.Result != nil {
			t.Errorf("%s: got %s", request.Operation, marshal(answer))
		}
	}
	// A refused request has given up its place in the queue.
	client.open(shell("echo hi")).expectOutput("hi\n")
	client.open(python("print(1)")).expectOutput("1\n")
}

func TestATerminalTakesKeysAndSizes(t *testing.T) {
	request := withInput(shell(`stty size; until [ "$(stty size)" = "30 100" ]; do sleep 0.01; done; read line; echo "got $line"`))
	request.Terminal = &windowSize{Rows: 24, Columns: 80}
	terminal := connectClient(t, openSession(t)).open(request)
	terminal.await("the size", func(r received) bool { return slices.Contains(r.stdout, '\n') })
	terminal.send(kindResize, marshal(windowSize{Rows: 30, Columns: 100}))
	terminal.feed(frame{kindInput, []byte("key\n")})
	terminal.expectOutput("24 80\r\nkey\r\ngot key\r\n")
}

func TestAFollowerGetsAllOfARunAndAWatcherWhatTheOperatorGets(t *testing.T) {
	s := openSession(t)
	client := connectClient(t, s)
	watcher := client.open(attachRequest{Operation: "watch"})
	follower := client.open(attachRequest{Operation: "follow", StreamInput: true, Job: startRequest{RunName: "name"}})
	follower.await("READY", func(r received) bool { return r.ready })
	start := startRequest{
		Instance: "instance", RunUID: "uid", RunName: "name", Command: []string{"cat"}, Stdin: []byte("operator, "),
		WorkingDir: s.settings.WorkingDir, Limits: runLimits{TimeoutSeconds: 60, StdoutBytes: 4},
	}
	if err := s.box.handle(frame{kindStart, marshal(start)}); err != nil {
		t.Fatal(err)
	}
	follower.feed(frame{kindInput, []byte("client")}, frame{kind: kindInputEnd})
	follower.expectOutput("operator, client")

	isResult := func(f frame) bool { return f.kind == kindResult }
	frames := watcher.await("the result", func(r received) bool { return slices.ContainsFunc(r.frames, isResult) }).frames
	var ending result
	index := slices.IndexFunc(frames, isResult)
	_ = json.Unmarshal(frames[index].payload, &ending)
	tail := slices.ContainsFunc(frames[:index], func(f frame) bool { return f.kind == kindStdout && string(f.payload[7:]) == "\x0ent" })
	if frames[0].kind != kindState || ending.RunUID != "uid" || !tail {
		t.Errorf("got %q", frames)
	}
	watcher.send(kindAbort, nil)
	watcher.awaitDone()
}
