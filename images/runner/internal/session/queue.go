package session

import (
	"container/list"
	"sync"
)

// queue gives out turns in the order in which they were asked for.
type queue struct {
	mutex   sync.Mutex
	tickets list.List
}

type ticket struct {
	// first is closed once the ticket is at the head of its queue.
	first chan struct{}
	// leave gives up the place or the turn. A second call does nothing.
	leave func()
}

func (q *queue) join() *ticket {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	joined := &ticket{first: make(chan struct{})}
	place := q.tickets.PushBack(joined)
	if q.tickets.Len() == 1 {
		close(joined.first)
	}
	joined.leave = sync.OnceFunc(func() {
		q.mutex.Lock()
		defer q.mutex.Unlock()
		if next := place.Next(); next != nil && place == q.tickets.Front() {
			close(next.Value.(*ticket).first)
		}
		q.tickets.Remove(place)
	})
	return joined
}
