package session

import (
	"bytes"
	"slices"
	"syscall"
	"testing"

	"sandboxrun.dev/runner/internal/protocol"
)

func (c *testClient) spawn(script string) string {
	c.t.Helper()
	request := shell(script)
	request.Operation = "spawn"
	answer := c.open(request).finish().answer
	if len(answer.Processes) != 1 {
		c.t.Fatalf("got %s", protocol.Marshal(answer))
	}
	return answer.Processes[0].ID
}

func (c *testClient) follow(id string) *call {
	return c.open(protocol.Request{Operation: "output", ID: id, Follow: true})
}

func (c *testClient) send(id, text string, thenClose bool) *protocol.Done {
	sending := c.open(protocol.Request{Operation: "send", ID: id, CloseInput: thenClose})
	sending.feed(protocol.Frame{Kind: protocol.KindInput, Payload: []byte(text)}, protocol.Frame{Kind: protocol.KindInputEnd})
	return sending.finish().answer
}

func TestABackgroundProcessOutlivesItsClients(t *testing.T) {
	s := openSession(t)
	first := connectClient(t, s)
	id := first.spawn("echo before; cat; echo apart >&2; exit 3")
	first.follow(id).awaitOutput()
	first.close()

	second := connectClient(t, s)
	if listed := second.open(protocol.Request{Operation: "processes"}).finish().answer.Processes; len(listed) != 1 || listed[0].Result != nil {
		t.Fatalf("got %s", protocol.Marshal(listed))
	}
	if got := second.open(protocol.Request{Operation: "output", ID: id}).finish(); string(got.stdout) != "before\n" {
		t.Errorf("got %q", got.stdout)
	}
	if s.activity.mutex.Lock(); s.activity.count == 0 {
		t.Error("the session counts as idle")
	}
	s.activity.mutex.Unlock()
	live := second.follow(id)
	second.send(id, "one ", false)
	second.send(id, "two", true)
	for _, got := range []received{live.finish(), second.follow(id).finish()} {
		if string(got.stdout) != "before\none two" || string(got.stderr) != "apart\n" || *got.answer.Processes[0].Result.ExitCode != 3 || got.answer.OutputCut {
			t.Errorf("got %q, %q and %s", got.stdout, got.stderr, protocol.Marshal(got.answer))
		}
	}
	if answer := second.send(id, "late", false); answer.Error == "" {
		t.Error("input for an ended process was taken")
	}
}

func TestAReaderThatStallsHoldsNoProcessUpAndIsToldOfTheGap(t *testing.T) {
	client := connectClient(t, openSession(t))
	id := client.spawn("read go; head -c 9000000 /dev/zero; echo end")
	stalled := client.follow(id)
	client.send(id, "\n", true)
	client.follow(id).finish()
	for _, reader := range []*call{stalled, client.follow(id)} {
		if got := reader.finish(); !got.answer.OutputCut || !bytes.HasSuffix(got.stdout, []byte("\x00end\n")) || len(got.stdout) < tailBytes/2 || len(got.stdout) > 2*tailBytes {
			t.Errorf("got %d bytes and %s", len(got.stdout), protocol.Marshal(got.answer))
		}
	}
}

func TestKillReachesAllThatAProcessStarted(t *testing.T) {
	client := connectClient(t, openSession(t))
	for _, script := range []string{"setsid sleep 100 & echo $!; sleep 100", "setsid sleep 100 & echo $!"} {
		id := client.spawn(script)
		child := client.follow(id).awaitOutput().stdout
		if answer := client.open(protocol.Request{Operation: "kill", ID: id, Signal: 9}).finish().answer; answer.Processes[0].Result == nil {
			t.Errorf("got %s", protocol.Marshal(answer))
		}
		eventually(t, "the child is gone", func() bool { return !isAlive(t, child) })
	}
	id := client.spawn("trap 'exit 7' TERM; echo ready; while :; do sleep 0.01; done")
	reader := client.follow(id)
	reader.awaitOutput()
	client.open(protocol.Request{Operation: "kill", ID: id, Signal: 15}).finish()
	if ending := reader.finish().answer.Processes[0].Result; *ending.ExitCode != 7 {
		t.Errorf("got %s", protocol.Marshal(ending))
	}
}

func TestOnlyProcessesThatStartedAreListedAndTheOldestEndedOnesAreForgotten(t *testing.T) {
	client := connectClient(t, openSession(t))
	absent := protocol.Request{Operation: "spawn", Job: protocol.StartRequest{Command: []string{"no-such-program"}}}
	if answer := client.open(absent).finish().answer; answer.Result == nil || answer.Result.Outcome != protocol.NotFound {
		t.Errorf("got %s", protocol.Marshal(answer))
	}
	ids := []string{client.spawn("exec sleep 100")}
	for range maxEndedProcesses + 1 {
		ids = append(ids, client.spawn("true"))
		client.follow(ids[len(ids)-1]).finish()
	}
	eventually(t, "the oldest is forgotten", func() bool {
		var listed []string
		for _, each := range client.open(protocol.Request{Operation: "processes"}).finish().answer.Processes {
			listed = append(listed, each.ID)
		}
		return slices.Equal(listed, slices.Concat(ids[:1], ids[2:]))
	})
	if answer := client.follow(ids[1]).finish().answer; answer.Errno != int(syscall.ESRCH) {
		t.Errorf("got %s", protocol.Marshal(answer))
	}
}

func TestAPacedReaderMissesNothingAndFreesTheProcessWhenItLeaves(t *testing.T) {
	s := openSession(t)
	client, other := connectClient(t, s), connectClient(t, s)
	request := shell("head -c 9000000 /dev/zero")
	request.Operation, request.Paced = "spawn", true
	read := func(by *testClient) (*call, string) {
		id := client.open(request).finish().answer.Processes[0].ID
		reader := by.open(protocol.Request{Operation: "output", ID: id, Follow: true, Paced: true})
		reader.awaitOutput()
		return reader, id
	}
	reader, _ := read(client)
	if got := reader.finish(); len(got.stdout) != 9000000 || got.answer.OutputCut {
		t.Errorf("got %d bytes and %s", len(got.stdout), protocol.Marshal(got.answer))
	}
	_, id := read(other)
	other.close()
	if ending := client.follow(id).finish().answer.Processes[0].Result; *ending.ExitCode != 0 {
		t.Errorf("got %s", protocol.Marshal(ending))
	}
}
