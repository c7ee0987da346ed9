// Package mux carries many streams over one client's pods/exec, each with its own flow control. See docs/protocol.md.
package mux

import (
	"bufio"
	"fmt"
	"io"
	"sync"
	"syscall"

	"sandboxrun.dev/runner/internal/protocol"
)

var errReusedID = fmt.Errorf("the client used a stream's ID twice: %w", syscall.EPROTO)

// attachment is one client's pods/exec. It carries any number of multiplexed streams, and one unwrapped at a time.
type attachment struct {
	outbox *outbox
	budget *WindowBudget

	mutex   sync.Mutex
	streams map[protocol.StreamAddress]*Stream
}

// Serve calls begin for each request, in the order of arrival, and begin must not block.
// When the client disconnects, it aborts all streams and returns.
func Serve(from io.ReadCloser, to io.Writer, budget *WindowBudget, begin func(client *Stream, request []byte)) {
	a := &attachment{outbox: newOutbox(), budget: budget, streams: map[protocol.StreamAddress]*Stream{}}
	defer a.close()
	go a.outbox.writeTo(to)
	go func() {
		<-a.outbox.closed
		from.Close()
	}()
	for reader := bufio.NewReaderSize(from, 64<<10); ; {
		address, received, err := protocol.ReadStreamFrame(reader)
		if err != nil {
			return
		}
		if opened := a.route(address, received); opened != nil {
			begin(opened, received.Payload)
		}
	}
}

// route returns the stream that the frame opens, if it opens one.
func (a *attachment) route(address protocol.StreamAddress, received protocol.Frame) *Stream {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	known := a.streams[address]
	switch {
	case received.Kind != protocol.KindRequest:
		if known != nil {
			known.deliver(received)
		}
		return nil
	case known != nil && address.Multiplexed:
		known.fail(errReusedID)
		return nil
	case known != nil:
		known.abort()
	}
	a.streams[address] = newStream(a, address)
	return a.streams[address]
}

func (a *attachment) forget(finished *Stream) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.streams[finished.address] == finished {
		delete(a.streams, finished.address)
	}
}

func (a *attachment) close() {
	a.outbox.close()
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, open := range a.streams {
		open.abort()
	}
}
