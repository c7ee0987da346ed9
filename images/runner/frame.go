package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

// A frame is a version byte, a kind byte, a big-endian uint32 length, and that many bytes.
const (
	protocolVersion = 1
	headerSize      = 6
	maxPayload      = 16 << 20
	chunkSize       = 256 << 10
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
	kindEntry frameKind = 85
)

type frame struct {
	kind    frameKind
	payload []byte
}

func appendFrame(buffer []byte, kind frameKind, payload []byte) []byte {
	buffer = append(buffer, protocolVersion, byte(kind))
	buffer = binary.BigEndian.AppendUint32(buffer, uint32(len(payload)))
	return append(buffer, payload...)
}

func appendMessage(buffer []byte, kind frameKind, message any) []byte {
	payload, err := json.Marshal(message)
	if err != nil {
		panic(err) // Our messages hold only strings, numbers and bytes.
	}
	return appendFrame(buffer, kind, payload)
}

// appendOutput frames bytes with their offset in the stream, so that gaps and replays show.
func appendOutput(buffer []byte, kind frameKind, piece chunk) []byte {
	payload := binary.BigEndian.AppendUint64(nil, uint64(piece.offset))
	return appendFrame(buffer, kind, append(payload, piece.data...))
}

// Under gVisor, fresh memory for each chunk of an upload costs as much as writing the chunk.
var spareBuffers = make(chan []byte, 16)

func spareBuffer(size int64) []byte {
	if size > chunkSize {
		select {
		case buffer := <-spareBuffers:
			return buffer
		default:
		}
	}
	return make([]byte, 0, size)
}

// recycle is for the last user of the payload.
func (f frame) recycle() {
	if cap(f.payload) == chunkSize+bytes.MinRead {
		select {
		case spareBuffers <- f.payload[:0]:
		default:
		}
	}
}

// readFrame allocates little more than the bytes that arrive, whatever length the header claims.
func readFrame(reader io.Reader) (frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(reader, header[:]); err != nil {
		return frame{}, err
	}
	if header[0] != protocolVersion {
		return frame{}, fmt.Errorf("frame version %d is unknown", header[0])
	}
	length := int64(binary.BigEndian.Uint32(header[2:]))
	if length > maxPayload {
		return frame{}, fmt.Errorf("frame of %d bytes is over the limit of %d", length, maxPayload)
	}
	payload := bytes.NewBuffer(spareBuffer(min(length, chunkSize) + bytes.MinRead))
	if _, err := payload.ReadFrom(io.LimitReader(reader, length)); err != nil {
		return frame{}, err
	}
	if int64(payload.Len()) < length {
		return frame{}, io.ErrUnexpectedEOF
	}
	return frame{frameKind(header[1]), payload.Bytes()}, nil
}
