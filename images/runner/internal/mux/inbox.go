package mux

import (
	"fmt"
	"sync"
	"syscall"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/protocol"
)

const (
	// Every frame costs at least this much credit, so credit also bounds the number of queued frames.
	LeastFrameCost = 4 << 10
	// The input window of a multiplexed stream starts at the first size, and can grow to the second.
	// An unwrapped operation has the second from the start.
	InitialInputWindow = 64 << 10
	MaxInputWindow     = 4 << 20
	// The most that all streams of a session can add to their input windows together.
	sessionInputBudget = 16 << 20
)

var errOverrun = fmt.Errorf("the client sent input without credit: %w", syscall.EPROTO)

func frameCost(payloadBytes int) int {
	return max(payloadBytes, LeastFrameCost)
}

// WindowBudget lends memory to the input windows of a session's streams.
type WindowBudget struct {
	mutex sync.Mutex
	lent  int
}

// borrow never lets a stream hold more than is left. Credit cannot be taken back, so without that rule
// a few idle ports that once were busy would keep the whole budget.
func (budget *WindowBudget) borrow(wanted, held int) int {
	budget.mutex.Lock()
	defer budget.mutex.Unlock()
	granted := max(0, min(wanted, (sessionInputBudget-budget.lent-held)/2))
	budget.lent += granted
	return granted
}

func (budget *WindowBudget) repay(amount int) {
	budget.mutex.Lock()
	defer budget.mutex.Unlock()
	budget.lent -= amount
}

// inbox queues the input of one stream, and keeps count of the client's credit. No method blocks.
type inbox struct {
	arrived chan struct{}
	budget  *WindowBudget

	mutex            sync.Mutex
	frames           []protocol.Frame
	ended            bool
	window, borrowed int
	credit           int // what the client has left, once it has received all grants
	// The cost of the frames taken since the last grant, and the part of it that was real traffic.
	consumed, traffic int
}

func newInbox(window int, budget *WindowBudget) *inbox {
	return &inbox{arrived: make(chan struct{}, 1), budget: budget, window: window, credit: window}
}

func (in *inbox) put(received protocol.Frame) error {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	switch {
	case in.ended:
		return nil
	case received.Kind == protocol.KindInputEnd:
		in.ended = true
	case in.credit <= 0:
		return errOverrun
	default:
		in.credit -= frameCost(len(received.Payload))
	}
	in.frames = append(in.frames, received)
	chans.Notify(in.arrived)
	return nil
}

// take returns the oldest frame, and the credit that the client must now be granted.
func (in *inbox) take() (oldest protocol.Frame, grant int, found bool) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	if len(in.frames) == 0 {
		return protocol.Frame{}, 0, false
	}
	oldest, in.frames[0] = in.frames[0], protocol.Frame{}
	in.frames = in.frames[1:]
	cost := frameCost(len(oldest.Payload))
	in.consumed += cost
	// An upload of many small files earns a larger window. Keystrokes do not.
	if oldest.Kind == protocol.KindEntry {
		in.traffic += cost
	} else {
		in.traffic += len(oldest.Payload)
	}
	if in.ended || in.consumed < in.window/4 {
		return oldest, 0, true
	}
	growth := in.budget.borrow(min(3*in.traffic, MaxInputWindow-in.window), in.borrowed)
	grant = in.consumed + growth
	in.window, in.borrowed, in.credit = in.window+growth, in.borrowed+growth, in.credit+grant
	in.consumed, in.traffic = 0, 0
	return oldest, grant, true
}

func (in *inbox) close() {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	in.budget.repay(in.borrowed)
	in.frames, in.ended, in.borrowed = nil, true, 0
}
