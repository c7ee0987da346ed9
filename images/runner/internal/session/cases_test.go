package session

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/protocol"
)

// These run on the machine's own Linux, whose rules for namespaces are stricter than gVisor's.

// openForCases has its folders outside /tmp, which a case's own covers.
func openForCases(t *testing.T) *Session {
	if err := syscall.Mount("tmpfs", "/mnt", "tmpfs", 0, ""); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount("/mnt", syscall.MNT_DETACH) })
	for _, folder := range []string{"/mnt/work", "/mnt/home", "/mnt/tmp"} {
		_ = os.Mkdir(folder, 0o755)
	}
	t.Setenv("TMPDIR", "/mnt/tmp")
	return openSessionIn(t, "/mnt/work")
}

func isolated(request protocol.Request) protocol.Request {
	request.Operation = "case"
	return request
}

func TestEachCaseHasNamespacesOfItsOwn(t *testing.T) {
	client := connectClient(t, openForCases(t))
	code := `import ctypes, os, socket, subprocess, sys
print(os.getpid(), [name for name in os.listdir(".") if name != "main.py"], len([n for n in os.listdir("/proc") if n.isdigit()]))
print(ctypes.CDLL(None).unshare(0x10000000), os.access("/mnt", os.W_OK), "heapq" in sys.modules)
server = socket.create_server(("127.0.0.1", 8077))
socket.create_connection(("127.0.0.1", 8077))
open("left", "w")
subprocess.Popen(["sleep", "99"], pass_fds=[server.fileno()])`
	for range 3 {
		client.open(isolated(python(code))).expectOutput("2 [] 2\n-1 False True\n")
		client.open(isolated(shell("ls; touch left; unshare -U true 2>/dev/null || echo refused; sleep 99 &"))).expectOutput("refused\n")
	}
}

func TestACaseIsEndedAtItsLimits(t *testing.T) {
	client := connectClient(t, openForCases(t))
	for code, check := range map[string]func(*protocol.Result) bool{
		"import time; time.sleep(99)": func(r *protocol.Result) bool { return r.Outcome == protocol.TimedOut },
		"while True: pass":            func(r *protocol.Result) bool { return r.CPUExceeded },
		"b'x' * 2**26":                func(r *protocol.Result) bool { return r.OutOfMemory },
		"import os; os.abort()":       func(r *protocol.Result) bool { return r.Signal == int(syscall.SIGABRT) },
	} {
		request := isolated(python(code))
		request.Case.Limits = protocol.CaseLimits{WallMs: 30_000, CPUMs: 500, MemoryBytes: 48 << 20}
		if strings.Contains(code, "sleep") {
			request.Case.Limits.WallMs = 200
		}
		if answer := client.open(request).finish().answer; answer.Result == nil || !check(answer.Result) {
			t.Errorf("%s: got %s", code, protocol.Marshal(answer))
		}
	}
}

func TestABatchCompilesOnceAndChecksEachOutput(t *testing.T) {
	s := openForCases(t)
	language := protocol.Language{FileName: "main.sh", Compile: []string{"sh", "-c", `cp "$0" built; date +%N >stamp`}, Run: []string{"sh", "built"}}
	limits := protocol.CaseLimits{OutputBytes: 1000}
	var reports []protocol.CaseReport
	work := &job.Job{Stdout: io.Discard, Stderr: io.Discard, Starting: func() {}, CaseEnded: func(r protocol.CaseReport) { reports = append(reports, r) }}
	work.Source, work.Limits.TimeoutSeconds = &protocol.Source{Text: []byte(`cat; cat stamp >&2; echo x >stamp; true`)}, 60
	work.Batch = &protocol.Batch{
		Language: &language,
		Checker:  &protocol.Checker{Language: s.settings.Languages["sh"], Text: []byte(`cmp -s "$2" "$3"`)},
		Cases: []protocol.BatchCase{
			{Stdin: []byte("right"), Answer: []byte("right"), Limits: limits, ReportedBytes: 2},
			{Stdin: []byte("wrong"), Answer: []byte("right"), Limits: limits, ReportedBytes: 2},
		},
	}
	if ending := s.RunFollowed(work); !ending.Succeeded() || len(reports) != 2 {
		t.Fatalf("got %s, %s", protocol.Marshal(ending), protocol.Marshal(reports))
	}
	first, second := reports[0], reports[1]
	isShared := string(first.Stderr) == string(second.Stderr) && strings.Contains(string(first.Stderr), "Read-only")
	if !isShared || string(first.Stdout) != "ri" || *first.Check.ExitCode != 0 || *second.Check.ExitCode != 1 {
		t.Errorf("got %s", protocol.Marshal(reports))
	}
}
