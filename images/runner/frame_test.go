package main

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
)

func randomBytes(random *rand.Rand, most int) []byte {
	data := make([]byte, random.IntN(most+1))
	for index := range data {
		data[index] = byte(random.Uint32())
	}
	return data
}

func TestFramesSurviveAnyChunking(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var sent []frame
		var wire []byte
		for range random.IntN(6) {
			next := frame{frameKind(random.Uint32()), randomBytes(random, 300)}
			sent, wire = append(sent, next), appendFrame(wire, next.kind, next.payload)
		}
		reader := iotest.OneByteReader(bytes.NewReader(wire))
		for _, want := range sent {
			got, err := readFrame(reader)
			if err != nil || got.kind != want.kind || !bytes.Equal(got.payload, want.payload) {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
		}
		if _, err := readFrame(reader); err != io.EOF {
			t.Fatalf("after the last frame: %v", err)
		}
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	wire := appendFrame(nil, kindStart, []byte("payload"))
	for length := 1; length < len(wire); length++ {
		if _, err := readFrame(bytes.NewReader(wire[:length])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%d bytes: %v", length, err)
		}
	}
}

func TestBadHeadersAreRefusedBeforeThePayload(t *testing.T) {
	for header, want := range map[string]string{"\x01\x40\xff\xff\xff\xff": "over the limit", "\x02\x40\x00\x00\x00\x01": "version"} {
		if _, err := readFrame(strings.NewReader(header)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", header, err)
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(appendMessage(nil, kindStart, validRequest("run")))
	f.Add(appendFrame(appendFrame(nil, kindCancel, nil), kindStart, []byte(`{"limits":{"stdoutBytes":-1}}`)))
	f.Fuzz(func(t *testing.T, wire []byte) {
		// Not hardened, so whatever the frames say, nothing may be admitted.
		box := newSandbox(settings{}, "instance", "boot")
		var echoed []byte
		for reader := bytes.NewReader(wire); ; {
			received, err := readFrame(reader)
			if err != nil {
				break
			}
			echoed = appendFrame(echoed, received.kind, received.payload)
			if received.kind != kindExit {
				_ = box.handle(received)
			}
		}
		if !bytes.HasPrefix(wire, echoed) || box.state.RunUID != "" || box.state.Warmup != "" || box.session != nil {
			t.Fatalf("read %q, and admitted %q", echoed, box.state.RunUID)
		}
	})
}
