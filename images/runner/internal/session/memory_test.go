package session

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sandboxrun.dev/runner/internal/memory"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

const (
	testLimit = 128 << 20
	// It stops by itself, so that a broken watch fails the test and not the machine.
	hog = "import time; held = [b'x' * 2**20 for _ in range(200)]; time.sleep(100)"
)

// openWatchedSession has a gauge that adds up the code's processes. It returns the number of readings too.
func openWatchedSession(t *testing.T) (*testClient, *atomic.Int64) {
	s, readings := openSession(t), new(atomic.Int64)
	var isOver atomic.Bool
	t.Cleanup(func() { isOver.Store(true) })
	s.host.Memory = memory.StartWatch(func(memory.History) memory.Reading {
		reading := memory.Reading{Limit: testLimit}
		for _, listed := range process.List() {
			if !listed.Ours && !isOver.Load() {
				reading.Used += listed.ResidentBytes
			}
		}
		readings.Add(1)
		return reading
	})
	return connectClient(t, s), readings
}

func TestAnOverrunCostsItsOwnJob(t *testing.T) {
	client, _ := openWatchedSession(t)
	bystander := client.open(withInput(shell("cat")))
	for name, row := range map[string]struct {
		request   protocol.Request
		stateLost bool
	}{
		"a command":           {shell(`python3 -c "` + hog + `"; echo went on`), false},
		"a run's child":       {python(`import os, time; os.system("python3 -c \"` + hog + `\""); time.sleep(100)`), false},
		"a refused request":   {python("bytearray(2**40)"), false},
		"a refused growth":    {python("grown = bytearray(10**6); grown *= 10**4"), false},
		"a run's own growth ": {python(hog), true},
	} {
		client.open(python("x = 1")).expectOutput("")
		got := client.open(row.request).finish()
		if ending := got.answer.Result; !ending.OutOfMemory || ending.StateLost != row.stateLost || len(got.stdout) > 0 {
			t.Errorf("%s: got %s, %q and %q", name, protocol.Marshal(ending), got.stdout, got.stderr)
		}
		if kept := client.open(python("print('x' in globals())")).finish().stdout; (string(kept) == "False\n") != row.stateLost {
			t.Errorf("%s: the variable is kept: %s", name, kept)
		}
	}
	bystander.feed(protocol.Frame{Kind: protocol.KindInput, Payload: []byte("alive")}, protocol.Frame{Kind: protocol.KindInputEnd})
	if ending := bystander.expectOutput("alive"); ending.MemoryKill || ending.OutOfMemory {
		t.Errorf("the bystander got %s", protocol.Marshal(ending))
	}
}

func TestAReservationOfAddressesIsNotRefused(t *testing.T) {
	client, _ := openWatchedSession(t)
	// Unlike gVisor, Linux counts mappings against the limit that is meant for brk.
	client.open(python("import resource; resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))")).expectOutput("")
	code := "from mmap import *; mmap(-1, 2**34, MAP_PRIVATE, 0); mmap(-1, 2**34, MAP_PRIVATE | 0x4000); mmap(-1, 2**28); print(1)\n" +
		"try: mmap(-1, 2**28 + 4096)\nexcept OSError as error: print(error.errno)"
	client.open(python(code)).expectOutput("1\n12\n")
}

func TestTheWatchSleepsOnlyWhenNoCodeCanRun(t *testing.T) {
	client, readings := openWatchedSession(t)
	awaitSleep := func() {
		eventually(t, "the watch sleeps", func() bool {
			before := readings.Load()
			time.Sleep(600 * time.Millisecond)
			return readings.Load() == before
		})
	}
	// Each waits until the watch would have gone to sleep, and then overruns with no job running.
	late := "import time; time.sleep(2.5); " + hog
	for _, request := range []protocol.Request{
		shell(`python3 -c "` + late + `" & echo $!`),
		python(`import os, threading; threading.Thread(target=exec, args=["` + late + `", {}]).start(); print(os.getpid())`),
	} {
		pid := client.open(request).finish().stdout
		eventually(t, "the leftover is killed: "+strings.TrimSpace(string(pid)), func() bool { return !isAlive(t, pid) })
	}
	client.open(python("x = 1")).finish()
	awaitSleep()
}
