package mux

import (
	"testing"
	"testing/synctest"
	"time"

	"sandboxrun.dev/runner/internal/protocol"
)

func TestBusyStreamsGrowTheirWindowsWithinTheSessionsBudget(t *testing.T) {
	var budget WindowBudget
	use := func(payloadBytes int) *inbox {
		in, payload := newInbox(InitialInputWindow, &budget), make([]byte, payloadBytes)
		credit := InitialInputWindow
		for range 100 {
			if credit <= 0 || in.put(protocol.Frame{Kind: protocol.KindInput, Payload: payload}) != nil {
				t.Fatalf("a client that keeps the rules is stuck at a credit of %d", credit)
			}
			_, grant, _ := in.take()
			credit += grant - frameCost(payloadBytes)
		}
		return in
	}
	inboxes := []*inbox{use(1), use(protocol.ChunkSize)}
	if keys, upload := inboxes[0].window, inboxes[1].window; keys > InitialInputWindow+300 || upload != MaxInputWindow {
		t.Errorf("keystrokes got a window of %d, and an upload %d", keys, upload)
	}
	for range 500 {
		inboxes = append(inboxes, use(protocol.ChunkSize))
	}
	grown := 0
	for _, in := range inboxes {
		grown += in.window - InitialInputWindow
		in.close()
	}
	if grown > sessionInputBudget || use(protocol.ChunkSize).window != MaxInputWindow {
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
