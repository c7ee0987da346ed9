package main

import (
	"bufio"
	"net"
	"time"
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
	state          state
	stdout, stderr int64
	result         bool
}

func converse(box *sandbox, connection net.Conn) {
	defer connection.Close()
	notify(box.connected)
	closed := make(chan struct{})
	defer close(closed)
	go report(box, connection, closed)
	reader := bufio.NewReader(connection)
	for {
		received, err := readFrame(reader)
		if err != nil || box.handle(received) != nil {
			return
		}
	}
}

func report(box *sandbox, connection net.Conn, closed <-chan struct{}) {
	var told cursor
	for {
		frames, pause, changed := box.news(&told)
		if len(frames) > 0 {
			if _, err := connection.Write(frames); err != nil {
				return
			}
		}
		if pause > 0 {
			select {
			case <-time.After(max(pause, time.Duration(len(frames))*time.Second/bytesPerSecond)):
			case <-box.finished:
			}
		}
		select {
		case <-changed:
		case <-closed:
			return
		}
	}
}

// news returns the frames that a connection lacks, and moves its cursor past them.
func (box *sandbox) news(told *cursor) (frames []byte, pause time.Duration, changed <-chan struct{}) {
	box.mutex.Lock()
	defer box.mutex.Unlock()
	if told.state != box.state {
		frames, told.state = appendMessage(frames, kindState, box.state), box.state
	}
	appendStream := func(kind frameKind, stream *capture, offset *int64) {
		for _, piece := range stream.since(*offset) {
			frames, pause = appendOutput(frames, kind, piece), max(pause, outputPause)
			if stream.total > int64(stream.limit) {
				pause = cutOutputPause
			}
		}
		*offset = stream.total
	}
	appendStream(kindStdout, &box.stdout, &told.stdout)
	appendStream(kindStderr, &box.stderr, &told.stderr)
	if box.result != nil && !told.result {
		frames, told.result = appendMessage(frames, kindResult, box.result), true
	}
	return frames, pause, box.changed
}
