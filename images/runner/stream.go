package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const initialOutputCredit = 256 << 10

var (
	errAborted = errors.New("the client gave up")
	errUnread  = fmt.Errorf("the client did not read the output by the run's deadline: %w", syscall.ETIMEDOUT)
)

// stream carries the frames of one operation, with flow control in both directions.
type stream struct {
	address streamAddress
	parent  *attachment
	input   *inbox
	resizes chan windowSize
	// Closed when the operation must end, and when it has ended.
	aborted chan struct{}
	abort   func()
	// Closed when output may no longer wait for the client. See dropAt.
	overdue chan struct{}
	// Whether small output may wait for more.
	batched bool

	credit   atomic.Int64
	credited chan struct{}
	// Held by the one sender that may use the credit. It guards outputErr.
	sending sync.Mutex
	// Once a frame is lost no other is sent, so that the output has no gap.
	outputErr error
	finished  atomic.Bool

	mutex     sync.Mutex
	failure   error // why the runner aborted the stream
	dropTimer *time.Timer
}

func newStream(parent *attachment, address streamAddress) *stream {
	window := maxInputWindow
	if address.multiplexed {
		window = initialInputWindow
	}
	s := &stream{
		address: address, parent: parent, input: newInbox(window, parent.budget), resizes: make(chan windowSize, 1),
		aborted: make(chan struct{}), overdue: make(chan struct{}), credited: make(chan struct{}, 1),
	}
	s.abort = sync.OnceFunc(func() { close(s.aborted) })
	s.credit.Store(initialOutputCredit)
	return s
}

// deliver takes a frame from the attachment's reader, and never blocks.
func (s *stream) deliver(received frame) {
	switch received.kind {
	case kindAbort:
		s.abort()
	case kindResize:
		var size windowSize
		if json.Unmarshal(received.payload, &size) == nil {
			select {
			case <-s.resizes:
			default:
			}
			s.resizes <- size
		}
	case kindCredit:
		if len(received.payload) == 4 {
			s.credit.Add(int64(binary.BigEndian.Uint32(received.payload)))
			notify(s.credited)
		}
	case kindInput, kindEntry, kindInputEnd:
		if err := s.input.put(received); err != nil {
			s.fail(err)
		}
	}
}

// fail aborts the stream, and makes the cause its answer.
func (s *stream) fail(cause error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.failure == nil {
		s.failure = cause
	}
	s.abort()
}

// dropAt fails the stream if its output has to wait for the client after the deadline.
func (s *stream) dropAt(deadline time.Time) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.finished.Load() && (s.dropTimer == nil || s.dropTimer.Stop()) {
		s.dropTimer = time.AfterFunc(time.Until(deadline), func() { close(s.overdue) })
	}
}

// awaitCredit returns at once for an unwrapped operation, which only the exec's own pipe holds back.
func (s *stream) awaitCredit() error {
	for s.address.multiplexed && s.credit.Load() <= 0 {
		select {
		case <-s.credited:
		case <-s.aborted:
			return errAborted
		case <-s.overdue:
			return errOverdue
		}
	}
	return nil
}

// sendOutput waits for credit and for the outbox. Then fill appends at most one frame, and returns its cost.
func (s *stream) sendOutput(fill func(buffer []byte) ([]byte, int)) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	if s.outputErr == nil {
		s.outputErr = s.awaitCredit()
	}
	if s.outputErr != nil && s.outputErr != errOverdue {
		return s.outputErr
	}
	if s.outputErr == nil {
		s.outputErr = s.enqueue(s.batched, func(buffer []byte) []byte {
			buffer, cost := fill(buffer)
			s.credit.Add(-int64(cost))
			return buffer
		})
	}
	if s.outputErr == errOverdue {
		s.outputErr = errUnread
		s.fail(errUnread)
		if !s.address.multiplexed {
			s.parent.outbox.close()
		}
	}
	return s.outputErr
}

// enqueue lets nothing follow DONE.
func (s *stream) enqueue(mayDelay bool, fill func([]byte) []byte) error {
	var late error
	err := s.parent.outbox.add(s.overdue, mayDelay, func(buffer []byte) []byte {
		if s.finished.Load() {
			late = errAborted
			return buffer
		}
		return fill(buffer)
	})
	if err != nil {
		return err
	}
	return late
}

// send is for the frames that cost credit.
func (s *stream) send(kind frameKind, payload []byte) error {
	return s.sendOutput(func(buffer []byte) ([]byte, int) {
		return append(s.address.appendHeader(buffer, kind, len(payload)), payload...), frameCost(len(payload))
	})
}

// sendControl is for the frames that cost nothing. A failure shows in the stream's next use.
func (s *stream) sendControl(kind frameKind, payload []byte) {
	_ = s.enqueue(false, func(buffer []byte) []byte {
		return append(s.address.appendHeader(buffer, kind, len(payload)), payload...)
	})
}

// sendAll sends a regular file or a non-blocking socket to its end, as OUT frames of at most the given size.
// It reads straight into the outbox, so that hundreds of waiting streams need no buffers.
func (s *stream) sendAll(source syscall.Conn, frameBytes int) error {
	raw, err := source.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Read(func(descriptor uintptr) (ended bool) {
		for !isClosed(s.aborted) {
			var count int
			var readErr error
			failure = s.sendOutput(func(buffer []byte) ([]byte, int) {
				start := len(buffer) + s.address.headerSize()
				buffer = slices.Grow(buffer, s.address.headerSize()+frameBytes)
				if count, readErr = syscall.Read(int(descriptor), buffer[start:start+frameBytes]); count <= 0 {
					return buffer, 0
				}
				return s.address.appendHeader(buffer, kindOut, count)[:start+count], frameCost(count)
			})
			switch {
			case failure != nil:
				return true
			case readErr == syscall.EAGAIN:
				return false
			case count <= 0 && readErr != syscall.EINTR:
				failure = readErr
				return true
			}
		}
		failure = errAborted
		return true
	})
	if failure != nil {
		return failure
	}
	return err
}

// finish sends DONE, the stream's last frame.
func (s *stream) finish(ending *result, err error) {
	s.abort()
	s.input.close()
	s.mutex.Lock()
	if s.failure != nil {
		ending, err = nil, s.failure
	}
	if s.dropTimer != nil {
		s.dropTimer.Stop()
	}
	s.finished.Store(true)
	s.mutex.Unlock()
	answer := done{Result: ending}
	if err != nil {
		var errno syscall.Errno
		errors.As(err, &errno)
		answer.Error, answer.Errno = errorText(err), int(errno)
	}
	s.parent.forget(s)
	_ = s.parent.outbox.add(nil, false, func(buffer []byte) []byte {
		payload := marshal(answer)
		return append(s.address.appendHeader(buffer, kindDone, len(payload)), payload...)
	})
}

// next returns the client's next frame of input, and lets it send more.
func (s *stream) next() (frame, error) {
	for !isClosed(s.aborted) {
		if received, grant, found := s.input.take(); found {
			if grant > 0 {
				s.sendControl(kindCredit, binary.BigEndian.AppendUint32(nil, uint32(grant)))
			}
			return received, nil
		}
		select {
		case <-s.input.arrived:
		case <-s.aborted:
		}
	}
	return frame{}, errAborted
}

// WriteTo copies the client's input to its end.
func (s *stream) WriteTo(target io.Writer) (total int64, err error) {
	for {
		received, err := s.next()
		if err != nil || received.kind != kindInput {
			return total, err
		}
		count, err := target.Write(received.payload)
		if total += int64(count); err != nil {
			return total, err
		}
		received.recycle()
	}
}

// writer sends each write as one frame. It reports no error, as a client that has gone must not stop the code.
func (s *stream) writer(kind frameKind) io.Writer {
	return writerFunc(func(data []byte) { _ = s.send(kind, data) })
}
