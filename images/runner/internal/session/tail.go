package session

import (
	"io"
	"sync"

	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

const (
	tailBytes = 1 << 20
	// Writes to one stream are joined up to this size.
	pieceBytes = 32 << 10
	// What a piece takes beside its bytes, so that many tiny ones are bounded too.
	pieceOverhead = 64
)

// piece is adjacent output of one stream. Its offset counts both streams.
type piece struct {
	kind   protocol.Kind
	offset int64
	data   []byte
}

// tail keeps the latest output of a background process, in the order in which it came. No reader holds the process up.
type tail struct {
	mutex  sync.Mutex
	pieces []piece
	size   int
	total  int64
	// grown is closed at the next write. It is nil while no reader waits.
	grown chan struct{}
}

func (t *tail) writer(kind protocol.Kind) io.Writer {
	return process.WriterFunc(func(data []byte) {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		last := len(t.pieces) - 1
		if last < 0 || t.pieces[last].kind != kind || len(t.pieces[last].data)+len(data) > pieceBytes {
			t.pieces, t.size, last = append(t.pieces, piece{kind: kind, offset: t.total}), t.size+pieceOverhead, last+1
		}
		t.pieces[last].data = append(t.pieces[last].data, data...)
		t.size, t.total = t.size+len(data), t.total+int64(len(data))
		for t.size-len(t.pieces[0].data)-pieceOverhead >= tailBytes {
			t.size, t.pieces[0] = t.size-len(t.pieces[0].data)-pieceOverhead, piece{}
			t.pieces = t.pieces[1:]
		}
		if t.grown != nil {
			close(t.grown)
			t.grown = nil
		}
	})
}

func (t *tail) end() int64 {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.total
}

// next returns the first output that is kept at or after an offset. If there is none, it returns a channel to wait on.
func (t *tail) next(offset int64) (piece, <-chan struct{}) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, kept := range t.pieces {
		if skip := max(0, offset-kept.offset); skip < int64(len(kept.data)) {
			return piece{kept.kind, kept.offset + skip, kept.data[skip:]}, nil
		}
	}
	if t.grown == nil {
		t.grown = make(chan struct{})
	}
	return piece{}, t.grown
}
