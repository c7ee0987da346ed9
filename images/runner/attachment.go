package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

var errReusedID = fmt.Errorf("the client used a stream's ID twice: %w", syscall.EPROTO)

// attachment is one client's pods/exec. It carries any number of multiplexed streams, and one unwrapped at a time.
type attachment struct {
	outbox *outbox
	budget *windowBudget

	mutex   sync.Mutex
	streams map[streamAddress]*stream
}

func serveAttachment(box *sandbox, connection *net.UnixConn) {
	from, to, err := receivePipes(connection)
	if err != nil {
		return
	}
	defer from.Close()
	defer to.Close()
	box.mutex.Lock()
	opened, greeting := box.session, hello{}
	box.mutex.Unlock()
	if opened != nil {
		greeting = hello{opened.settings.SessionUID, opened.settings.Limits.TimeoutSeconds, true}
	}
	if _, err := to.Write(appendMessage(nil, kindHello, greeting)); err == nil && opened != nil {
		serveStreams(from, to, &opened.inputBudget, opened.beginOperation)
	}
}

func receivePipes(connection *net.UnixConn) (from, to *os.File, err error) {
	_ = connection.SetReadDeadline(time.Now().Add(10 * time.Second))
	control := make([]byte, syscall.CmsgSpace(2*4))
	_, length, _, _, err := connection.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, nil, err
	}
	var files []*os.File
	messages, _ := syscall.ParseSocketControlMessage(control[:length])
	for _, message := range messages {
		descriptors, _ := syscall.ParseUnixRights(&message)
		for _, descriptor := range descriptors {
			_ = syscall.SetNonblock(descriptor, true)
			files = append(files, os.NewFile(uintptr(descriptor), "client"))
		}
	}
	if len(files) != 2 {
		return nil, nil, errors.New("want two streams")
	}
	return files[0], files[1], nil
}

// serveStreams calls begin for each request, in the order of arrival, and begin must not block.
// When the client disconnects, it aborts all streams and returns.
func serveStreams(from io.ReadCloser, to io.Writer, budget *windowBudget, begin func(client *stream, request []byte)) {
	a := &attachment{outbox: newOutbox(), budget: budget, streams: map[streamAddress]*stream{}}
	defer a.close()
	go a.outbox.writeTo(to)
	go func() {
		<-a.outbox.closed
		from.Close()
	}()
	for reader := bufio.NewReaderSize(from, 64<<10); ; {
		address, received, err := readStreamFrame(reader)
		if err != nil {
			return
		}
		if opened := a.route(address, received); opened != nil {
			begin(opened, received.payload)
		}
	}
}

// route returns the stream that the frame opens, if it opens one.
func (a *attachment) route(address streamAddress, received frame) *stream {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	known := a.streams[address]
	switch {
	case received.kind != kindRequest:
		if known != nil {
			known.deliver(received)
		}
		return nil
	case known != nil && address.multiplexed:
		known.fail(errReusedID)
		return nil
	case known != nil:
		known.abort()
	}
	a.streams[address] = newStream(a, address)
	return a.streams[address]
}

func (a *attachment) forget(finished *stream) {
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
