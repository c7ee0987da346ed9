package supervisor

import (
	"bufio"
	"net"
	"time"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/protocol"
)

const (
	// Pauses between output frames, so that a chatty run costs the operator little.
	outputPause    = 10 * time.Millisecond
	cutOutputPause = 250 * time.Millisecond
	// Half of what the operator is willing to read, so that no backlog stands before the result.
	bytesPerSecond = 512 << 10
)

// cursor is what one connection has been told. A new connection is told everything.
type cursor struct {
	state          protocol.State
	run            *runRecord
	stdout, stderr int64
	result         bool
}

func serveOperator(box *sandbox, connection *net.UnixConn) {
	chans.Notify(box.connected)
	closed := make(chan struct{})
	defer close(closed)
	go box.SendUpdates(closed, func(frames []protocol.Frame) error {
		var wire []byte
		for _, next := range frames {
			wire = protocol.AppendFrame(wire, next.Kind, next.Payload)
		}
		_, err := connection.Write(wire)
		return err
	})
	reader := bufio.NewReader(connection)
	for {
		received, err := protocol.ReadFrame(reader)
		if err != nil || box.handle(received) != nil {
			return
		}
	}
}

func (box *sandbox) SetAttached(attached bool) {
	box.update(func(s *protocol.State) { s.Attached = attached })
}

func (box *sandbox) SendUpdates(closed <-chan struct{}, write func(frames []protocol.Frame) error) {
	var told cursor
	for {
		frames, pause, changed := box.pendingFrames(&told)
		if len(frames) > 0 && write(frames) != nil {
			return
		}
		if pause > 0 {
			size := 0
			for _, sent := range frames {
				size += len(sent.Payload)
			}
			select {
			case <-time.After(max(pause, time.Duration(size)*time.Second/bytesPerSecond)):
			case <-told.run.finished:
			}
		}
		select {
		case <-changed:
		case <-closed:
			return
		}
	}
}

// pendingFrames returns the frames that a connection lacks, and moves its cursor past them.
func (box *sandbox) pendingFrames(told *cursor) (frames []protocol.Frame, pause time.Duration, changed <-chan struct{}) {
	box.mutex.Lock()
	defer box.mutex.Unlock()
	if told.run != box.latest {
		*told = cursor{run: box.latest}
	}
	if told.state != box.state {
		frames, told.state = append(frames, protocol.Frame{Kind: protocol.KindState, Payload: protocol.Marshal(box.state)}), box.state
	}
	appendStream := func(kind protocol.Kind, stream *capture, offset *int64) {
		for _, piece := range stream.since(*offset) {
			frames, pause = append(frames, outputFrame(kind, piece)), max(pause, outputPause)
			if stream.total > int64(stream.limit) {
				pause = cutOutputPause
			}
		}
		*offset = stream.total
	}
	appendStream(protocol.KindStdout, &told.run.stdout, &told.stdout)
	appendStream(protocol.KindStderr, &told.run.stderr, &told.stderr)
	if told.run.result != nil && !told.result {
		frames, told.result = append(frames, protocol.Frame{Kind: protocol.KindResult, Payload: protocol.Marshal(told.run.result)}), true
	}
	return frames, pause, box.changed
}
