package session

import (
	"sync/atomic"
	"time"

	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/process"
)

// The refill waits this long, so that the last command's result is sent first.
const refillDelay = 2 * time.Millisecond

// spareLauncher keeps one child waiting for the session's next command, because starting a child takes longer than most
// commands.
type spareLauncher struct {
	host  *job.Host
	spare chan *process.Child // nil stands for one that could not be started
	owed  atomic.Bool
	// sparePID is zero while no child waits.
	sparePID atomic.Int64
}

func (l *spareLauncher) take() (*process.Child, error) {
	if l.owed.CompareAndSwap(true, false) {
		if waiting := <-l.spare; waiting != nil {
			l.sparePID.Store(0)
			if !waiting.Process.HasEnded() {
				return waiting, nil
			}
			waiting.Close()
		}
	}
	return l.host.Spawn(nil)
}

func (l *spareLauncher) refill() {
	if l.owed.CompareAndSwap(false, true) {
		time.AfterFunc(refillDelay, func() {
			waiting, err := l.host.Spawn(nil)
			if err != nil {
				waiting = nil
			} else {
				l.sparePID.Store(int64(waiting.Process.PID))
			}
			l.spare <- waiting
		})
	}
}
