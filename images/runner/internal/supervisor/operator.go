package supervisor

import (
	"bufio"
	"net"
	"time"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/protocol"
)

const (
	// The runner pauses between output frames, so that a chatty run costs the operator little.
	outputPause    = 10 * time.Millisecond
	cutOutputPause = 250 * time.Millisecond
	// This is half of the rate at which the operator reads, so that no backlog delays the result.
	bytesPerSecond = 512 << 10
)

// cursor records what one connection has been sent. A new connection is sent everything.
type cursor struct {
	state          protocol.State
	run            *runRecord
	stdout, stderr int64
	cases          int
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
	var position cursor
	for {
		frames, pause, changed := box.pendingFrames(&position)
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
			case <-position.run.finished:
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
func (box *sandbox) pendingFrames(position *cursor) (frames []protocol.Frame, pause time.Duration, changed <-chan struct{}) {
	box.mutex.Lock()
	defer box.mutex.Unlock()
	if position.run != box.latest {
		*position = cursor{run: box.latest}
	}
	if position.state != box.state {
		frames = append(frames, protocol.Frame{Kind: protocol.KindState, Payload: protocol.Marshal(box.state)})
		position.state = box.state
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
	appendStream(protocol.KindStdout, &position.run.stdout, &position.stdout)
	appendStream(protocol.KindStderr, &position.run.stderr, &position.stderr)
	for _, report := range position.run.caseReports[position.cases:] {
		frames, pause = append(frames, protocol.Frame{Kind: protocol.KindCase, Payload: report}), max(pause, outputPause)
	}
	position.cases = len(position.run.caseReports)
	if position.run.result != nil && !position.result {
		frames = append(frames, protocol.Frame{Kind: protocol.KindResult, Payload: protocol.Marshal(position.run.result)})
		position.result = true
	}
	return frames, pause, box.changed
}
