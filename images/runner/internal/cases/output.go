package cases

import (
	"cmp"
	"io"
	"math"
	"sync"
)

const maxCompilerOutput = 64 << 10

// limiter passes on the beginning of a stream, and counts all of it.
type limiter struct {
	target      io.Writer
	most, total int64
}

func limited(target io.Writer, most int64) *limiter {
	return &limiter{target: target, most: cmp.Or(most, math.MaxInt64)}
}

func (l *limiter) Write(data []byte) (int, error) {
	room := l.most - l.total
	if l.total += int64(len(data)); room > 0 {
		_, _ = l.target.Write(data[:min(room, int64(len(data)))])
	}
	return len(data), nil
}

// excerpt keeps the beginning of what is written, or its end. Two streams may write to it.
type excerpt struct {
	room     int
	keepsEnd bool
	mutex    sync.Mutex
	kept     []byte
}

func (e *excerpt) Write(data []byte) (int, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.keepsEnd {
		e.kept = append(e.kept, data[max(0, len(data)-e.room):]...)
		e.kept = e.kept[max(0, len(e.kept)-e.room):]
	} else {
		e.kept = append(e.kept, data[:min(len(data), e.room-len(e.kept))]...)
	}
	return len(data), nil
}
