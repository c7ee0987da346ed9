package main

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
	protocolVersion = 1
	headerSize      = 6
	// The stream ID and inner kind that begin the payload of a STREAM frame.
	streamPrefixSize = 5
	maxPayload       = 16 << 20
	chunkSize        = 256 << 10
)

type frameKind byte

const (
	// To the operator.
	kindState  frameKind = 1
	kindStdout frameKind = 2
	kindStderr frameKind = 3
	kindResult frameKind = 4
	// From the operator.
	kindStart   frameKind = 64
	kindCancel  frameKind = 65
	kindExit    frameKind = 66
	kindPrepare frameKind = 67
	kindOpen    frameKind = 68
	// To an attached client.
	kindHello  frameKind = 16
	kindOut    frameKind = 17
	kindErr    frameKind = 18
	kindDone   frameKind = 19
	kindCredit frameKind = 20
	kindReady  frameKind = 21
	// From an attached client.
	kindRequest  frameKind = 80
	kindInput    frameKind = 81
	kindInputEnd frameKind = 82
	kindAbort    frameKind = 83
	kindResize   frameKind = 84
	// Either way.
	kindEntry  frameKind = 85
	kindStream frameKind = 86
)

type frame struct {
	kind    frameKind
	payload []byte
}

// streamAddress says which stream of an attachment a frame belongs to. The zero value stands for unwrapped frames.
type streamAddress struct {
	multiplexed bool
	id          uint32
}

func (address streamAddress) headerSize() int {
	if address.multiplexed {
		return headerSize + streamPrefixSize
	}
	return headerSize
}

// appendHeader appends all that precedes a payload of the given length.
func (address streamAddress) appendHeader(buffer []byte, kind frameKind, length int) []byte {
	if !address.multiplexed {
		return binary.BigEndian.AppendUint32(append(buffer, protocolVersion, byte(kind)), uint32(length))
	}
	buffer = streamAddress{}.appendHeader(buffer, kindStream, streamPrefixSize+length)
	return append(binary.BigEndian.AppendUint32(buffer, address.id), byte(kind))
}

func appendFrame(buffer []byte, kind frameKind, payload []byte) []byte {
	return append(streamAddress{}.appendHeader(buffer, kind, len(payload)), payload...)
}

func marshal(message any) []byte {
	payload, err := json.Marshal(message)
	if err != nil {
		panic(err) // Our messages hold only strings, numbers and bytes.
	}
	return payload
}

func appendMessage(buffer []byte, kind frameKind, message any) []byte {
	return appendFrame(buffer, kind, marshal(message))
}

// outputFrame puts the bytes' offset in their stream before them, so that gaps and replays show.
func outputFrame(kind frameKind, piece chunk) frame {
	return frame{kind, append(binary.BigEndian.AppendUint64(nil, uint64(piece.offset)), piece.data...)}
}

// Under gVisor, fresh memory for each chunk of an upload costs as much as writing the chunk.
var spareBuffers = make(chan []byte, 16)

func payloadBuffer(length int) []byte {
	if length >= chunkSize {
		select {
		case buffer := <-spareBuffers:
			return buffer
		default:
		}
	}
	return make([]byte, 0, min(length, chunkSize))
}

// recycle is for the last user of the payload.
func (f frame) recycle() {
	if cap(f.payload) == chunkSize {
		select {
		case spareBuffers <- f.payload[:0]:
		default:
		}
	}
}

func readFrame(reader io.Reader) (frame, error) {
	kind, length, err := readHeader(reader)
	if err != nil {
		return frame{}, err
	}
	return readPayload(reader, kind, length)
}

// readStreamFrame reads an attached client's frame, and unwraps it if it is a STREAM frame.
func readStreamFrame(reader io.Reader) (streamAddress, frame, error) {
	var address streamAddress
	kind, length, err := readHeader(reader)
	if err != nil {
		return address, frame{}, err
	}
	if kind == kindStream {
		var prefix [streamPrefixSize]byte
		if length < streamPrefixSize {
			return address, frame{}, errors.New("a STREAM frame lacks its ID or kind")
		}
		if _, err := io.ReadFull(reader, prefix[:]); err != nil {
			return address, frame{}, err
		}
		address, kind, length = streamAddress{true, binary.BigEndian.Uint32(prefix[:])}, frameKind(prefix[4]), length-streamPrefixSize
	}
	received, err := readPayload(reader, kind, length)
	return address, received, err
}

func readHeader(reader io.Reader) (kind frameKind, length int, err error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(reader, header[:]); err != nil {
		return 0, 0, err
	}
	if header[0] != protocolVersion {
		return 0, 0, fmt.Errorf("frame version %d is unknown", header[0])
	}
	return frameKind(header[1]), int(binary.BigEndian.Uint32(header[2:])), nil
}

// readPayload allocates little more than the bytes that arrive, whatever length the header claims.
func readPayload(reader io.Reader, kind frameKind, length int) (frame, error) {
	if length > maxPayload {
		return frame{}, fmt.Errorf("frame of %d bytes is over the limit of %d", length, maxPayload)
	}
	payload := payloadBuffer(length)
	for len(payload) < length {
		start := len(payload)
		end := min(length, max(2*start, chunkSize))
		payload = slices.Grow(payload, end-start)[:end]
		if _, err := io.ReadFull(reader, payload[start:]); err == io.EOF {
			return frame{}, io.ErrUnexpectedEOF
		} else if err != nil {
			return frame{}, err
		}
	}
	return frame{kind, payload}, nil
}
