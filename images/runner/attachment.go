package main

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// A client may have this much input under way. Frames of control then never wait behind input.
const (
	inputWindow    = 4 << 20
	leastFrameCost = 4 << 10
)

// Each message costs every relay on its way more than a quick statement takes, so small output waits for company.
const (
	smallOutput = 4 << 10
	outputDelay = 5 * time.Millisecond
)

var errAborted = errors.New("the client gave up")

// operation is the one thing that an attached client is doing. A client that does several attaches several times.
type operation struct {
	attachRequest
	inputs  chan frame
	resizes chan windowSize
	aborted chan struct{}
	abort   func()
	// Only the reader of the inputs touches these.
	unread []byte
	owed   int

	client *os.File
	hangUp func() error
	over   atomic.Bool

	mutex  sync.Mutex
	unsent []byte
}

func serveAttachment(box *sandbox, connection *net.UnixConn) {
	from, to, err := receiveStreams(connection)
	if err != nil {
		return
	}
	defer from.Close()
	defer to.Close()
	box.mutex.Lock()
	opened, greeting := box.session, hello{}
	box.mutex.Unlock()
	if opened != nil {
		greeting = hello{opened.settings.SessionUID, opened.settings.Limits.TimeoutSeconds}
	}
	if _, err := to.Write(appendMessage(nil, kindHello, greeting)); err != nil || opened == nil {
		return
	}
	current := newOperation(nil, nil)
	defer func() { current.abort() }()
	for reader := bufio.NewReaderSize(from, pumpBufferSize); ; {
		received, err := readFrame(reader)
		if err != nil {
			return
		}
		if received.kind != kindRequest {
			current.take(received)
			continue
		}
		current.abort()
		current = newOperation(to, from.Close)
		go current.perform(opened, received.payload)
	}
}

func receiveStreams(connection *net.UnixConn) (from, to *os.File, err error) {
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

func newOperation(client *os.File, hangUp func() error) *operation {
	op := &operation{client: client, hangUp: hangUp, aborted: make(chan struct{}), resizes: make(chan windowSize, 1)}
	op.inputs = make(chan frame, inputWindow/leastFrameCost+2)
	if op.abort = sync.OnceFunc(func() { close(op.aborted) }); client == nil {
		op.abort()
	}
	return op
}

func (op *operation) take(received frame) {
	switch received.kind {
	case kindAbort:
		op.abort()
	case kindResize:
		var size windowSize
		if json.Unmarshal(received.payload, &size) == nil {
			select {
			case <-op.resizes:
			default:
			}
			op.resizes <- size
		}
	default:
		select {
		case op.inputs <- received:
		case <-op.aborted:
		}
	}
}

func (op *operation) perform(s *session, request []byte) {
	s.activity.begin()
	defer s.activity.end()
	var answer done
	err := json.Unmarshal(request, &op.attachRequest)
	if err == nil {
		answer.Result, err = op.dispatch(s)
	}
	if err != nil {
		answer.Error = errorText(err)
		var errno syscall.Errno
		errors.As(err, &errno)
		answer.Errno = int(errno)
	}
	op.mutex.Lock()
	defer op.mutex.Unlock()
	op.abort()
	op.over.Store(true)
	op.unsent = appendMessage(op.unsent, kindDone, answer)
	_ = op.client.SetWriteDeadline(time.Time{})
	_, _ = op.client.Write(op.unsent)
}

func (op *operation) dropAt(deadline time.Time) {
	if !op.over.Load() {
		_ = op.client.SetWriteDeadline(deadline)
	}
}

func (op *operation) flush() error {
	frames := op.unsent
	if op.unsent = op.unsent[:0]; op.over.Load() {
		return errAborted
	}
	if len(frames) == 0 {
		return nil
	}
	_, err := op.client.Write(frames)
	if err != nil {
		// Half a frame may have left, so nothing may follow it.
		op.client.Close()
		_ = op.hangUp()
	}
	return err
}

func (op *operation) write(frames []byte) error {
	op.mutex.Lock()
	defer op.mutex.Unlock()
	op.unsent = append(op.unsent, frames...)
	return op.flush()
}

func (op *operation) send(kind frameKind, payload []byte) error {
	op.mutex.Lock()
	defer op.mutex.Unlock()
	first := len(op.unsent) == 0
	op.unsent = appendFrame(op.unsent, kind, payload)
	if op.Operation != "run" || len(op.unsent) > smallOutput {
		return op.flush()
	}
	if first {
		time.AfterFunc(outputDelay, func() { _ = op.write(nil) })
	}
	return nil
}

// next returns the client's next frame of input, and lets it send more.
func (op *operation) next() (frame, error) {
	select {
	case received := <-op.inputs:
		if op.owed += max(len(received.payload), leastFrameCost); op.owed >= inputWindow/4 {
			_ = op.send(kindCredit, binary.BigEndian.AppendUint32(nil, uint32(op.owed)))
			op.owed = 0
		}
		return received, nil
	case <-op.aborted:
		return frame{}, errAborted
	}
}

// Read gives the client's input as a stream.
func (op *operation) Read(into []byte) (int, error) {
	for len(op.unread) == 0 {
		received, err := op.next()
		if err != nil {
			return 0, err
		}
		if received.kind != kindInput {
			return 0, io.EOF
		}
		op.unread = received.payload
	}
	count := copy(into, op.unread)
	op.unread = op.unread[count:]
	return count, nil
}

// stream frames all that is written to it.
type stream struct {
	op   *operation
	kind frameKind
}

func (s stream) Write(data []byte) (int, error) {
	return len(data), s.op.send(s.kind, data)
}
