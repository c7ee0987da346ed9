package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// record is what is kept of a run of the operator's.
type record struct {
	uid            string
	cancel         chan struct{} // the operator wants the run ended
	finished       chan struct{} // closed once there is a result
	stdout, stderr capture
	result         *result
}

// sandbox holds all that must outlive a broken channel or a crash of the operator.
type sandbox struct {
	config    settings
	tree      *processTree
	log       *containerLog
	kills     memoryKills
	connected chan struct{} // a connection came in

	mutex   sync.Mutex
	changed chan struct{} // closed and replaced on every change below
	state   state
	standby *standby
	session *session
	// A session's next run is sent only once the ending of this one is stored.
	latest *record
	served map[string]bool
}

func newSandbox(config settings, instance, bootID string) *sandbox {
	return &sandbox{
		config:    config,
		tree:      newProcessTree(),
		log:       &containerLog{room: config.logBytes},
		kills:     findMemoryKills(os.DirFS("/")),
		connected: make(chan struct{}, 1),
		changed:   make(chan struct{}),
		state:     state{Instance: instance, BootID: bootID, Network: networkUntried},
		latest:    &record{},
		served:    map[string]bool{},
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
		admitted, err := box.admit(request)
		if admitted != nil {
			go box.run(admitted, request)
		}
		return err
	case kindPrepare:
		var request prepareRequest
		if err := json.Unmarshal(received.payload, &request); err != nil {
			return err
		}
		box.update(func(s *state) {
			if request.Instance == s.Instance && s.Filtered && s.Warmup == "" && s.isUnused() {
				s.Warmup = warmupPreparing
				go box.prepare(request)
			}
		})
		return nil
	case kindOpen:
		var request openRequest
		if err := json.Unmarshal(received.payload, &request); err != nil {
			return err
		}
		box.update(func(s *state) {
			if request.Instance == s.Instance && request.SessionUID != "" && s.isReady() && s.isUnused() {
				if err := request.Trust.install(systemBundles); err != nil {
					s.Fault = errorText(err)
					return
				}
				s.SessionUID, box.session = request.SessionUID, newSession(box, request)
			}
		})
		return nil
	case kindCancel:
		box.update(func(s *state) {
			if uid := string(received.payload); uid == "" || uid == s.RunUID {
				notify(box.latest.cancel)
			}
		})
		return nil
	case kindExit:
		os.Exit(0)
	}
	return fmt.Errorf("frame kind %d is unknown", received.kind)
}

func (s *state) isUnused() bool { return s.RunUID == "" && s.SessionUID == "" }

func (s *state) isReady() bool { return s.Filtered && (s.Warmup == "" || s.Warmup == warmupReady) }

// admit is the at-most-once gate. It gives a record once for each run, and outside a session for one run only.
func (box *sandbox) admit(request startRequest) (admitted *record, err error) {
	limits := request.Limits
	box.update(func(s *state) {
		runnable := len(request.Command) > 0 || (request.Source != nil && (s.SessionUID != "" || len(request.Source.Interpreter) > 0))
		switch {
		case request.Instance != s.Instance:
			err = errors.New("the request is for another instance")
		case !s.isReady():
			err = errors.New("the sandbox is not ready")
		case request.RunUID == "" || !runnable || min(limits.StdoutBytes, limits.StderrBytes) < 0:
			err = errors.New("the request is incomplete")
		case box.served[request.RunUID]:
		case s.RunUID != "" && s.SessionUID == "":
			err = errors.New("this sandbox has served another run")
		default:
			// If the one before is still going, it has been deleted.
			notify(box.latest.cancel)
			admitted = &record{
				uid: request.RunUID, cancel: make(chan struct{}, 1), finished: make(chan struct{}),
				stdout: capture{limit: limits.StdoutBytes}, stderr: capture{limit: limits.StderrBytes},
			}
			box.latest, box.served[admitted.uid] = admitted, true
			s.RunUID, s.Started, s.Busy = admitted.uid, false, true
		}
	})
	return admitted, err
}

func (box *sandbox) run(kept *record, request startRequest) {
	keep := func(into *capture, log io.Writer) writerFunc {
		return func(data []byte) {
			box.update(func(*state) { into.write(data) })
			box.log.write(log, data)
		}
	}
	work := &job{
		startRequest: request, cancel: kept.cancel, stdin: []io.WriterTo{bytes.NewReader(request.Stdin)},
		stdout: keep(&kept.stdout, os.Stdout), stderr: keep(&kept.stderr, os.Stderr),
		starting: func() { box.update(func(s *state) { s.Started = s.Started || box.latest == kept }) },
	}
	var ending result
	if box.session == nil {
		ending = box.kills.during(func() result { return box.runOnce(work) })
	} else {
		ending = box.session.runFollowed(work)
	}
	box.update(func(s *state) {
		ending.RunUID = kept.uid
		kept.result, s.Busy = &ending, s.Busy && box.latest != kept
	})
	close(kept.finished)
}

// notify never blocks: one pending signal stands for any number.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
