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
	run            *record
	stdout, stderr int64
	result         bool
}

func converse(box *sandbox, connection *net.UnixConn) {
	notify(box.connected)
	closed := make(chan struct{})
	defer close(closed)
	go report(box, closed, func(frames []frame) error {
		var wire []byte
		for _, next := range frames {
			wire = appendFrame(wire, next.kind, next.payload)
		}
		_, err := connection.Write(wire)
		return err
	})
	reader := bufio.NewReader(connection)
	for {
		received, err := readFrame(reader)
		if err != nil || box.handle(received) != nil {
			return
		}
	}
}

func report(box *sandbox, closed <-chan struct{}, write func(frames []frame) error) {
	var told cursor
	for {
		frames, pause, changed := box.news(&told)
		if len(frames) > 0 && write(frames) != nil {
			return
		}
		if pause > 0 {
			size := 0
			for _, sent := range frames {
				size += len(sent.payload)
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

// news returns the frames that a connection lacks, and moves its cursor past them.
func (box *sandbox) news(told *cursor) (frames []frame, pause time.Duration, changed <-chan struct{}) {
	box.mutex.Lock()
	defer box.mutex.Unlock()
	if told.run != box.latest {
		*told = cursor{run: box.latest}
	}
	if told.state != box.state {
		frames, told.state = append(frames, frame{kindState, marshal(box.state)}), box.state
	}
	appendStream := func(kind frameKind, stream *capture, offset *int64) {
		for _, piece := range stream.since(*offset) {
			frames, pause = append(frames, outputFrame(kind, piece)), max(pause, outputPause)
			if stream.total > int64(stream.limit) {
				pause = cutOutputPause
			}
		}
		*offset = stream.total
	}
	appendStream(kindStdout, &told.run.stdout, &told.stdout)
	appendStream(kindStderr, &told.run.stderr, &told.stderr)
	if told.run.result != nil && !told.result {
		frames, told.result = append(frames, frame{kindResult, marshal(told.run.result)}), true
	}
	return frames, pause, box.changed
}
