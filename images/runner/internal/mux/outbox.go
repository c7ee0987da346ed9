package mux

import (
	"errors"
	"io"
	"sync"
	"time"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/protocol"
)

const (
	// Each message costs every relay on its way more than a quick statement takes, so small output waits for more.
	smallOutput = 4 << 10
	outputDelay = 5 * time.Millisecond
	// A buffer of this size takes no more frames until it has been written.
	fullBuffer = 64 << 10
)

var (
	errDisconnected = errors.New("the client has disconnected")
	errOverdue      = errors.New("the sender's deadline has passed")
)

// outbox collects the frames of all streams of one attachment, and writes them from one goroutine. Senders fill
// one shared buffer in turn. So a waiting sender holds no memory, and can give up without leaving half a frame.
type outbox struct {
	// The buffer is in one of these two channels, unless a sender or the writer is using it.
	open, full chan []byte
	due        chan struct{} // asks the writer to take the buffer
	closed     chan struct{}
	close      func()
}

func newOutbox() *outbox {
	out := &outbox{open: make(chan []byte, 1), full: make(chan []byte, 1), due: make(chan struct{}, 1), closed: make(chan struct{})}
	out.close = sync.OnceFunc(func() { close(out.closed) })
	out.open <- nil
	return out
}

// add lets fill append whole frames to the buffer. It waits for its turn until overdue is closed.
// With mayDelay, a small buffer is written a moment later, so that further frames can join it.
func (out *outbox) add(overdue <-chan struct{}, mayDelay bool, fill func([]byte) []byte) error {
	var buffer []byte
	select {
	case buffer = <-out.open:
	default:
		select {
		case buffer = <-out.open:
		case <-overdue:
			return errOverdue
		case <-out.closed:
			return errDisconnected
		}
	}
	wasEmpty := len(buffer) == 0
	if buffer = fill(buffer); len(buffer) >= fullBuffer {
		out.full <- buffer
	} else {
		out.open <- buffer
	}
	switch {
	case len(buffer) == 0:
	case !mayDelay || len(buffer) > smallOutput:
		chans.Notify(out.due)
	case wasEmpty:
		time.AfterFunc(outputDelay, func() { chans.Notify(out.due) })
	}
	return nil
}

// writeTo returns once the outbox is closed or a write has failed.
func (out *outbox) writeTo(client io.Writer) {
	defer out.close()
	var spare []byte
	for {
		select {
		case <-out.due:
		case <-out.closed:
			return
		}
		var buffer []byte
		select {
		case buffer = <-out.open:
		case buffer = <-out.full:
		}
		out.open <- spare[:0]
		if len(buffer) > 0 {
			if _, err := client.Write(buffer); err != nil {
				return
			}
		}
		// A buffer that a large result has stretched is not worth keeping.
		if spare = buffer; cap(spare) > 2*protocol.ChunkSize {
			spare = nil
		}
	}
}
