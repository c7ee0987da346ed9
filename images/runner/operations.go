package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

// The JSON payloads of an attachment. The client's side is in sandboxrun/client.

// hello has no session in any other Pod, and the runner then hangs up.
type hello struct {
	SessionUID string `json:"sessionUID"`
	// Of a run that names none.
	TimeoutSeconds int `json:"timeoutSeconds,omitempty"`
	// The runner understands STREAM frames.
	Multiplex bool `json:"multiplex,omitempty"`
}

type attachRequest struct {
	Operation string `json:"operation"`
	// Of run, exec and follow.
	Job         startRequest `json:"job"`
	StreamInput bool         `json:"streamInput"`
	Terminal    *windowSize  `json:"terminal"`
	// Of exec: send READY when the command leaves the queue, as its timeout counts from then.
	ReportStart bool `json:"reportStart"`
	// Of upload, download, read and list.
	Path  string   `json:"path"`
	Name  string   `json:"name"`
	Globs []string `json:"globs"`
	// Of connect.
	Port uint16 `json:"port"`
}

// done is the last frame of each operation.
type done struct {
	Result *result `json:"result,omitempty"`
	Error  string  `json:"error,omitempty"`
	Errno  int     `json:"errno,omitempty"`
}

// The largest OUT frame of a port.
const portFrameBytes = 64 << 10

// operation is one request of an attached client.
type operation struct {
	attachRequest
	client *stream
	// Of run and exec: the place in the queue.
	ticket *ticket
}

// beginOperation takes the operation's place in its queue before it returns, as goroutines start in any order.
func (s *session) beginOperation(client *stream, request []byte) {
	op := &operation{client: client}
	err := json.Unmarshal(request, &op.attachRequest)
	switch op.Operation {
	case "run":
		op.ticket, client.batched = s.runs.join(), true
	case "exec":
		op.ticket = s.commands.waiting.join()
	}
	s.activity.begin()
	go func() {
		defer s.activity.end()
		var ending *result
		if err == nil {
			ending, err = op.dispatch(s)
		}
		if op.ticket != nil {
			op.ticket.leave()
		}
		client.finish(ending, err)
	}()
}

func (op *operation) dispatch(s *session) (*result, error) {
	switch op.Operation {
	case "run", "exec":
		return op.execute(s)
	case "follow":
		return op.follow(s)
	case "watch":
		return nil, op.watch(s.box)
	case "upload", "download", "read", "list":
		return nil, op.transfer(s)
	case "connect":
		return nil, op.connect()
	}
	return nil, fmt.Errorf("this session's runner has no operation %q", op.Operation)
}

func (op *operation) transfer(s *session) error {
	files, path := beginTransfer(op.client, s.transferSlots), s.resolve(op.Path)
	defer files.end()
	switch op.Operation {
	case "upload":
		return files.receiveFiles(path, op.Name, strings.HasSuffix(op.Path, "/"))
	case "download":
		return files.sendFiles(path, op.Globs)
	case "read":
		return files.sendFile(path, "", 0)
	}
	return files.listFolder(path)
}

func (op *operation) input() io.WriterTo {
	if op.StreamInput {
		return op.client
	}
	return bytes.NewReader(op.Job.Stdin)
}

// execute runs code in its turn, or a command beside whatever else is going on.
func (op *operation) execute(s *session) (*result, error) {
	work := &job{startRequest: op.Job, stdin: []io.WriterTo{op.input()}, cancel: op.client.aborted, starting: func() {}}
	work.stdout, work.stderr = op.client.writer(kindOut), op.client.writer(kindErr)
	work.WorkingDir = s.resolve(work.WorkingDir)
	if len(work.Command) == 0 && (work.Source == nil || op.Operation == "exec") {
		return nil, errors.New("the command is empty")
	}
	var ending result
	if op.Operation == "exec" {
		ending = op.runCommand(s, work)
	} else {
		if work.Limits.TimeoutSeconds == 0 {
			work.Limits.TimeoutSeconds = s.settings.Limits.TimeoutSeconds
		}
		work.dropClientAt = op.client.dropAt
		work.Limits.OutputsBytes = s.settings.Limits.OutputsBytes
		ending = s.run(work, op.ticket)
	}
	return &ending, nil
}

func (op *operation) runCommand(s *session, work *job) result {
	admitted, err := s.commands.admit(op.ticket, work.cancel)
	if err != nil {
		return unstarted(err)
	}
	defer admitted.end()
	work.started = admitted.started
	if op.ReportStart {
		op.client.sendControl(kindReady, nil)
	}
	return s.box.kills.during(func() result {
		if op.Terminal != nil {
			return s.runOnTerminal(work, *op.Terminal, op.client.resizes)
		}
		return s.runProcess(work, nil)
	})
}

// follow waits for the operator to bring a run of some name.
func (op *operation) follow(s *session) (*result, error) {
	client := op.client
	waiting := &follower{op.input(), client.writer(kindOut), client.writer(kindErr), make(chan result, 1), client.aborted, client.dropAt}
	s.swapFollower(op.Job.RunName, waiting)
	client.sendControl(kindReady, nil)
	select {
	case ending := <-waiting.ending:
		return &ending, nil
	case <-client.aborted:
		s.swapFollower(op.Job.RunName, nil)
		return nil, errAborted
	}
}

// watch tells the client all that the operator is told. Unlike a follower, a slow one holds up no run.
func (op *operation) watch(box *sandbox) error {
	report(box, op.client.aborted, func(frames []frame) error {
		for _, next := range frames {
			if err := op.client.send(next.kind, next.payload); err != nil {
				return err
			}
		}
		return nil
	})
	return errAborted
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
	op.client.sendControl(kindReady, nil)
	go func() {
		_, _ = op.client.WriteTo(server)
		_ = server.CloseWrite()
	}()
	go func() {
		<-op.client.aborted
		server.Close()
	}()
	return op.client.sendAll(server, portFrameBytes)
}
