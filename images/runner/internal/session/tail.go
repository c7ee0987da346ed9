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

// tail keeps the latest output of a background process, in the order in which it came. Only a paced reader holds
// the process up.
type tail struct {
	mutex  sync.Mutex
	pieces []piece
	size   int
	total  int64
	// grown is closed at the next write. It is nil while no reader waits.
	grown chan struct{}
	// paced has the offset of each reader that must miss nothing. moved is closed when one has moved or left.
	paced map[*reader]int64
	moved chan struct{}
}

type reader struct{ tail *tail }

// pace keeps all output from an offset on, until the reader moves or leaves.
func (t *tail) pace(offset int64) *reader {
	added := &reader{t}
	added.moveTo(offset)
	return added
}

func (r *reader) moveTo(offset int64) { r.change(func() { r.tail.paced[r] = offset }) }
func (r *reader) leave()              { r.change(func() { delete(r.tail.paced, r) }) }

// change does nothing for a nil reader, which stands for one that is not paced.
func (r *reader) change(edit func()) {
	if r == nil {
		return
	}
	t := r.tail
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.paced == nil {
		t.paced = map[*reader]int64{}
	}
	if edit(); t.moved != nil {
		close(t.moved)
		t.moved = nil
	}
}

// awaitReaders returns once no paced reader needs the oldest piece. It releases the mutex meanwhile.
func (t *tail) awaitReaders() {
	for isNeeded := true; isNeeded; {
		isNeeded = false
		for _, offset := range t.paced {
			isNeeded = isNeeded || offset < t.pieces[0].offset+int64(len(t.pieces[0].data))
		}
		if isNeeded {
			if t.moved == nil {
				t.moved = make(chan struct{})
			}
			moved := t.moved
			t.mutex.Unlock()
			<-moved
			t.mutex.Lock()
		}
	}
}

func (t *tail) isOverfull() bool { return t.size-len(t.pieces[0].data)-pieceOverhead >= tailBytes }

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
		if t.grown != nil {
			close(t.grown)
			t.grown = nil
		}
		for t.isOverfull() {
			if t.awaitReaders(); t.isOverfull() {
				t.size, t.pieces[0] = t.size-len(t.pieces[0].data)-pieceOverhead, piece{}
				t.pieces = t.pieces[1:]
			}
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
