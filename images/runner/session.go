package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// How long after a timeout or cancel a client may still be taking output.
const readerGrace = 3 * time.Second

// session serves many jobs in one sandbox. What a job leaves running or lying about stays for the next.
type session struct {
	box           *sandbox
	settings      openRequest
	activity      activity
	launchers     *launchers
	commands      *commandQueue
	inputBudget   windowBudget
	transferSlots chan struct{}
	// Only the run at the head of this queue may use the kernels and the sandbox's standby.
	runs    queue
	kernels map[string]*kernel

	mutex     sync.Mutex
	followers map[string]*follower
}

// follower is a client that takes the whole output of a run of the operator's, and may give its input.
type follower struct {
	stdin          io.WriterTo
	stdout, stderr io.Writer
	ending         chan result
	gone           <-chan struct{}
	dropAt         func(time.Time)
}

func newSession(box *sandbox, settings openRequest) *session {
	opened := &session{box: box, settings: settings, transferSlots: make(chan struct{}, transferSlots)}
	opened.commands = newCommandQueue(opened.measureRoom)
	opened.launchers = &launchers{box: box, spare: make(chan *child, 1)}
	opened.kernels, opened.followers = map[string]*kernel{}, map[string]*follower{}
	opened.activity.report = func(active bool) { box.update(func(s *state) { s.Attached = active }) }
	return opened
}

// measureRoom leaves out the spare launcher's threads, which the next command takes over.
func (s *session) measureRoom(processes []process) room {
	measured := room{threadLimit: int64(s.box.config.processes), freeThreads: int64(s.box.config.processes)}
	for _, listed := range processes {
		if !listed.ours && int64(listed.pid) != s.launchers.sparePID.Load() {
			measured.freeThreads -= int64(listed.threads)
		}
	}
	measured.freeMemory, measured.memoryLimit = s.box.kills.freeMemory(len(processes), s.box.config.scratch)
	return measured
}

func (s *session) resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.settings.WorkingDir, path)
}

func (s *session) environment(overrides map[string]string) map[string]string {
	env := environment(s.settings.Env)
	maps.Copy(env, overrides)
	return env
}

// swapFollower returns the one that was waiting for a run of that name.
func (s *session) swapFollower(runName string, next *follower) *follower {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	previous := s.followers[runName]
	if s.followers[runName] = next; next == nil {
		delete(s.followers, runName)
	}
	return previous
}

func (s *session) runFollowed(work *job) result {
	client := s.swapFollower(work.RunName, nil)
	if client == nil {
		return s.run(work, s.runs.join())
	}
	work.stdout, work.stderr = io.MultiWriter(work.stdout, client.stdout), io.MultiWriter(work.stderr, client.stderr)
	work.stdin = append(work.stdin, client.stdin)
	// A client that was killed cannot cancel its run through the API.
	cancel, operators := make(chan struct{}), work.cancel
	work.cancel, work.dropClientAt = cancel, client.dropAt
	go func() {
		select {
		case <-operators:
			client.dropAt(time.Now().Add(readerGrace))
		case <-client.gone:
		}
		close(cancel)
	}()
	ending := s.run(work, s.runs.join())
	client.ending <- ending
	return ending
}

// run carries out a job in its turn, with its files before and its outputs after.
func (s *session) run(work *job, turn *ticket) result {
	defer turn.leave()
	select {
	case <-turn.first:
	case <-work.cancel:
		return unstarted(errCancelled)
	case <-work.deadline():
		return unstarted(errors.New("another run kept the session busy for as long as this one's timeout"))
	}
	if len(work.Files) > 0 || work.WorkingDir != s.settings.WorkingDir {
		if err := writeInputs(work.WorkingDir, work.Files); err != nil {
			return unstarted(err)
		}
	}
	if work.dropClientAt != nil {
		work.dropClientAt(time.Now().Add(time.Duration(work.Limits.TimeoutSeconds)*time.Second + readerGrace))
	}
	before := takeSnapshot(work.WorkingDir, work.Outputs)
	ending := s.box.kills.during(func() result {
		if work.Source == nil {
			return s.runProcess(work, nil)
		}
		return s.runSource(work)
	})
	if ending.Outcome != notStarted {
		ending.collectOutputs(work, before)
	}
	return ending
}

func (s *session) runSource(work *job) result {
	name := work.Source.Language
	if name == "" {
		name = s.settings.DefaultLanguage
	}
	chosen, known := s.settings.Languages[name]
	if !known {
		offered := strings.Join(slices.Sorted(maps.Keys(s.settings.Languages)), ", ")
		return unstarted(fmt.Errorf("there is no language %q, but only %s", name, offered))
	}
	if chosen.Stateful && !work.Source.Standalone {
		return s.runInKernel(chosen, work)
	}
	if work.Source.Display {
		return unstarted(errors.New("display needs Python code that is not standalone"))
	}
	script, remove, err := saveSource(work, chosen.FileName)
	if err != nil {
		return unstarted(err)
	}
	defer remove()
	work.Command = slices.Concat(chosen.Command, []string{script}, work.Command)
	return s.runProcess(work, s.takeStandbyFor(work))
}

// saveSource never replaces a file of the session's. Only standalone code lies in the working folder,
// where it can import its neighbours, and where `git add` would find it.
func saveSource(work *job, name string) (script string, remove func(), err error) {
	for work.Source.Standalone {
		path := filepath.Join(work.WorkingDir, name)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, os.ErrExist) {
			name = "_" + name
			continue
		}
		if err != nil {
			break // The working folder may be read-only.
		}
		_, err = file.Write(work.Source.Text)
		if err = errors.Join(err, file.Close()); err != nil {
			os.Remove(path)
		}
		return name, func() { os.Remove(path) }, err
	}
	folder, err := os.MkdirTemp("", "run-")
	if err != nil {
		return "", nil, err
	}
	script, remove = filepath.Join(folder, name), func() { os.RemoveAll(folder) }
	if err = os.WriteFile(script, work.Source.Text, 0o644); err != nil {
		remove()
	}
	return script, remove, err
}

// takeStandbyFor gives the pool's interpreter to a job for which it is as good as a new one.
func (s *session) takeStandbyFor(work *job) *standby {
	waiting := s.box.standby
	if waiting == nil || waiting.interpreter == nil || waiting.child.exit.happened() {
		return nil
	}
	request := startRequest{Command: work.Command, WorkingDir: work.WorkingDir}
	entries, _ := os.ReadDir(work.WorkingDir)
	for _, entry := range entries {
		path := filepath.Join(work.WorkingDir, entry.Name())
		if entry.IsDir() {
			path = filepath.Join(path, "__init__.py")
		}
		request.Files = append(request.Files, inputFile{Path: path})
	}
	if !waiting.interpreter.canServe(request, s.environment(work.Env)) {
		return nil
	}
	s.box.standby = nil
	return waiting
}

// runProcess ends the job's processes at a timeout or cancel only.
func (s *session) runProcess(work *job, code *standby) result {
	if code == nil {
		defer s.launchers.refill()
		spawned, err := s.launchers.take()
		if err != nil {
			return unstarted(err)
		}
		code = &standby{child: spawned}
	}
	mark := beginLineage(code.child.exit.pid)
	work.starting()
	var refusal *launchError
	if errors.As(code.release(work.startRequest, s.environment(work.Env)), &refusal) {
		code.child.close()
		return refusal.result()
	}
	ending := s.box.supervise(code.child, work, func() { mark.killWith(code.child.exit) }, func() {})
	ending.noteUsage(code.runUsage(code.child.exit.used))
	return ending
}
