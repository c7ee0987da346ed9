package session

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/mux"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

const (
	// Each process may hold a tail, so their numbers are bounded.
	maxRunningProcesses = 64
	maxEndedProcesses   = 32
	maxListedCommand    = 1000
	maxNoteBytes        = 8 << 10
	// A paced process waits this long for its first reader.
	firstReaderTime = 10 * time.Second
)

// background is a command that belongs to the session, and not to the client that started it.
type background struct {
	info   protocol.ProcessInfo
	first  *process.Handle
	mark   process.Lineage
	output tail
	// awaited stands in for the first reader of a paced process.
	awaited *reader
	resizes chan protocol.WindowSize
	// Senders write here, and the job copies it to the process's stdin.
	input  *io.PipeWriter
	ended  chan struct{}
	ending protocol.Result // set once ended is closed
}

func (b *background) describe() protocol.ProcessInfo {
	described := b.info
	if chans.IsClosed(b.ended) {
		described.Result = &b.ending
	}
	return described
}

// backgrounds are a session's background processes, oldest first.
type backgrounds struct {
	mutex sync.Mutex
	known []*background
	// ended is in the order of their endings.
	ended   []*background
	running int
}

func (all *backgrounds) reserve() error {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	if all.running == maxRunningProcesses {
		return fmt.Errorf("%d background processes are running, which is the most", maxRunningProcesses)
	}
	all.running++
	return nil
}

func (all *backgrounds) add(started *background) {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	all.known = append(all.known, started)
}

// release gives a reservation back. If too many processes have ended, it forgets the one that ended first.
func (all *backgrounds) release(finished *background) {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	if all.running--; slices.Contains(all.known, finished) {
		all.ended = append(all.ended, finished)
	}
	if len(all.ended) > maxEndedProcesses {
		all.known = slices.DeleteFunc(all.known, func(each *background) bool { return each == all.ended[0] })
		all.ended = slices.Delete(all.ended, 0, 1)
	}
}

func (all *backgrounds) list() (described []protocol.ProcessInfo) {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	for _, each := range all.known {
		described = append(described, each.describe())
	}
	return described
}

// find takes an ID, or "pid:" and the PID of a process that is running.
func (all *backgrounds) find(id string) (*background, error) {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	isMeant := func(each *background) bool {
		return each.info.ID == id || (id == "pid:"+strconv.Itoa(each.info.PID) && !chans.IsClosed(each.ended))
	}
	if index := slices.IndexFunc(all.known, isMeant); index >= 0 {
		return all.known[index], nil
	}
	return nil, fmt.Errorf("%q: %w", id, syscall.ESRCH)
}

func listedCommand(command []string) (words []string) {
	room := maxListedCommand
	for _, word := range command {
		if room > 0 {
			words, room = append(words, strings.Clone(word[:min(len(word), room)])), room-len(word)-1
		}
	}
	return words
}

// spawn answers once the command has started, or with the result of one that could not. A running process keeps the
// session from being idle.
func (op *operation) spawn(s *Session) (protocol.Done, error) {
	if len(op.Job.Command) == 0 {
		return protocol.Done{}, errEmptyCommand
	}
	admitted, err := s.commands.admit(op.ticket, op.client.Aborted)
	if err == nil {
		if err = s.backgrounds.reserve(); err != nil {
			admitted.end()
		}
	}
	if err != nil {
		ending := protocol.Unstarted(err)
		return protocol.Done{Result: &ending}, nil
	}
	sent, input := io.Pipe()
	if op.CloseInput {
		input.Close()
	}
	spawned, started := &background{input: input, ended: make(chan struct{})}, make(chan struct{})
	if spawned.resizes = make(chan protocol.WindowSize); op.Paced {
		spawned.awaited = spawned.output.pace(0)
		time.AfterFunc(firstReaderTime, spawned.awaited.leave)
	}
	work := &job.Job{
		StartRequest: op.Job, Input: []io.WriterTo{bytes.NewReader(op.Job.Stdin), pipeInput{sent}}, Starting: func() {},
		Stdout: spawned.output.writer(protocol.KindOut), Stderr: spawned.output.writer(protocol.KindErr),
	}
	work.WorkingDir = s.resolve(work.WorkingDir)
	work.Started = func(first *process.Handle, mark process.Lineage) {
		admitted.started(first, mark)
		// The ID is random, so that one from before a resume names no other process.
		id := strings.ToLower(rand.Text()[:8])
		spawned.info = protocol.ProcessInfo{ID: id, PID: first.PID, Command: listedCommand(work.Command), StartTime: time.Now().Unix()}
		if len(op.Note) <= maxNoteBytes {
			spawned.info.Note = op.Note
		}
		spawned.first, spawned.mark = first, mark
		s.backgrounds.add(spawned)
		close(started)
	}
	s.activity.begin()
	go func() {
		defer s.activity.end()
		spawned.ending = s.host.Cgroup.WatchKills(func() protocol.Result {
			if op.Terminal != nil {
				return s.runOnTerminal(work, *op.Terminal, spawned.resizes)
			}
			return s.runProcess(work, nil)
		})
		admitted.end()
		sent.Close()
		close(spawned.ended)
		s.backgrounds.release(spawned)
	}()
	select {
	case <-started:
	case <-spawned.ended:
	}
	if !chans.IsClosed(started) {
		return protocol.Done{Result: &spawned.ending}, nil
	}
	return protocol.Done{Processes: []protocol.ProcessInfo{spawned.describe()}}, nil
}

// pipeInput copies what clients send. Once the process has closed its stdin, their writes fail.
type pipeInput struct{ *io.PipeReader }

func (in pipeInput) WriteTo(target io.Writer) (int64, error) {
	defer in.Close()
	// The wrapper keeps io.Copy from splice, as in the bridge.
	return io.Copy(struct{ io.Writer }{target}, in.PipeReader)
}

// onProcess carries out an operation on one background process, and describes it afterwards.
func (op *operation) onProcess(s *Session) (answer protocol.Done, err error) {
	found, err := s.backgrounds.find(op.ID)
	if err != nil {
		return answer, err
	}
	switch op.Operation {
	case "output":
		answer.OutputCut, err = found.sendOutput(op.client, op.Request)
	case "send":
		err = found.receiveInput(op.client, op.CloseInput)
	case "resize":
		err = found.resize(op.Terminal)
	case "kill":
		found.kill(syscall.Signal(op.Signal), op.client.Aborted)
	}
	answer.Processes = []protocol.ProcessInfo{found.describe()}
	return answer, err
}

// sendOutput sends what is kept, and with follow all that comes until the process ends. It tells whether any is missing.
func (b *background) sendOutput(client *mux.Stream, asked protocol.Request) (isCut bool, err error) {
	offset, end := int64(0), b.output.end()
	if asked.FromEnd {
		offset = end
	}
	var place *reader
	if asked.Paced {
		place = b.output.pace(offset)
		defer place.leave()
		if b.awaited.leave(); asked.FromEnd {
			client.SendControl(protocol.KindReady, nil)
		}
	}
	for asked.Follow || offset < end {
		hadEnded := chans.IsClosed(b.ended)
		next, grown := b.output.next(offset)
		switch {
		case grown == nil:
			if err := client.Send(next.kind, next.data); err != nil {
				return isCut, err
			}
			isCut, offset = isCut || next.offset > offset, next.offset+int64(len(next.data))
			place.moveTo(offset)
		case hadEnded:
			return isCut, nil
		default:
			select {
			case <-grown:
			case <-b.ended:
			case <-client.Aborted:
				return isCut, mux.ErrAborted
			}
		}
	}
	return isCut, nil
}

// resize returns once the terminal's job has taken the size.
func (b *background) resize(size *protocol.WindowSize) error {
	if size == nil {
		return errors.New("no size is given")
	}
	select {
	case b.resizes <- *size:
	case <-b.ended:
	case <-time.After(time.Second):
		return errors.New("the process has no terminal")
	}
	return nil
}

// receiveInput returns at an abort, even if the process does not read.
func (b *background) receiveInput(client *mux.Stream, thenClose bool) error {
	errClosed := errors.New("the process has ended, or its input is closed")
	copied := make(chan error, 1)
	go func() {
		_, err := client.WriteTo(b.input)
		copied <- err
	}()
	select {
	case err := <-copied:
		if errors.Is(err, io.ErrClosedPipe) {
			return errClosed
		} else if err != nil {
			return err
		}
	case <-client.Aborted:
		return mux.ErrAborted
	}
	if thenClose {
		b.input.Close()
	}
	return nil
}

// kill also reaches what an ended process has left behind.
func (b *background) kill(signal syscall.Signal, aborted <-chan struct{}) {
	pids := b.mark.Members(0)
	// The first process may have changed its mark. Once it has ended, its ID may be another's.
	if !b.first.HasEnded() && !slices.Contains(pids, b.first.PID) {
		pids = append(pids, b.first.PID)
	}
	if process.SignalAll(pids, signal); signal == syscall.SIGKILL {
		b.mark.Kill(0)
		select {
		case <-b.ended:
		case <-aborted:
		}
	}
}
