package main

import (
	"sync/atomic"
	"time"
)

// Long enough for a result to have left.
const refillDelay = 2 * time.Millisecond

// launchers keeps one child of a session waiting, as its start takes longer than most commands.
type launchers struct {
	box   *sandbox
	spare chan *child // nil stands for one that could not be started
	owed  atomic.Bool
	// Zero while no child waits.
	sparePID atomic.Int64
}

func (l *launchers) take() (*child, error) {
	if l.owed.CompareAndSwap(true, false) {
		if waiting := <-l.spare; waiting != nil {
			l.sparePID.Store(0)
			if !waiting.exit.happened() {
				return waiting, nil
			}
			waiting.close()
		}
	}
	return spawnChild(l.box.tree, l.box.config, nil)
}

func (l *launchers) refill() {
	if l.owed.CompareAndSwap(false, true) {
		time.AfterFunc(refillDelay, func() {
			waiting, err := spawnChild(l.box.tree, l.box.config, nil)
			if err != nil {
				waiting = nil
			} else {
				l.sparePID.Store(int64(waiting.exit.pid))
			}
			l.spare <- waiting
		})
	}
}
