package mux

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

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

const InitialOutputCredit = 256 << 10

var (
	ErrAborted = errors.New("the client gave up")
	errUnread  = fmt.Errorf("the client did not read the output by the run's deadline: %w", syscall.ETIMEDOUT)
)

// Stream carries the frames of one operation, with flow control in both directions.
type Stream struct {
	address protocol.StreamAddress
	parent  *attachment
	input   *inbox
	Resizes chan protocol.WindowSize
	// Aborted is closed when the operation must end, or has ended.
	Aborted chan struct{}
	abort   func()
	// overdue is closed when output may no longer wait for the client. See DropAt.
	overdue chan struct{}
	// Batched lets small output wait for more.
	Batched bool

	credit   atomic.Int64
	credited chan struct{}
	// sending is held by the one sender that may use the credit. It guards outputErr.
	sending sync.Mutex
	// Once a frame is lost no other is sent, so that the output has no gap.
	outputErr error
	finished  atomic.Bool

	mutex     sync.Mutex
	failure   error // why the runner aborted the stream
	dropTimer *time.Timer
}

func newStream(parent *attachment, address protocol.StreamAddress) *Stream {
	window := MaxInputWindow
	if address.Multiplexed {
		window = InitialInputWindow
	}
	s := &Stream{
		address: address, parent: parent, input: newInbox(window, parent.budget), Resizes: make(chan protocol.WindowSize, 1),
		Aborted: make(chan struct{}), overdue: make(chan struct{}), credited: make(chan struct{}, 1),
	}
	s.abort = sync.OnceFunc(func() { close(s.Aborted) })
	s.credit.Store(InitialOutputCredit)
	return s
}

// deliver takes a frame from the attachment's reader, and never blocks.
func (s *Stream) deliver(received protocol.Frame) {
	switch received.Kind {
	case protocol.KindAbort:
		s.abort()
	case protocol.KindResize:
		var size protocol.WindowSize
		if json.Unmarshal(received.Payload, &size) == nil {
			select {
			case <-s.Resizes:
			default:
			}
			s.Resizes <- size
		}
	case protocol.KindCredit:
		if len(received.Payload) == 4 {
			s.credit.Add(int64(binary.BigEndian.Uint32(received.Payload)))
			chans.Notify(s.credited)
		}
	case protocol.KindInput, protocol.KindEntry, protocol.KindInputEnd:
		if err := s.input.put(received); err != nil {
			s.fail(err)
		}
	}
}

// fail aborts the stream, and makes the cause its answer.
func (s *Stream) fail(cause error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.failure == nil {
		s.failure = cause
	}
	s.abort()
}

// DropAt fails the stream if its output has to wait for the client after the deadline.
func (s *Stream) DropAt(deadline time.Time) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.finished.Load() && (s.dropTimer == nil || s.dropTimer.Stop()) {
		s.dropTimer = time.AfterFunc(time.Until(deadline), func() { close(s.overdue) })
	}
}

// awaitCredit returns at once for an unwrapped operation, which only the exec's own pipe holds back.
func (s *Stream) awaitCredit() error {
	for s.address.Multiplexed && s.credit.Load() <= 0 {
		select {
		case <-s.credited:
		case <-s.Aborted:
			return ErrAborted
		case <-s.overdue:
			return errOverdue
		}
	}
	return nil
}

// sendOutput waits for credit and for the outbox. Then fill appends at most one frame, and returns its cost.
func (s *Stream) sendOutput(fill func(buffer []byte) ([]byte, int)) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	if s.outputErr == nil {
		s.outputErr = s.awaitCredit()
	}
	if s.outputErr != nil && s.outputErr != errOverdue {
		return s.outputErr
	}
	if s.outputErr == nil {
		s.outputErr = s.enqueue(s.Batched, func(buffer []byte) []byte {
			buffer, cost := fill(buffer)
			s.credit.Add(-int64(cost))
			return buffer
		})
	}
	if s.outputErr == errOverdue {
		s.outputErr = errUnread
		s.fail(errUnread)
		if !s.address.Multiplexed {
			s.parent.outbox.close()
		}
	}
	return s.outputErr
}

// enqueue lets nothing follow DONE.
func (s *Stream) enqueue(mayDelay bool, fill func([]byte) []byte) error {
	var late error
	err := s.parent.outbox.add(s.overdue, mayDelay, func(buffer []byte) []byte {
		if s.finished.Load() {
			late = ErrAborted
			return buffer
		}
		return fill(buffer)
	})
	if err != nil {
		return err
	}
	return late
}

// Send sends a frame that costs credit. It waits for the credit.
func (s *Stream) Send(kind protocol.Kind, payload []byte) error {
	return s.sendOutput(func(buffer []byte) ([]byte, int) {
		return append(s.address.AppendHeader(buffer, kind, len(payload)), payload...), frameCost(len(payload))
	})
}

// SendControl sends a frame that costs nothing. A failure shows in the stream's next use.
func (s *Stream) SendControl(kind protocol.Kind, payload []byte) {
	_ = s.enqueue(false, func(buffer []byte) []byte {
		return append(s.address.AppendHeader(buffer, kind, len(payload)), payload...)
	})
}

// SendAll sends a regular file or a non-blocking socket to its end, as OUT frames of at most the given size.
// It reads straight into the outbox, so that hundreds of waiting streams need no buffers.
func (s *Stream) SendAll(source syscall.Conn, frameBytes int) error {
	raw, err := source.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Read(func(descriptor uintptr) (ended bool) {
		for !chans.IsClosed(s.Aborted) {
			var count int
			var readErr error
			failure = s.sendOutput(func(buffer []byte) ([]byte, int) {
				start := len(buffer) + s.address.HeaderSize()
				buffer = slices.Grow(buffer, s.address.HeaderSize()+frameBytes)
				if count, readErr = syscall.Read(int(descriptor), buffer[start:start+frameBytes]); count <= 0 {
					return buffer, 0
				}
				return s.address.AppendHeader(buffer, protocol.KindOut, count)[:start+count], frameCost(count)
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
		failure = ErrAborted
		return true
	})
	if failure != nil {
		return failure
	}
	return err
}

// Finish sends DONE, the stream's last frame.
func (s *Stream) Finish(answer protocol.Done, err error) {
	s.abort()
	s.input.close()
	s.mutex.Lock()
	if s.failure != nil {
		answer, err = protocol.Done{}, s.failure
	}
	if s.dropTimer != nil {
		s.dropTimer.Stop()
	}
	s.finished.Store(true)
	s.mutex.Unlock()
	if err != nil {
		var errno syscall.Errno
		errors.As(err, &errno)
		answer.Error, answer.Errno = protocol.ErrorText(err), int(errno)
	}
	s.parent.forget(s)
	_ = s.parent.outbox.add(nil, false, func(buffer []byte) []byte {
		payload := protocol.Marshal(answer)
		return append(s.address.AppendHeader(buffer, protocol.KindDone, len(payload)), payload...)
	})
}

// Next returns the client's next frame of input, and lets it send more.
func (s *Stream) Next() (protocol.Frame, error) {
	for !chans.IsClosed(s.Aborted) {
		if received, grant, found := s.input.take(); found {
			if grant > 0 {
				s.SendControl(protocol.KindCredit, binary.BigEndian.AppendUint32(nil, uint32(grant)))
			}
			return received, nil
		}
		select {
		case <-s.input.arrived:
		case <-s.Aborted:
		}
	}
	return protocol.Frame{}, ErrAborted
}

// WriteTo copies the client's input to its end.
func (s *Stream) WriteTo(target io.Writer) (total int64, err error) {
	for {
		received, err := s.Next()
		if err != nil || received.Kind != protocol.KindInput {
			return total, err
		}
		count, err := target.Write(received.Payload)
		if total += int64(count); err != nil {
			return total, err
		}
		received.Recycle()
	}
}

// Writer sends each write as one frame. It reports no error, as a client that has gone must not stop the code.
func (s *Stream) Writer(kind protocol.Kind) io.Writer {
	return process.WriterFunc(func(data []byte) { _ = s.Send(kind, data) })
}
