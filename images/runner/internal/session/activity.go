package session

import (
	"sync"
	"time"
)

// A pause shorter than this is not reported, so that a busy client causes no stream of updates.
const activityLinger = time.Second

// activity tells the operator whether attached clients are at work. An open connection alone is not work.
type activity struct {
	report func(active bool)

	mutex     sync.Mutex
	count     int
	reported  bool
	lastEnded time.Time
}

func (a *activity) begin() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.count++; !a.reported {
		a.reported = true
		a.report(true)
		time.AfterFunc(activityLinger, a.review)
	}
}

func (a *activity) end() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.count, a.lastEnded = a.count-1, time.Now()
}

func (a *activity) review() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.reported = a.count > 0 || time.Since(a.lastEnded) < activityLinger; a.reported {
		time.AfterFunc(activityLinger, a.review)
	} else {
		a.report(false)
	}
}
