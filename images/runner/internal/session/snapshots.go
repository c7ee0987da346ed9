package session

import (
	"io"
	"runtime"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/mux"
	"sandboxrun.dev/runner/internal/protocol"
)

// HoldUntil makes new operations wait. They count as activity, so the operator takes back a suspend for idleness.
func (s *Session) HoldUntil(released <-chan struct{}) { s.held.Store(&released) }

func (s *Session) awaitRelease(client *mux.Stream) error {
	for held := s.held.Load(); held != nil && !chans.IsClosed(*held); held = s.held.Load() {
		select {
		case <-*held:
		case <-client.Aborted:
			return mux.ErrAborted
		}
	}
	return nil
}

// frameWriter sends what is written as OUT frames. Unlike a job's output, it fails once the client has gone.
type frameWriter struct{ client *mux.Stream }

func (w frameWriter) Write(data []byte) (written int, err error) {
	for err == nil && written < len(data) {
		chunk := data[written:min(len(data), written+protocol.ChunkSize)]
		written, err = written+len(chunk), w.client.Send(protocol.KindOut, chunk)
	}
	return written, err
}

func (op *operation) snapshot(snapshots job.Snapshots) (protocol.Done, error) {
	image := &protocol.ImageInfo{Architecture: runtime.GOARCH, Env: snapshots.ImageVariables()}
	return protocol.Done{Image: image}, snapshots.Save(frameWriter{op.client}, op.Form)
}

// frameReader reads a client's input.
type frameReader struct {
	client *mux.Stream
	frame  protocol.Frame
	unread []byte
}

func (r *frameReader) Read(buffer []byte) (count int, err error) {
	for len(r.unread) == 0 {
		if r.frame.Kind == protocol.KindInputEnd {
			return 0, io.EOF
		}
		r.frame.Recycle()
		if r.frame, err = r.client.Next(); err != nil {
			return 0, err
		}
		r.unread = r.frame.Payload
	}
	count = copy(buffer, r.unread)
	r.unread = r.unread[count:]
	return count, nil
}

// restore takes its turn among the runs. It drops the pool's interpreter, which has started on other files.
func (op *operation) restore(s *Session) error {
	select {
	case <-op.ticket.first:
	case <-op.client.Aborted:
		return mux.ErrAborted
	}
	if s.standby != nil {
		s.standby.Child.Process.Kill()
		s.standby.Child.Close()
		s.standby = nil
	}
	return s.host.Snapshots.Restore(&frameReader{client: op.client})
}
