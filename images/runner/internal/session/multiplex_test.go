package session

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sandboxrun.dev/runner/internal/mux"
	"sandboxrun.dev/runner/internal/protocol"
)

func TestAStreamWithoutCreditHoldsUpNoOther(t *testing.T) {
	client := connectClient(t, openSession(t))
	stalled := client.open(shell("head -c 3000000 /dev/zero"))
	before := stalled.awaitNoCredit()
	client.open(shell("echo hi")).expectOutput("hi\n")
	client.openUnwrapped(shell("echo unwrapped")).expectOutput("unwrapped\n")
	if after := stalled.seen(); after.cost != before.cost || after.answer != nil {
		t.Errorf("the stream went on from %d to %d without credit", before.cost, after.cost)
	}
	stalled.expectOutput(strings.Repeat("\x00", 3000000))
}

func TestAnUnwrappedOperationNeedsNoOutputCredit(t *testing.T) {
	cat := connectClient(t, openSession(t)).openUnwrapped(withInput(shell("cat")))
	chunk := bytes.Repeat([]byte("x"), protocol.ChunkSize)
	cat.feed(append(slices.Repeat([]protocol.Frame{{Kind: protocol.KindInput, Payload: chunk}}, 24), protocol.Frame{Kind: protocol.KindInputEnd})...)
	cat.expectOutput(strings.Repeat(string(chunk), 24))
}

func TestAbortEndsAStreamThatWaitsForCredit(t *testing.T) {
	client := connectClient(t, openSession(t))
	flood := client.open(shell("echo $$; exec yes"))
	pid := flood.awaitNoCredit().stdout[:20]
	flood.send(protocol.KindAbort, nil)
	if answer := flood.awaitDone().answer; answer.Result == nil || answer.Result.Outcome != protocol.Cancelled || isAlive(t, pid) {
		t.Errorf("got %s", protocol.Marshal(answer))
	}
	// The stream is unknown by now.
	flood.send(protocol.KindInput, []byte("late"))
	client.open(shell("echo hi")).expectOutput("hi\n")
}

func TestDisconnectingEndsEveryStream(t *testing.T) {
	client := connectClient(t, openSession(t))
	var pids [][]byte
	for _, script := range []string{"echo $$; exec sleep 100", "setsid sleep 100 & echo $!; wait", "echo $$; exec yes"} {
		pids = append(pids, client.open(shell(script)).awaitOutput().stdout)
	}
	client.close()
	for _, pid := range pids {
		eventually(t, "the process ends", func() bool { return !isAlive(t, pid) })
	}
}

func TestAClientThatBreaksTheRulesLosesOnlyThatStream(t *testing.T) {
	client := connectClient(t, openSession(t))
	other := client.open(withInput(shell("cat")))
	for name, offend := range map[string]func(*call){
		"input without credit": func(c *call) {
			for range mux.InitialInputWindow/mux.LeastFrameCost + 1 {
				c.send(protocol.KindInput, []byte("x"))
			}
		},
		"an ID that is in use": func(c *call) { c.send(protocol.KindRequest, protocol.Marshal(shell("true"))) },
	} {
		offender := client.open(shell("sleep 100"))
		offend(offender)
		if answer := offender.awaitDone().answer; answer.Errno != int(syscall.EPROTO) {
			t.Errorf("%s: got %s", name, protocol.Marshal(answer))
		}
	}
	other.feed(protocol.Frame{Kind: protocol.KindInput, Payload: []byte("alive")}, protocol.Frame{Kind: protocol.KindInputEnd})
	other.expectOutput("alive")
}

func TestInputThatNobodyReadsBlocksNoOtherStream(t *testing.T) {
	client := connectClient(t, openSession(t))
	deaf := client.open(shell("sleep 100"))
	deaf.feed(slices.Repeat([]protocol.Frame{{Kind: protocol.KindInput, Payload: []byte("x")}}, mux.InitialInputWindow/mux.LeastFrameCost)...)
	deaf.feed(slices.Repeat([]protocol.Frame{{Kind: protocol.KindInputEnd}}, 5000)...)
	client.open(shell("echo hi")).expectOutput("hi\n")
	if answer := deaf.seen().answer; answer != nil {
		t.Errorf("input within the credit ended the stream: %s", protocol.Marshal(answer))
	}
}

func TestARunThatIsNotReadIsDroppedAtItsDeadline(t *testing.T) {
	// Side by side, as each takes the timeout and the grace.
	flood := withTimeout(python("while True: print('x' * 9999)"), 1)
	withoutCredit := connectClient(t, openSession(t))
	dropped := withoutCredit.open(flood)
	dropped.awaitNoCredit()

	deafSessions := []*Session{openSession(t), openSession(t)}
	var deafCalls []*call
	for index, s := range deafSessions {
		deaf := connectClient(t, s)
		deafCalls = append(deafCalls, []func(protocol.Request) *call{deaf.open, deaf.openUnwrapped}[index](flood))
		deafCalls[index].awaitOutput()
		deaf.reading.Lock()
	}

	if answer := dropped.awaitDone().answer; answer.Errno != int(syscall.ETIMEDOUT) || answer.Result != nil {
		t.Errorf("got %s", protocol.Marshal(answer))
	}
	withoutCredit.open(python("print(1)")).expectOutput("1\n")
	for index, s := range deafSessions {
		connectClient(t, s).open(python("print(2)")).expectOutput("2\n")
		deafCalls[index].client.reading.Unlock()
	}
	if answer := deafCalls[0].awaitDone().answer; answer.Errno != int(syscall.ETIMEDOUT) {
		t.Errorf("got %s", protocol.Marshal(answer))
	}
	eventually(t, "the unwrapped operation's exec is closed", func() bool {
		_, err := deafCalls[1].client.to.Write(protocol.AppendFrame(nil, protocol.KindAbort, nil))
		return err != nil
	})
}

func TestACrowdOfRunsIsServedInOrder(t *testing.T) {
	client := connectClient(t, openSession(t))
	calls := []*call{client.open(python("count = 0; print(count)"))}
	for range 250 {
		calls = append(calls, client.open(python("count += 1; print(count)")))
	}
	for index, each := range calls {
		each.expectOutput(fmt.Sprintln(index))
	}
}

func TestPortsCarryBytesBothWays(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(connection, connection)
				connection.Close()
			}()
		}
	}()
	client := connectClient(t, openSession(t))
	request := protocol.Request{Operation: "connect", Port: uint16(listener.Addr().(*net.TCPAddr).Port)}
	var ports []*call
	for range 100 {
		ports = append(ports, client.open(request))
	}
	client.open(shell("echo hi")).expectOutput("hi\n")
	idle := ports[0]
	for index, port := range ports[1:] {
		sent := bytes.Repeat([]byte{byte(index)}, 1+index*index*50)
		port.feed(protocol.Frame{Kind: protocol.KindInput, Payload: sent}, protocol.Frame{Kind: protocol.KindInputEnd})
		if got := port.finish(); !got.ready || !bytes.Equal(got.stdout, sent) || got.answer.Error != "" {
			t.Fatalf("got %d of %d bytes, and %s", len(got.stdout), len(sent), protocol.Marshal(got.answer))
		}
	}
	idle.send(protocol.KindAbort, nil)
	idle.awaitDone()
}
