package session

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/mux"
	"sandboxrun.dev/runner/internal/protocol"
)

// portFrameBytes is the size of a port's largest OUT frame.
const portFrameBytes = 64 << 10

var errEmptyCommand = errors.New("the command is empty")

// operation is one request of an attached client.
type operation struct {
	protocol.Request
	client *mux.Stream
	// ticket is the place of a run or a command in its queue.
	ticket *ticket
}

// ServeClient greets an attached client, and carries out its operations until it disconnects.
func (s *Session) ServeClient(from io.ReadCloser, to io.Writer) {
	greeting := protocol.Hello{SessionUID: s.settings.SessionUID, TimeoutSeconds: s.settings.Limits.TimeoutSeconds, Multiplex: true}
	if _, err := to.Write(protocol.AppendMessage(nil, protocol.KindHello, greeting)); err == nil {
		mux.Serve(from, to, &s.inputBudget, s.beginOperation)
	}
}

// beginOperation takes the operation's place in its queue before it returns, as goroutines start in any order.
func (s *Session) beginOperation(client *mux.Stream, request []byte) {
	op := &operation{client: client}
	err := json.Unmarshal(request, &op.Request)
	switch op.Operation {
	case "run", "case":
		op.ticket, client.Batched = s.runs.join(), true
	case "restore":
		op.ticket = s.runs.join()
	case "exec", "spawn":
		op.ticket = s.commands.waiting.join()
	}
	s.activity.begin()
	go func() {
		defer s.activity.end()
		var answer protocol.Done
		if err == nil {
			err = s.awaitRelease(client)
		}
		if err == nil {
			answer, err = op.dispatch(s)
		}
		if op.ticket != nil {
			op.ticket.leave()
		}
		client.Finish(answer, err)
	}()
}

func (op *operation) dispatch(s *Session) (answer protocol.Done, err error) {
	switch op.Operation {
	case "run", "case", "exec":
		answer.Result, err = op.execute(s)
	case "follow":
		answer.Result, err = op.follow(s)
	case "watch":
		err = op.watch(s.operator)
	case "upload", "download", "read", "list":
		err = op.transfer(s)
	case "snapshot":
		return op.snapshot(s.host.Snapshots)
	case "restore":
		err = op.restore(s)
	case "connect":
		err = op.connect()
	case "spawn":
		return op.spawn(s)
	case "processes":
		answer.Processes = s.backgrounds.list()
	case "entries":
		err = op.onEntries(s)
	case "reset":
		s.resetContext(op.Context)
	case "process", "output", "send", "kill", "resize":
		return op.onProcess(s)
	default:
		err = fmt.Errorf("this session's runner has no operation %q", op.Operation)
	}
	return answer, err
}

func (op *operation) transfer(s *Session) error {
	transfer, path := beginTransfer(op.client, s.transferSlots), s.resolve(op.Path)
	defer transfer.end()
	switch op.Operation {
	case "upload":
		return transfer.receiveFiles(path, op.Name, strings.HasSuffix(op.Path, "/"), s.host)
	case "download":
		return transfer.sendFiles(path, op.Globs)
	case "read":
		return transfer.sendFile(path, "", 0)
	}
	return transfer.listFolder(path)
}

func (op *operation) input() io.WriterTo {
	if op.StreamInput {
		return op.client
	}
	return bytes.NewReader(op.Job.Stdin)
}

// execute runs code in its turn, or a command beside whatever else is going on.
func (op *operation) execute(s *Session) (*protocol.Result, error) {
	work := &job.Job{StartRequest: op.Job, Input: []io.WriterTo{op.input()}, Cancel: op.client.Aborted, Starting: func() {}}
	work.Stdout, work.Stderr = op.client.Writer(protocol.KindOut), op.client.Writer(protocol.KindErr)
	// A batch is the operator's to send.
	work.WorkingDir, work.Batch = s.resolve(work.WorkingDir), nil
	work.Context, work.Detailed = op.Context, op.Detailed
	for _, list := range [][]protocol.InputFile{work.Files, op.Case.Data} {
		for index, file := range list {
			list[index].Path = s.resolve(file.Path)
		}
	}
	if len(work.Command) == 0 && (work.Source == nil || op.Operation == "exec") {
		return nil, errEmptyCommand
	}
	var ending protocol.Result
	if op.Operation == "exec" {
		ending = op.runCommand(s, work)
	} else {
		if work.Limits.TimeoutSeconds == 0 {
			work.Limits.TimeoutSeconds = s.settings.Limits.TimeoutSeconds
		}
		work.DropClientAt = op.client.DropAt
		work.Limits.OutputsBytes = s.settings.Limits.OutputsBytes
		if op.Operation == "case" {
			ending = s.runCase(work, op.Case, op.ticket)
		} else {
			ending = s.run(work, op.ticket)
		}
	}
	return &ending, nil
}

func (op *operation) runCommand(s *Session, work *job.Job) protocol.Result {
	admitted, err := s.commands.admit(op.ticket, work.Cancel)
	if err != nil {
		return protocol.Unstarted(err)
	}
	defer admitted.end()
	work.Started = admitted.started
	if op.ReportStart {
		op.client.SendControl(protocol.KindReady, nil)
	}
	return s.host.Cgroup.WatchKills(func() protocol.Result {
		if op.Terminal != nil {
			return s.runOnTerminal(work, *op.Terminal, op.client.Resizes)
		}
		return s.runProcess(work, nil)
	})
}

// follow waits for the operator to start the run of a given name, and sends its whole output.
func (op *operation) follow(s *Session) (*protocol.Result, error) {
	client := op.client
	waiting := &follower{
		stdin: op.input(), stdout: client.Writer(protocol.KindOut), stderr: client.Writer(protocol.KindErr),
		ending: make(chan protocol.Result, 1), gone: client.Aborted, dropAt: client.DropAt,
	}
	s.swapFollower(op.Job.RunName, waiting)
	client.SendControl(protocol.KindReady, nil)
	select {
	case ending := <-waiting.ending:
		return &ending, nil
	case <-client.Aborted:
		s.swapFollower(op.Job.RunName, nil)
		return nil, mux.ErrAborted
	}
}

// watch tells the client all that the operator is told. Unlike a follower, a slow one holds up no run.
func (op *operation) watch(operator operatorLink) error {
	operator.SendUpdates(op.client.Aborted, func(frames []protocol.Frame) error {
		for _, next := range frames {
			if err := op.client.Send(next.Kind, next.Payload); err != nil {
				return err
			}
		}
		return nil
	})
	return mux.ErrAborted
}

func (op *operation) connect() error {
	port := strconv.Itoa(int(op.Port))
	connection, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		var errIPv6 error
		if connection, errIPv6 = net.Dial("tcp", net.JoinHostPort("::1", port)); errIPv6 != nil {
			return err
		}
	}
	server := connection.(*net.TCPConn)
	op.client.SendControl(protocol.KindReady, nil)
	go func() {
		_, _ = op.client.WriteTo(server)
		_ = server.CloseWrite()
	}()
	go func() {
		<-op.client.Aborted
		server.Close()
	}()
	return op.client.SendAll(server, portFrameBytes)
}
