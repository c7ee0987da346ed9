// Package protocol has the frames and messages that the runner exchanges with the operator and with clients. See
// docs/protocol.md.
package protocol

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A frame is a version byte, a kind byte, a big-endian uint32 length, and that many bytes.
const (
	version    = 1
	headerSize = 6
	// The stream ID and inner kind that begin the payload of a STREAM frame.
	streamPrefixSize = 5
	maxPayload       = 16 << 20
	ChunkSize        = 256 << 10
)

type Kind byte

const (
	// To the operator.
	KindState  Kind = 1
	KindStdout Kind = 2
	KindStderr Kind = 3
	KindResult Kind = 4
	KindCase   Kind = 5
	// From the operator.
	KindStart   Kind = 64
	KindCancel  Kind = 65
	KindExit    Kind = 66
	KindPrepare Kind = 67
	KindOpen    Kind = 68
	KindSave    Kind = 69
	// To an attached client.
	KindHello  Kind = 16
	KindOut    Kind = 17
	KindErr    Kind = 18
	KindDone   Kind = 19
	KindCredit Kind = 20
	KindReady  Kind = 21
	// From an attached client.
	KindRequest  Kind = 80
	KindInput    Kind = 81
	KindInputEnd Kind = 82
	KindAbort    Kind = 83
	KindResize   Kind = 84
	// Either way.
	KindEntry  Kind = 85
	KindStream Kind = 86
)

type Frame struct {
	Kind    Kind
	Payload []byte
}

// StreamAddress says which stream of an attachment a frame belongs to. The zero value stands for unwrapped frames.
type StreamAddress struct {
	Multiplexed bool
	ID          uint32
}

func (address StreamAddress) HeaderSize() int {
	if address.Multiplexed {
		return headerSize + streamPrefixSize
	}
	return headerSize
}

// AppendHeader appends all that precedes a payload of the given length.
func (address StreamAddress) AppendHeader(buffer []byte, kind Kind, length int) []byte {
	if !address.Multiplexed {
		return binary.BigEndian.AppendUint32(append(buffer, version, byte(kind)), uint32(length))
	}
	buffer = StreamAddress{}.AppendHeader(buffer, KindStream, streamPrefixSize+length)
	return append(binary.BigEndian.AppendUint32(buffer, address.ID), byte(kind))
}

func AppendFrame(buffer []byte, kind Kind, payload []byte) []byte {
	return append(StreamAddress{}.AppendHeader(buffer, kind, len(payload)), payload...)
}

func Marshal(message any) []byte {
	payload, err := json.Marshal(message)
	if err != nil {
		panic(err) // Our messages hold only strings, numbers and bytes.
	}
	return payload
}

func AppendMessage(buffer []byte, kind Kind, message any) []byte {
	return AppendFrame(buffer, kind, Marshal(message))
}

// Under gVisor, fresh memory for each chunk of an upload costs as much as writing the chunk.
var spareBuffers = make(chan []byte, 16)

func payloadBuffer(length int) []byte {
	if length >= ChunkSize {
		select {
		case buffer := <-spareBuffers:
			return buffer
		default:
		}
	}
	return make([]byte, 0, min(length, ChunkSize))
}

// Recycle offers the payload's memory for reuse. Only the payload's last user may call it.
func (f Frame) Recycle() {
	if cap(f.Payload) == ChunkSize {
		select {
		case spareBuffers <- f.Payload[:0]:
		default:
		}
	}
}

func ReadFrame(reader io.Reader) (Frame, error) {
	kind, length, err := readHeader(reader)
	if err != nil {
		return Frame{}, err
	}
	return readPayload(reader, kind, length)
}

// ReadStreamFrame reads an attached client's frame, and unwraps it if it is a STREAM frame.
func ReadStreamFrame(reader io.Reader) (StreamAddress, Frame, error) {
	var address StreamAddress
	kind, length, err := readHeader(reader)
	if err != nil {
		return address, Frame{}, err
	}
	if kind == KindStream {
		var prefix [streamPrefixSize]byte
		if length < streamPrefixSize {
			return address, Frame{}, errors.New("a STREAM frame lacks its ID or kind")
		}
		if _, err := io.ReadFull(reader, prefix[:]); err != nil {
			return address, Frame{}, err
		}
		address, kind, length = StreamAddress{true, binary.BigEndian.Uint32(prefix[:])}, Kind(prefix[4]), length-streamPrefixSize
	}
	received, err := readPayload(reader, kind, length)
	return address, received, err
}

func readHeader(reader io.Reader) (kind Kind, length int, err error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(reader, header[:]); err != nil {
		return 0, 0, err
	}
	if header[0] != version {
		return 0, 0, fmt.Errorf("frame version %d is unknown", header[0])
	}
	return Kind(header[1]), int(binary.BigEndian.Uint32(header[2:])), nil
}

// readPayload allocates little more than the bytes that arrive, whatever length the header claims.
func readPayload(reader io.Reader, kind Kind, length int) (Frame, error) {
	if length > maxPayload {
		return Frame{}, fmt.Errorf("frame of %d bytes is over the limit of %d", length, maxPayload)
	}
	payload := payloadBuffer(length)
	for len(payload) < length {
		start := len(payload)
		end := min(length, max(2*start, ChunkSize))
		payload = slices.Grow(payload, end-start)[:end]
		if _, err := io.ReadFull(reader, payload[start:]); err == io.EOF {
			return Frame{}, io.ErrUnexpectedEOF
		} else if err != nil {
			return Frame{}, err
		}
	}
	return Frame{kind, payload}, nil
}
