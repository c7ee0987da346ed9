package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
)

// sandbox holds all that must outlive a broken channel or a crash of the operator.
type sandbox struct {
	config    settings
	tree      *processTree
	log       *containerLog
	connected chan struct{} // a connection came in
	cancel    chan struct{} // the operator wants the run ended
	finished  chan struct{} // closed once there is a result

	mutex          sync.Mutex
	changed        chan struct{} // closed and replaced on every change below
	state          state
	stdout, stderr capture
	standby        *standby
	result         *result
}

func newSandbox(config settings, instance, bootID string) *sandbox {
	return &sandbox{
		config:    config,
		tree:      newProcessTree(),
		log:       &containerLog{room: config.logBytes},
		connected: make(chan struct{}, 1),
		cancel:    make(chan struct{}, 1),
		finished:  make(chan struct{}),
		changed:   make(chan struct{}),
		state:     state{Instance: instance, BootID: bootID, Network: networkUntried},
	}
}

// update changes the sandbox under its lock, and wakes every connection.
func (box *sandbox) update(change func(*state)) {
	box.mutex.Lock()
	defer box.mutex.Unlock()
	change(&box.state)
	close(box.changed)
	box.changed = make(chan struct{})
}

func (box *sandbox) handle(received frame) error {
	switch received.kind {
	case kindStart:
		var request startRequest
		if err := json.Unmarshal(received.payload, &request); err != nil {
			return err
		}
		first, err := box.admit(request)
		if first {
			go func() { box.finish(box.run(request)) }()
		}
		return err
	case kindPrepare:
		var request prepareRequest
		if err := json.Unmarshal(received.payload, &request); err != nil {
			return err
		}
		box.update(func(s *state) {
			if request.Instance == s.Instance && s.Filtered && s.Warmup == "" && s.RunUID == "" {
				s.Warmup = warmupPreparing
				go box.prepare(request)
			}
		})
		return nil
	case kindCancel:
		notify(box.cancel)
		return nil
	case kindExit:
		os.Exit(0)
	}
	return fmt.Errorf("frame kind %d is unknown", received.kind)
}

// admit is the at-most-once gate. It is true for one request in the life of this process.
func (box *sandbox) admit(request startRequest) (first bool, err error) {
	limits := request.Limits
	box.update(func(s *state) {
		switch {
		case request.Instance != s.Instance:
			err = errors.New("the request is for another instance")
		case !s.Filtered || (s.Warmup != "" && s.Warmup != warmupReady):
			err = errors.New("the sandbox is not ready")
		case request.RunUID == "" || len(request.Command) == 0 || min(limits.StdoutBytes, limits.StderrBytes) < 0:
			err = errors.New("the request is incomplete")
		case s.RunUID == "":
			s.RunUID, first = request.RunUID, true
			box.stdout, box.stderr = capture{limit: limits.StdoutBytes}, capture{limit: limits.StderrBytes}
		case s.RunUID != request.RunUID:
			err = errors.New("this sandbox has served another run")
		}
	})
	return first, err
}

func (box *sandbox) finish(ending result) {
	box.update(func(s *state) {
		ending.RunUID = s.RunUID
		box.result = &ending
	})
	close(box.finished)
}

// notify never blocks: one pending signal stands for any number.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
