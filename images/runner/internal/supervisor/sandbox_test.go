package supervisor

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"sandboxrun.dev/runner/internal/protocol"
)

func validRequest(runUID string) protocol.StartRequest {
	return protocol.StartRequest{Instance: "instance", RunUID: runUID, Command: []string{"true"}}
}

func TestOnlyOneRequestIsEverAdmitted(t *testing.T) {
	box := newSandbox(settings{}, "instance", "boot")
	stranger := validRequest("first")
	stranger.Instance = "an earlier one"
	steps := []struct {
		name             string
		hardened         bool
		request          protocol.StartRequest
		admitted, broken bool
	}{
		{"before the filter", false, validRequest("first"), false, true},
		{"for another instance", true, stranger, false, true},
		{"the first", true, validRequest("first"), true, false},
		{"the same again", true, validRequest("first"), false, false},
		{"another run", true, validRequest("second"), false, true},
	}
	for _, step := range steps {
		box.state.Filtered = step.hardened
		if admitted, err := box.admit(step.request); (admitted != nil) != step.admitted || (err != nil) != step.broken {
			t.Errorf("%s: admitted %v, error %v", step.name, admitted, err)
		}
	}
}

func TestASessionAdmitsEachRunOnceAndOnlyAnUnusedSandboxBecomesOne(t *testing.T) {
	open := protocol.Frame{Kind: protocol.KindOpen, Payload: []byte(`{"instance": "instance", "sessionUID": "session"}`)}
	used, unused := newSandbox(settings{}, "instance", "boot"), newSandbox(settings{}, "instance", "boot")
	if _ = unused.handle(open); unused.session != nil {
		t.Error("opened before the filter")
	}
	used.state.Filtered, unused.state.Filtered = true, true
	_, _ = used.admit(validRequest("first"))
	if _ = used.handle(open); used.session != nil {
		t.Error("opened after a run")
	}
	unused.machine.Serve(unused.host)
	_ = unused.handle(open)
	for index, uid := range []string{"first", "second", "first", "second"} {
		if admitted, err := unused.admit(validRequest(uid)); (admitted != nil) != (index < 2) || err != nil {
			t.Errorf("request %d: admitted %v, error %v", index, admitted, err)
		}
	}
}

func TestCaptureKeepsTheHeadAndTheTail(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		kept := capture{limit: random.IntN(40)}
		var all []byte
		for range random.IntN(8) {
			data := make([]byte, random.IntN(21))
			for index := range data {
				data[index] = byte(len(all) + index)
			}
			all = append(all, data...)
			kept.write(data)
		}
		want := all
		if half := kept.limit / 2; len(all) > kept.limit {
			want = append(bytes.Clone(all[:half]), all[len(all)-(kept.limit-half):]...)
		}
		var got []byte
		for _, piece := range kept.since(0) {
			got = append(got, piece.data...)
		}
		if !bytes.Equal(got, want) || kept.total != int64(len(all)) {
			t.Fatalf("limit %d of %q: kept %q", kept.limit, all, got)
		}
		from := int64(random.IntN(len(all) + 1))
		for _, piece := range kept.since(from) {
			if piece.offset < from || !bytes.HasPrefix(all[piece.offset:], piece.data) {
				t.Fatalf("since %d of %q: %v", from, all, piece)
			}
		}
	}
}

func TestTheLogCountsWhatEachLineCostsOnDisk(t *testing.T) {
	var written strings.Builder
	log := containerLog{room: 3*(2+lineOverhead) + 1}
	for range 3 {
		log.write(&written, []byte("y\ny\n"))
	}
	if want := "y\ny\ny\n" + logFullNotice; written.String() != want {
		t.Errorf("got %q", written.String())
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(protocol.AppendMessage(nil, protocol.KindStart, validRequest("run")))
	f.Add(protocol.AppendFrame(protocol.AppendFrame(nil, protocol.KindCancel, nil), protocol.KindStart, []byte(`{"limits":{"stdoutBytes":-1}}`)))
	f.Fuzz(func(t *testing.T, wire []byte) {
		// Not hardened, so whatever the frames say, nothing may be admitted.
		box := newSandbox(settings{}, "instance", "boot")
		var echoed []byte
		for reader := bytes.NewReader(wire); ; {
			received, err := protocol.ReadFrame(reader)
			if err != nil {
				break
			}
			echoed = protocol.AppendFrame(echoed, received.Kind, received.Payload)
			if received.Kind != protocol.KindExit {
				_ = box.handle(received)
			}
		}
		if !bytes.HasPrefix(wire, echoed) || box.state.RunUID != "" || box.state.Warmup != "" || box.session != nil {
			t.Fatalf("read %q, and admitted %q", echoed, box.state.RunUID)
		}
	})
}
