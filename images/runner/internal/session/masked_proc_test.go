package session

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"sandboxrun.dev/runner/internal/protocol"
)

// openAsUnderKata masks a part of /proc, as a container runtime does.
func openAsUnderKata(t *testing.T, casesShareProc bool) *testClient {
	if err := syscall.Mount(os.DevNull, "/proc/interrupts", "", syscall.MS_BIND, ""); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount("/proc/interrupts", syscall.MNT_DETACH) })
	opened := openForCases(t)
	opened.host.CasesShareProc = casesShareProc
	return connectClient(t, opened)
}

// bothWays is Python as a fork of the template, and as a command.
func bothWays(code string) []protocol.Request {
	command := isolated(shell(""))
	command.Job.Command = []string{"python3", "-c", code}
	return []protocol.Request{isolated(python(code)), command}
}

func TestAMaskedProcRefusesACaseAndNamesTheSetting(t *testing.T) {
	client := openAsUnderKata(t, false)
	for _, request := range bothWays("print(1)") {
		if answer := string(protocol.Marshal(client.open(request).finish().answer)); !strings.Contains(answer, "casesShareProc") {
			t.Errorf("got %s", answer)
		}
	}
}

func TestACaseThatSharesProcOnlyListsTheOtherProcesses(t *testing.T) {
	client := openAsUnderKata(t, true)
	client.open(shell("sleep 99 >/dev/null 2>&1 &")).expectOutput("")
	code := `import glob, os
def depth(folder):
    try: return next(len(line.split()) for line in open(folder + "/status") if line.startswith("NSpid"))
    except OSError: return 99
outside = [folder for folder in glob.glob("/proc/[0-9]*") if depth(folder) < depth("/proc/self")]
reading = [(name, os.O_RDONLY) for name in ("environ", "mem", "maps", "root/mnt", "cwd/.", "fd/1", "ns/mnt")]
for folder in outside:
    for name, flags in [*reading, ("oom_score_adj", os.O_WRONLY), ("coredump_filter", os.O_WRONLY)]:
        try: os.open(f"{folder}/{name}", flags | os.O_NONBLOCK)
        except OSError: continue
        print(folder, name)
print(any(open(folder + "/comm").read() == "sleep\n" for folder in outside), file=open("/dev/stdout", "w"))`
	for _, request := range bothWays(code) {
		client.open(request).expectOutput("True\n")
	}
}

func TestACaseThatSharesProcIsHeldToItsOwnUse(t *testing.T) {
	client := openAsUnderKata(t, true)
	client.open(shell("while :; do :; done >/dev/null 2>&1 &")).expectOutput("")
	orphan := "import os, time\nif not os.fork():\n    if os.fork(): os._exit(0)\n    os.setsid()\n    while True: pass\ntime.sleep(99)"
	for code, isOver := range map[string]bool{orphan: true, "import time; time.sleep(1.5)": false} {
		for _, request := range bothWays(code) {
			request.Case.Limits = protocol.CaseLimits{WallMs: 30_000, CPUMs: 500}
			if answer := client.open(request).finish().answer; answer.Result == nil || answer.Result.CPUExceeded != isOver {
				t.Errorf("%s: got %s", code, protocol.Marshal(answer))
			}
		}
	}
}

func TestACaseCannotAskForMoreMemoryThanLinuxGivesItsSandbox(t *testing.T) {
	request := isolated(shell("true"))
	request.Case.Limits.MemoryBytes = 1 << 50
	answer := connectClient(t, openForCases(t)).open(request).finish().answer
	if told := string(protocol.Marshal(answer)); !strings.Contains(told, "the sandbox has only") {
		t.Errorf("got %s", told)
	}
}
