package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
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
	chunk := bytes.Repeat([]byte("x"), chunkSize)
	cat.feed(append(slices.Repeat([]frame{{kindInput, chunk}}, 24), frame{kind: kindInputEnd})...)
	cat.expectOutput(strings.Repeat(string(chunk), 24))
}

func TestAbortEndsAStreamThatWaitsForCredit(t *testing.T) {
	client := connectClient(t, openSession(t))
	flood := client.open(shell("echo $$; exec yes"))
	pid := flood.awaitNoCredit().stdout[:20]
	flood.send(kindAbort, nil)
	if answer := flood.awaitDone().answer; answer.Result == nil || answer.Result.Outcome != cancelled || isAlive(t, pid) {
		t.Errorf("got %s", marshal(answer))
	}
	// The stream is unknown by now.
	flood.send(kindInput, []byte("late"))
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
			for range initialInputWindow/leastFrameCost + 1 {
				c.send(kindInput, []byte("x"))
			}
		},
		"an ID that is in use": func(c *call) { c.send(kindRequest, marshal(shell("true"))) },
	} {
		offender := client.open(shell("sleep 100"))
		offend(offender)
		if answer := offender.awaitDone().answer; answer.Errno != int(syscall.EPROTO) {
			t.Errorf("%s: got %s", name, marshal(answer))
		}
	}
	other.feed(frame{kindInput, []byte("alive")}, frame{kind: kindInputEnd})
	other.expectOutput("alive")
}

func TestInputThatNobodyReadsBlocksNoOtherStream(t *testing.T) {
	client := connectClient(t, openSession(t))
	deaf := client.open(shell("sleep 100"))
	deaf.feed(slices.Repeat([]frame{{kindInput, []byte("x")}}, initialInputWindow/leastFrameCost)...)
	deaf.feed(slices.Repeat([]frame{{kind: kindInputEnd}}, 5000)...)
	client.open(shell("echo hi")).expectOutput("hi\n")
	if answer := deaf.seen().answer; answer != nil {
		t.Errorf("input within the credit ended the stream: %s", marshal(answer))
	}
}

func TestARunThatIsNotReadIsDroppedAtItsDeadline(t *testing.T) {
	// Side by side, as each takes the timeout and the grace.
	flood := withTimeout(python("while True: print('x' * 9999)"), 1)
	withoutCredit := connectClient(t, openSession(t))
	dropped := withoutCredit.open(flood)
	dropped.awaitNoCredit()

	deafSessions := []*session{openSession(t), openSession(t)}
	var deafCalls []*call
	for index, s := range deafSessions {
		deaf := connectClient(t, s)
		deafCalls = append(deafCalls, []func(attachRequest) *call{deaf.open, deaf.openUnwrapped}[index](flood))
		deafCalls[index].awaitOutput()
		deaf.reading.Lock()
	}

	if answer := dropped.awaitDone().answer; answer.Errno != int(syscall.ETIMEDOUT) || answer.Result != nil {
		t.Errorf("got %s", marshal(answer))
	}
	withoutCredit.open(python("print(1)")).expectOutput("1\n")
	for index, s := range deafSessions {
		connectClient(t, s).open(python("print(2)")).expectOutput("2\n")
		deafCalls[index].client.reading.Unlock()
	}
	if answer := deafCalls[0].awaitDone().answer; answer.Errno != int(syscall.ETIMEDOUT) {
		t.Errorf("got %s", marshal(answer))
	}
	eventually(t, "the unwrapped operation's exec is closed", func() bool {
		_, err := deafCalls[1].client.to.Write(appendFrame(nil, kindAbort, nil))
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
	request := attachRequest{Operation: "connect", Port: uint16(listener.Addr().(*net.TCPAddr).Port)}
	var ports []*call
	for range 100 {
		ports = append(ports, client.open(request))
	}
	client.open(shell("echo hi")).expectOutput("hi\n")
	idle := ports[0]
	for index, port := range ports[1:] {
		sent := bytes.Repeat([]byte{byte(index)}, 1+index*index*50)
		port.feed(frame{kindInput, sent}, frame{kind: kindInputEnd})
		if got := port.finish(); !got.ready || !bytes.Equal(got.stdout, sent) || got.answer.Error != "" {
			t.Fatalf("got %d of %d bytes, and %s", len(got.stdout), len(sent), marshal(got.answer))
		}
	}
	idle.send(kindAbort, nil)
	idle.awaitDone()
}

func TestBusyStreamsGrowTheirWindowsWithinTheSessionsBudget(t *testing.T) {
	var budget windowBudget
	use := func(payloadBytes int) *inbox {
		in, payload := newInbox(initialInputWindow, &budget), make([]byte, payloadBytes)
		credit := initialInputWindow
		for range 100 {
			if credit <= 0 || in.put(frame{kindInput, payload}) != nil {
				t.Fatalf("a client that keeps the rules is stuck at a credit of %d", credit)
			}
			_, grant, _ := in.take()
			credit += grant - frameCost(payloadBytes)
		}
		return in
	}
	inboxes := []*inbox{use(1), use(chunkSize)}
	if keys, upload := inboxes[0].window, inboxes[1].window; keys > initialInputWindow+300 || upload != maxInputWindow {
		t.Errorf("keystrokes got a window of %d, and an upload %d", keys, upload)
	}
	for range 500 {
		inboxes = append(inboxes, use(chunkSize))
	}
	grown := 0
	for _, in := range inboxes {
		grown += in.window - initialInputWindow
		in.close()
	}
	if grown > sessionInputBudget || use(chunkSize).window != maxInputWindow {
		t.Errorf("the windows grew by %d, or the budget did not come back", grown)
	}
}

type writeRecorder chan string

func (writes writeRecorder) Write(data []byte) (int, error) {
	writes <- string(data)
	return len(data), nil
}

func TestSmallOutputLeavesTogetherWithWhatFollows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, writes := newOutbox(), make(writeRecorder, 9)
		defer out.close()
		go out.writeTo(writes)
		add := func(text string, mayDelay bool) {
			_ = out.add(nil, mayDelay, func(buffer []byte) []byte { return append(buffer, text...) })
			synctest.Wait()
		}
		add("a", true)
		add("b", true)
		add("c", false)
		add("d", true)
		began := time.Now()
		if first, second := <-writes, <-writes; first != "abc" || second != "d" || time.Since(began) != outputDelay {
			t.Errorf("wrote %q, and %q after %s", first, second, time.Since(began))
		}
	})
}
