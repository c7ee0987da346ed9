package protocol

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
		var sent []Frame
		var wire []byte
		for range random.IntN(6) {
			next := Frame{Kind(random.Uint32()), randomBytes(random, 300)}
			sent, wire = append(sent, next), AppendFrame(wire, next.Kind, next.Payload)
		}
		reader := iotest.OneByteReader(bytes.NewReader(wire))
		for _, want := range sent {
			got, err := ReadFrame(reader)
			if err != nil || got.Kind != want.Kind || !bytes.Equal(got.Payload, want.Payload) {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
		}
		if _, err := ReadFrame(reader); err != io.EOF {
			t.Fatalf("after the last frame: %v", err)
		}
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	wire := AppendFrame(nil, KindStart, []byte("payload"))
	for length := 1; length < len(wire); length++ {
		if _, err := ReadFrame(bytes.NewReader(wire[:length])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%d bytes: %v", length, err)
		}
	}
}

func TestBadHeadersAreRefusedBeforeThePayload(t *testing.T) {
	for header, want := range map[string]string{"\x01\x40\xff\xff\xff\xff": "over the limit", "\x02\x40\x00\x00\x00\x01": "version"} {
		if _, err := ReadFrame(strings.NewReader(header)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", header, err)
		}
	}
}
