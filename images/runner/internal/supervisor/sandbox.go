package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/machine"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
	"sandboxrun.dev/runner/internal/session"
	"sandboxrun.dev/runner/internal/warm"
)

// The operator waits long for a run that starts its engine first. This pause lets it hear of the code's start before the
// code can stop the runner.
const startNotice = 50 * time.Millisecond

// runRecord is the state and output of one SandboxRun.
type runRecord struct {
	uid            string
	cancel         chan struct{} // the operator wants the run ended
	finished       chan struct{} // closed once there is a result
	stdout, stderr capture
	// caseReports has the payload of a CASE frame for each case that has ended.
	caseReports [][]byte
	result      *protocol.Result
}

// sandbox holds all that must outlive a broken channel or a crash of the operator.
type sandbox struct {
	config    settings
	host      *job.Host
	machine   *machine.Machine
	log       *containerLog
	connected chan struct{} // a connection came in

	mutex   sync.Mutex
	changed chan struct{} // closed and replaced on every change below
	state   protocol.State
	standby *warm.Standby
	session *session.Session
	endSave func()
	// One record is enough: the operator sends a session's next run only after it has stored this one's result.
	latest *runRecord
	served map[string]bool
}

func newSandbox(config settings, instance, bootID string) *sandbox {
	return &sandbox{
		config: config, machine: &machine.Machine{Config: config.machine},
		host: &job.Host{
			Tree: process.NewTree(), Cgroup: process.FindCgroup(os.DirFS("/")),
			Processes: config.processes, FileBytes: config.fileBytes, Scratch: config.scratch, Home: config.home,
			CasesShareProc: config.casesShareProc,
		},
		log:       &containerLog{room: config.logBytes},
		connected: make(chan struct{}, 1),
		changed:   make(chan struct{}),
		state:     protocol.State{Instance: instance, BootID: bootID, Network: protocol.NetworkUntried, Isolates: true},
		latest:    &runRecord{},
		served:    map[string]bool{},
		endSave:   func() {},
	}
}

// update changes the sandbox under its lock, and wakes every connection.
func (box *sandbox) update(change func(*protocol.State)) {
	box.mutex.Lock()
	defer box.mutex.Unlock()
	change(&box.state)
	close(box.changed)
	box.changed = make(chan struct{})
}

// setUp calls then once the work has succeeded, and at once if there is none. The caller holds the lock.
func (box *sandbox) setUp(s *protocol.State, work func() error, then func(*protocol.State)) {
	if work == nil {
		then(s)
		return
	}
	s.SettingUp = true
	go func() {
		err := work()
		box.update(func(s *protocol.State) {
			if s.SettingUp = false; err != nil {
				s.SetupError = protocol.ErrorText(err)
			} else {
				then(s)
			}
		})
	}()
}

// beginSave ends the save before it. With an ID, it saves a snapshot. From then on the session stands still, since what
// it did later would be lost with its Pod. The caller holds the lock.
func (box *sandbox) beginSave(s *protocol.State, id string) {
	box.endSave()
	if s.SaveID, s.Saving, s.SaveError = id, id != "", ""; id == "" {
		return
	}
	saving, end := context.WithCancel(context.Background())
	box.endSave = end
	box.session.HoldUntil(saving.Done())
	go box.machine.SaveToClaim(saving, func(err error) {
		box.update(func(s *protocol.State) {
			if saving.Err() != nil {
				return
			}
			if s.Saving = false; err != nil {
				s.SaveError = protocol.ErrorText(err)
				end()
			}
		})
	})
}

func (box *sandbox) handle(received protocol.Frame) error {
	switch received.Kind {
	case protocol.KindStart:
		var request protocol.StartRequest
		if err := json.Unmarshal(received.Payload, &request); err != nil {
			return err
		}
		admitted, err := box.admit(request)
		if admitted != nil {
			box.machine.Reroute(request.Env, request.Trust != nil)
			go box.run(admitted, request)
		}
		return err
	case protocol.KindPrepare:
		var request protocol.PrepareRequest
		if err := json.Unmarshal(received.Payload, &request); err != nil {
			return err
		}
		box.update(func(s *protocol.State) {
			if request.Instance == s.Instance && s.IsReady() && s.Warmup == "" && s.IsUnused() {
				box.machine.Reroute(request.Env, request.Trust != nil)
				s.Warmup = protocol.WarmupPreparing
				go box.prepare(request)
			}
		})
		return nil
	case protocol.KindOpen:
		var request protocol.OpenRequest
		if err := json.Unmarshal(received.Payload, &request); err != nil {
			return err
		}
		box.update(func(s *protocol.State) {
			if request.Instance == s.Instance && request.SessionUID != "" && s.IsReady() && s.IsUnused() {
				if err := files.InstallTrust(request.Trust); err != nil {
					s.Fault = protocol.ErrorText(err)
					return
				}
				box.machine.Reroute(request.Env, request.Trust != nil)
				box.setUp(s, box.machine.SetUpSession(request.Resumed), func(s *protocol.State) {
					s.SessionUID, box.session = request.SessionUID, session.Open(box.host, box, request, box.standby)
				})
			}
		})
		return nil
	case protocol.KindSave:
		box.update(func(s *protocol.State) {
			if id := string(received.Payload); s.SessionUID != "" && id != s.SaveID && len(id) <= 64 {
				box.beginSave(s, id)
			}
		})
		return nil
	case protocol.KindCancel:
		box.update(func(s *protocol.State) {
			if uid := string(received.Payload); uid == "" || uid == s.RunUID {
				chans.Notify(box.latest.cancel)
			}
		})
		return nil
	case protocol.KindExit:
		os.Exit(0)
	}
	return fmt.Errorf("frame kind %d is unknown", received.Kind)
}

// admit is the at-most-once gate. It gives a record once for each run, and outside a session for one run only.
func (box *sandbox) admit(request protocol.StartRequest) (admitted *runRecord, err error) {
	limits := request.Limits
	box.update(func(s *protocol.State) {
		runnable := len(request.Command) > 0 || (request.Source != nil && (s.SessionUID != "" || len(request.Source.Interpreter) > 0))
		if batch := request.Batch; batch != nil && request.Source != nil {
			runnable = batch.Language != nil
		}
		switch {
		case request.Instance != s.Instance:
			err = errors.New("the request is for another instance")
		case !s.IsReady():
			err = errors.New("the sandbox is not ready")
		case request.RunUID == "" || !runnable || min(limits.StdoutBytes, limits.StderrBytes) < 0:
			err = errors.New("the request is incomplete")
		case box.served[request.RunUID]:
		case s.RunUID != "" && s.SessionUID == "":
			err = errors.New("this sandbox has served another run")
		default:
			// If the previous run is still going, its SandboxRun has been deleted.
			chans.Notify(box.latest.cancel)
			admitted = &runRecord{
				uid: request.RunUID, cancel: make(chan struct{}, 1), finished: make(chan struct{}),
				stdout: capture{limit: limits.StdoutBytes}, stderr: capture{limit: limits.StderrBytes},
			}
			box.latest, box.served[admitted.uid] = admitted, true
			s.RunUID, s.Started, s.Busy = admitted.uid, false, true
		}
	})
	return admitted, err
}

func (box *sandbox) run(kept *runRecord, request protocol.StartRequest) {
	keep := func(into *capture, log io.Writer) process.WriterFunc {
		return func(data []byte) {
			box.update(func(*protocol.State) { into.write(data) })
			box.log.write(log, data)
		}
	}
	work := &job.Job{
		StartRequest: request, Cancel: kept.cancel, Input: []io.WriterTo{bytes.NewReader(request.Stdin)},
		Stdout: keep(&kept.stdout, os.Stdout), Stderr: keep(&kept.stderr, os.Stderr),
		Starting: func() {
			box.update(func(s *protocol.State) { s.Started = s.Started || box.latest == kept })
			if isCold := box.session == nil && box.standby == nil; isCold && box.machine.Engine != nil {
				time.Sleep(startNotice)
			}
		},
		CaseEnded: func(report protocol.CaseReport) {
			box.update(func(*protocol.State) { kept.caseReports = append(kept.caseReports, protocol.Marshal(report)) })
		},
	}
	var ending protocol.Result
	if box.session == nil {
		ending = box.host.Cgroup.WatchKills(func() protocol.Result { return box.runOnce(work) })
	} else {
		ending = box.session.RunFollowed(work)
	}
	box.update(func(s *protocol.State) {
		ending.RunUID = kept.uid
		kept.result, s.Busy = &ending, s.Busy && box.latest != kept
	})
	close(kept.finished)
}
