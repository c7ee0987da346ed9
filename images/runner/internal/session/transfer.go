package session

import (
	"sandboxrun.dev/runner/internal/mux"
	"sandboxrun.dev/runner/internal/protocol"
)

// Go starts a thread for each call that blocks in the file system, and the runner's threads count against the
// sandbox's limits. So only this many transfers work at once.
const transferSlots = 2

// transfer moves files to or from a client. It holds a slot, except while it waits for the client.
type transfer struct {
	client *mux.Stream
	slots  chan struct{}
}

func beginTransfer(client *mux.Stream, slots chan struct{}) *transfer {
	t := &transfer{client, slots}
	t.takeSlot()
	return t
}

func (t *transfer) end()         { t.releaseSlot() }
func (t *transfer) takeSlot()    { t.slots <- struct{}{} }
func (t *transfer) releaseSlot() { <-t.slots }

func (t *transfer) next() (protocol.Frame, error) {
	t.releaseSlot()
	defer t.takeSlot()
	return t.client.Next()
}
