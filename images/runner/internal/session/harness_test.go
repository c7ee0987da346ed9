package session

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"sandboxrun.dev/runner/internal/isolation"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/mux"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

// Only a test that fails waits this long.
const testTimeout = 60 * time.Second

var testTree = process.NewTree()

// TestMain runs the tests as process 1 of a PID namespace, as the runner counts and signals every process in sight.
func TestMain(m *testing.M) {
	var err error
	switch {
	case len(os.Args) == 2 && os.Args[1] == "launch":
		err = process.Launch(nil)
	case len(os.Args) == 2 && os.Args[1] == "case":
		err = isolation.ServeCase(nil)
	case os.Getpid() != 1:
		err = rerunInNamespace()
	default:
		if err = syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""); err == nil {
			os.Exit(m.Run())
		}
	}
	var failed *exec.ExitError
	if errors.As(err, &failed) {
		os.Exit(1)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "These tests need user namespaces:", err)
		os.Exit(1)
	}
}

func rerunInNamespace() error {
	tests := exec.Command(os.Args[0], os.Args[1:]...)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	return tests.Run()
}

var startReaper = sync.OnceFunc(func() { go testTree.ReapForever() })

// openSession opens a session with the default process limit. Its processes end with the test.
func openSession(t *testing.T) *Session { return openSessionIn(t, t.TempDir()) }

func openSessionIn(t *testing.T, workingDir string) *Session {
	startReaper()
	request := protocol.OpenRequest{
		Instance: "instance", SessionUID: "session", WorkingDir: workingDir, DefaultLanguage: "python",
		Limits: protocol.Limits{TimeoutSeconds: 60, OutputsBytes: 1 << 20},
		Languages: map[string]protocol.Language{
			"python": {Command: []string{"python3"}, FileName: "main.py", Stateful: true},
			"sh":     {Command: []string{"sh"}, FileName: "main.sh"},
		},
	}
	t.Cleanup(testTree.KillAll)
	h := &job.Host{Tree: testTree, Cgroup: process.FindCgroup(os.DirFS("/")), Processes: 64, FileBytes: 64 << 20, Home: "/mnt/home"}
	return Open(h, &testOperator{}, request, nil)
}

// testOperator has the same frames to tell again and again.
type testOperator struct {
	attached atomic.Bool
}

func (o *testOperator) SetAttached(attached bool) { o.attached.Store(attached) }

func (o *testOperator) SendUpdates(_ <-chan struct{}, write func([]protocol.Frame) error) {
	for write([]protocol.Frame{{Kind: protocol.KindState, Payload: []byte("{}")}, {Kind: protocol.KindStdout, Payload: []byte("output")}}) == nil {
	}
}

// testClient is the client's end of an attachment.
type testClient struct {
	t        *testing.T
	to, from *os.File
	// A test holds this to stop all reading.
	reading sync.Mutex

	mutex  sync.Mutex
	calls  map[protocol.StreamAddress]*call
	nextID uint32
}

func connectClient(t *testing.T, s *Session) *testClient {
	runnerIn, to, errIn := os.Pipe()
	from, runnerOut, errOut := os.Pipe()
	if err := errors.Join(errIn, errOut); err != nil {
		t.Fatal(err)
	}
	go func() {
		s.ServeClient(runnerIn, runnerOut)
		runnerOut.Close()
	}()
	client := &testClient{t: t, to: to, from: from, calls: map[protocol.StreamAddress]*call{}}
	t.Cleanup(client.close)
	if greeting, err := protocol.ReadFrame(from); err != nil || greeting.Kind != protocol.KindHello || !bytes.Contains(greeting.Payload, []byte(`"multiplex":true`)) {
		t.Fatalf("got %v, %v", greeting, err)
	}
	go client.readForever()
	return client
}

func (c *testClient) close() {
	c.to.Close()
	c.from.Close()
}

func (c *testClient) readForever() {
	for reader := bufio.NewReader(c.from); ; {
		c.reading.Lock()
		c.reading.Unlock()
		address, received, err := protocol.ReadStreamFrame(reader)
		if err != nil {
			return
		}
		c.mutex.Lock()
		target := c.calls[address]
		c.mutex.Unlock()
		target.take(received)
	}
}

// call is the client's end of a stream. It grants output credit only when told to.
type call struct {
	client  *testClient
	address protocol.StreamAddress

	mutex sync.Mutex
	received
}

// received is all that has arrived on a stream.
type received struct {
	frames         []protocol.Frame
	stdout, stderr []byte
	entries        []protocol.Entry
	ready          bool
	answer         *protocol.Done
	// The cost of the output so far, and the credit left in each direction.
	cost, outputCredit, inputCredit int
	granting                        bool
}

func (c *testClient) open(request protocol.Request) *call {
	c.mutex.Lock()
	c.nextID++
	address := protocol.StreamAddress{Multiplexed: true, ID: c.nextID}
	c.mutex.Unlock()
	return c.openAt(address, mux.InitialInputWindow, request)
}

func (c *testClient) openUnwrapped(request protocol.Request) *call {
	return c.openAt(protocol.StreamAddress{}, mux.MaxInputWindow, request)
}

func (c *testClient) openAt(address protocol.StreamAddress, inputCredit int, request protocol.Request) *call {
	opened := &call{client: c, address: address, received: received{inputCredit: inputCredit, outputCredit: mux.InitialOutputCredit}}
	c.mutex.Lock()
	c.calls[address] = opened
	c.mutex.Unlock()
	opened.send(protocol.KindRequest, protocol.Marshal(request))
	return opened
}

func (c *call) send(kind protocol.Kind, payload []byte) {
	_, _ = c.client.to.Write(append(c.address.AppendHeader(nil, kind, len(payload)), payload...))
}

// take fails the test at any frame that breaks the protocol.
func (c *call) take(next protocol.Frame) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.answer != nil {
		c.client.t.Errorf("a frame of kind %d came after DONE", next.Kind)
	}
	switch next.Kind {
	case protocol.KindDone:
		_ = json.Unmarshal(next.Payload, &c.answer)
		return
	case protocol.KindReady:
		c.ready = true
		return
	case protocol.KindCredit:
		c.inputCredit += int(binary.BigEndian.Uint32(next.Payload))
		return
	case protocol.KindOut:
		c.stdout = append(c.stdout, next.Payload...)
	case protocol.KindErr:
		c.stderr = append(c.stderr, next.Payload...)
	case protocol.KindEntry:
		var announced protocol.Entry
		_ = json.Unmarshal(next.Payload, &announced)
		c.entries = append(c.entries, announced)
	}
	if c.address.Multiplexed && c.outputCredit <= 0 {
		c.client.t.Errorf("a frame of kind %d came without credit", next.Kind)
	}
	cost := max(len(next.Payload), 4096)
	c.frames, c.cost, c.outputCredit = append(c.frames, next), c.cost+cost, c.outputCredit-cost
	if c.granting && c.address.Multiplexed {
		c.grant()
	}
}

func (c *call) grant() {
	if owed := mux.InitialOutputCredit - c.outputCredit; owed > 0 {
		c.outputCredit += owed
		c.send(protocol.KindCredit, binary.BigEndian.AppendUint32(nil, uint32(owed)))
	}
}

func (c *call) seen() received {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.received
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened:", what)
		}
	}
}

func (c *call) await(what string, condition func(received) bool) received {
	c.client.t.Helper()
	eventually(c.client.t, what, func() bool { return condition(c.seen()) })
	return c.seen()
}

func (c *call) awaitDone() received {
	c.client.t.Helper()
	return c.await("DONE", func(r received) bool { return r.answer != nil })
}

func (c *call) awaitOutput() received {
	c.client.t.Helper()
	return c.await("output", func(r received) bool { return len(r.stdout) > 0 })
}

func (c *call) awaitNoCredit() received {
	c.client.t.Helper()
	return c.await("the credit is used up", func(r received) bool { return r.outputCredit <= 0 })
}

// finish reads the stream to its end, and grants credit as it goes.
func (c *call) finish() received {
	c.client.t.Helper()
	c.mutex.Lock()
	if c.granting = true; c.address.Multiplexed {
		c.grant()
	}
	c.mutex.Unlock()
	return c.awaitDone()
}

// feed sends frames as the credit allows.
func (c *call) feed(frames ...protocol.Frame) {
	c.client.t.Helper()
	for _, next := range frames {
		if next.Kind != protocol.KindInputEnd {
			c.await("input credit", func(r received) bool { return r.inputCredit > 0 || r.answer != nil })
			c.mutex.Lock()
			c.inputCredit -= max(len(next.Payload), 4096)
			c.mutex.Unlock()
		}
		c.send(next.Kind, next.Payload)
	}
}

func shell(script string) protocol.Request {
	return protocol.Request{Operation: "exec", Job: protocol.StartRequest{Command: []string{"sh", "-c", script}}}
}

func python(code string) protocol.Request {
	return protocol.Request{Operation: "run", Job: protocol.StartRequest{Source: &protocol.Source{Text: []byte(code)}}}
}

func withTimeout(request protocol.Request, seconds int) protocol.Request {
	request.Job.Limits.TimeoutSeconds = seconds
	return request
}

func withInput(request protocol.Request) protocol.Request {
	request.StreamInput = true
	return request
}

// expectOutput wants an exit with code 0.
func (c *call) expectOutput(want string) protocol.Result {
	c.client.t.Helper()
	got := c.finish()
	ending := got.answer.Result
	if ending == nil || ending.Outcome != protocol.Exited || *ending.ExitCode != 0 || string(got.stdout) != want {
		c.client.t.Fatalf("got %.200q, stderr %q, answer %s; want %.200q", got.stdout, got.stderr, protocol.Marshal(got.answer), want)
	}
	return *ending
}

func isAlive(t *testing.T, printedPID []byte) bool {
	var pid int
	if _, err := fmt.Sscan(string(printedPID), &pid); err != nil {
		t.Fatalf("%q is no process ID", printedPID)
	}
	return syscall.Kill(pid, 0) == nil
}
