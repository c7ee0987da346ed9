package isolation

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"

	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/memory"
	"sandboxrun.dev/runner/internal/process"
)

const (
	// These bound the waits for a first process that other code has stopped, or that is stuck in a mount.
	startTimeout, killTimeout = 20 * time.Second, 5 * time.Second
	// InitPID is the process that only keeps a case's PID namespace alive.
	InitPID = 1
)

// report is a line of JSON from a case's first process or its parent. The case's code can reach neither's socket.
type report struct {
	// The first report has the call that failed, or else the helpers: the threads in the user namespace that are not
	// the code's.
	FailedCall, Errno, Helpers int
	// The second has one of these. Either may have the use so far.
	Launch *process.LaunchError
	Status *syscall.WaitStatus
	Used   process.Usage
}

// Exit is how a case's first process ended.
type Exit struct {
	// Failure is set if the command could not be run.
	Failure *process.LaunchError
	Status  syscall.WaitStatus
	Used    process.Usage
}

// Enclosure is one case's namespaces, with a first process that waits for its launch.
type Enclosure struct {
	Stdin, Stdout, Stderr *os.File
	// Exited gives one value, once the first process has ended.
	Exited chan Exit
	// SetupCpu is what the first process used for its mounts, which is not the code's use.
	SetupCpu time.Duration

	view         *View
	socket       *net.UnixConn
	volume, proc *os.File
	helpers      int
	// template is nil for a command.
	template *Template
	kill     func()
	// ancestor is the runner's child from which the case descends.
	ancestor int
	// ended is closed when the socket has ended, which the init's death brings about.
	ended chan struct{}
}

// open makes the case's pipes and socket, has begin hand their other ends to a first process, and waits for that.
func (e *Enclosure) open(begin func(files []uintptr) (sent calls, err error)) error {
	e.Exited, e.ended = make(chan Exit, 1), make(chan struct{})
	var socket *os.File
	theirs, err := process.OpenLinks(
		process.PipeTo(&e.Stdin), process.PipeFrom(&e.Stdout), process.PipeFrom(&e.Stderr), process.SocketPair(&socket))
	var sent calls
	if err == nil {
		e.socket, err = asConnection(socket)
	}
	if err == nil {
		sent, err = begin(theirs)
	}
	process.CloseAll(theirs)
	if err == nil {
		err = e.awaitReady(sent)
	}
	if err != nil {
		if e.kill != nil {
			e.kill()
		}
		e.closeUnused()
		return err
	}
	go e.awaitExit()
	return nil
}

func asConnection(socket *os.File) (*net.UnixConn, error) {
	defer socket.Close()
	connection, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	return connection.(*net.UnixConn), nil
}

func (e *Enclosure) awaitReady(sent calls) error {
	_ = e.socket.SetReadDeadline(time.Now().Add(startTimeout))
	defer e.socket.SetReadDeadline(time.Time{})
	line, received, err := process.ReceiveFiles(e.socket, 2)
	if len(received) == 2 {
		e.volume, e.proc = received[0], received[1]
	}
	var first report
	if err == nil {
		err = json.NewDecoder(bytes.NewReader(line)).Decode(&first)
	}
	if first.Errno != 0 {
		return sent.failure(first.FailedCall, syscall.Errno(first.Errno))
	}
	if err != nil || e.proc == nil {
		return fmt.Errorf("the case's first process did not start: %w", cmp.Or(err, io.ErrUnexpectedEOF))
	}
	e.helpers, e.SetupCpu = first.Helpers, first.Used.Cpu
	return nil
}

func (e *Enclosure) awaitExit() {
	defer close(e.ended)
	var last report
	reader := bufio.NewReaderSize(e.socket, 512)
	_ = json.NewDecoder(reader).Decode(&last)
	// Without a status, the init has died and has taken the case along.
	exit := Exit{Failure: last.Launch, Status: syscall.WaitStatus(syscall.SIGKILL), Used: last.Used}
	if last.Status != nil {
		exit.Status = *last.Status
	}
	e.Exited <- exit
	_, _ = io.Copy(io.Discard, reader)
}

func send(socket io.Writer, message []byte) error {
	_, err := socket.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	return err
}

// Program is what a case runs.
type Program struct {
	Command []string
	Env     map[string]string
	// The most processes and threads, and the largest file.
	Processes, FileBytes uint64
	Mark                 process.Lineage
}

// Launch starts the code. A failure shows in Exited.
func (e *Enclosure) Launch(program Program) {
	// Linux counts a user namespace's threads, and gVisor those of the whole sandbox.
	others := uint64(e.helpers)
	if machine := (syscall.Sysinfo_t{}); memory.IsUnderGVisor() && syscall.Sysinfo(&machine) == nil {
		if others = uint64(machine.Procs); e.template != nil {
			others--
		}
	}
	program.Processes += others
	if e.template != nil {
		_ = send(e.socket, e.template.launchOrder(program))
		return
	}
	_ = json.NewEncoder(e.socket).Encode(process.LaunchRequest{
		Command: program.Command, Env: process.EnvironmentList(program.Env), WorkingDir: e.view.folders[0],
		Processes: program.Processes, FileBytes: program.FileBytes, Mark: program.Mark,
	})
}

func throughDescriptor(folder *os.File) string {
	return "/proc/self/fd/" + strconv.Itoa(int(folder.Fd()))
}

// Volume is the root of the case's volume, which the case itself cannot reach. It outlives the case, until Close.
func (e *Enclosure) Volume() string { return throughDescriptor(e.volume) + "/" }

// Path is where the runner finds a path of the case's own folders.
func (e *Enclosure) Path(path string) (string, error) {
	relative, found := e.view.locate(filepath.Clean(path))
	if !found {
		return "", fmt.Errorf("%s is outside the case's own folders", path)
	}
	return e.Volume() + relative, nil
}

// Processes lists the case's processes, with its init, by their IDs in its namespace.
func (e *Enclosure) Processes() []process.Info {
	if e.view.sharesProc {
		return innermost(e.ancestor)
	}
	return process.ListIn(throughDescriptor(e.proc))
}

// Kill returns once no process of the case is left.
func (e *Enclosure) Kill() {
	e.kill()
	select {
	case <-e.ended:
	case <-time.After(killTimeout):
		if e.template != nil {
			e.template.kill()
		}
		e.socket.Close()
		<-e.ended
	}
	if e.view.sharesProc && e.template != nil {
		// The template has waited for them all, and a shared /proc may show the next case's init by now.
		return
	}
	// The socket can end before the other processes have.
	for deadline := time.Now().Add(killTimeout); len(e.Processes()) > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

func (e *Enclosure) closeUnused() {
	e.Stdout.Close()
	e.Stderr.Close()
	e.Close()
}

// Close frees the case's volume. Stdout and Stderr are their reader's to close.
func (e *Enclosure) Close() {
	for _, file := range []*os.File{e.Stdin, e.volume, e.proc} {
		file.Close()
	}
	if e.socket != nil {
		e.socket.Close()
	}
}
