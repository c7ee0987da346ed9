package session

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

func TestWhenACommandStarts(t *testing.T) {
	free := func(threads, mebibytes int64) room { return room{threads, 64, mebibytes << 20, 512 << 20} }
	for name, row := range map[string]struct {
		load commandLoad
		want startDecision
	}{
		"the only command never waits":              {commandLoad{free(0, 0), 0, 0, 0, 0}, startNow},
		"there is room":                             {commandLoad{free(60, 450), 2, 2, 0, 0}, startNow},
		"starting commands may need the memory":     {commandLoad{free(60, 450), 3, 3, 0, 0}, startLater},
		"starting commands may need the threads":    {commandLoad{free(20, 450), 2, 2, 0, 0}, startLater},
		"idle commands need no more":                {commandLoad{free(20, 100), 40, 0, 0, 0}, startNow},
		"the next may be as large as the others":    {commandLoad{free(60, 100), 2, 0, 110 << 20, 0}, startLater},
		"but it is not taken for a huge server":     {commandLoad{room{60, 64, 1 << 30, 16 << 30}, 1, 0, 14 << 30, 0}, startNow},
		"the memory limit is unknown":               {commandLoad{room{60, 64, -1, 0}, 1, 1, 0, 0}, startNow},
		"a crowd may soon end":                      {commandLoad{free(4, 400), 60, 0, 0, 59 * time.Second}, startLater},
		"a crowd has proved long-lived":             {commandLoad{free(4, 400), 60, 0, 0, time.Minute}, startWithoutRoom},
		"without room, one starts at a time":        {commandLoad{free(4, 400), 60, 1, 0, time.Minute}, startLater},
		"one large server is not waited for long":   {commandLoad{free(0, 1), 1, 0, 0, 5 * time.Second}, startWithoutRoom},
		"long-lived commands have taken the memory": {commandLoad{free(20, 10), 40, 0, 0, time.Minute}, refuseStart},
	} {
		if got := decideStart(row.load); got != row.want {
			t.Errorf("%s: got %d, want %d", name, got, row.want)
		}
	}
}

func TestACrowdOfCommandsStaysWithinTheProcessLimit(t *testing.T) {
	s := openSession(t)
	s.host.Processes = 32
	client := connectClient(t, s)
	// Each command lasts until its input ends, and takes two processes.
	request := withTimeout(withInput(shell("cat; echo end")), 50)
	request.ReportStart = true
	var calls []*call
	for range 40 {
		calls = append(calls, client.open(request))
	}
	calls[8].await("the start", func(r received) bool { return r.ready })
	time.Sleep(10 * shortestStart)
	for index, each := range calls {
		each.await("the start", func(r received) bool { return r.ready })
		if later := index + 16; later < len(calls) && calls[later].seen().ready {
			t.Fatalf("command %d started while command %d was running", later, index)
		}
		each.feed(protocol.Frame{Kind: protocol.KindInputEnd})
		each.expectOutput("end\n")
	}
}

func TestACrowdOfShortCommandsAllSucceed(t *testing.T) {
	client := connectClient(t, openSession(t))
	var calls []*call
	for index := range 100 {
		calls = append(calls, client.open(shell(fmt.Sprintf("echo $(echo %d)", index))))
	}
	for index, each := range calls {
		each.expectOutput(fmt.Sprintln(index))
	}
}

// fullSession has no room beside its one running command, which ends with its input.
func fullSession(t *testing.T) (*Session, *testClient, *call) {
	s := openSession(t)
	s.commands.measure = func([]process.Info) room { return room{threadLimit: 64} }
	client := connectClient(t, s)
	blocker := client.open(withInput(shell("echo up; cat")))
	blocker.awaitOutput()
	// Its output can arrive before the queue has noted its start, which resets its age.
	eventually(t, "the start is noted", func() bool {
		s.commands.mutex.Lock()
		defer s.commands.mutex.Unlock()
		return slices.Collect(maps.Keys(s.commands.running))[0].first != nil
	})
	return s, client, blocker
}

func setAge(s *Session, age time.Duration) {
	s.commands.mutex.Lock()
	defer s.commands.mutex.Unlock()
	for each := range s.commands.running {
		each.began = time.Now().Add(-age)
	}
}

func TestWaitingCommandsKeepTheirOrderAndTheirTimeoutAndCanBeCancelled(t *testing.T) {
	s, client, blocker := fullSession(t)
	setAge(s, -time.Hour)
	var calls []*call
	for index := range 6 {
		calls = append(calls, client.open(withTimeout(shell(fmt.Sprintf("printf %d >> order", index)), 2)))
	}
	for _, index := range []int{3, 0} {
		calls[index].send(protocol.KindAbort, nil)
		if ending := calls[index].awaitDone().answer.Result; ending.Outcome != protocol.NotStarted {
			t.Errorf("got %+v", ending)
		}
	}
	client.open(python("import time; time.sleep(2.1)")).expectOutput("")
	blocker.feed(protocol.Frame{Kind: protocol.KindInputEnd})
	for _, index := range []int{1, 2, 4, 5} {
		calls[index].expectOutput("")
	}
	if order, _ := os.ReadFile(filepath.Join(s.settings.WorkingDir, "order")); string(order) != "1245" {
		t.Errorf("got %q", order)
	}
}

func TestALongLivedCommandDoesNotBlockTheQueue(t *testing.T) {
	s, client, blocker := fullSession(t)
	waiting := client.open(shell("echo hi"))
	setAge(s, longestWait)
	waiting.expectOutput("hi\n")
	if got := blocker.seen(); got.answer != nil || !strings.HasPrefix(string(got.stdout), "up") {
		t.Errorf("the long-lived command has ended: %s", protocol.Marshal(got.answer))
	}
}

func TestALargeCommandIsWaitedForEvenIfItStartedWithoutRoom(t *testing.T) {
	s, client, _ := fullSession(t)
	setAge(s, longestWait)
	client.open(withInput(shell("echo up; cat"))).awaitOutput()
	if load := s.commands.observe(); load.running != 2 || load.youngest != longestWait {
		t.Errorf("with a small one: %+v", load)
	}
	client.open(withInput(shell(`python3 -uc "x = b'x' * (40 << 20); print('up'); input()"`))).awaitOutput()
	eventually(t, "the large one counts", func() bool {
		load := s.commands.observe()
		return load.largest >= 40<<20 && load.youngest < longestWait
	})
}
