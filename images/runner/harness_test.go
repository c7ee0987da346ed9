package main

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Only a test that fails waits this long.
const testPatience = 60 * time.Second

var testTree = newProcessTree()

// TestMain runs the tests as process 1 of a PID namespace, as the runner counts and signals every process in sight.
func TestMain(m *testing.M) {
	var err error
	switch {
	case len(os.Args) == 2 && os.Args[1] == "launch":
		err = launch(nil)
	case os.Getenv("RUNNER_TEST_NAMESPACE") == "":
		err = rerunInNamespace()
	case os.Getpid() != 1:
		os.Exit(m.Run())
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
	tests.Env = append(os.Environ(), "RUNNER_TEST_NAMESPACE=1")
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	return tests.Run()
}

var startReaper = sync.OnceFunc(func() { go testTree.reapForever() })

// openSession opens a session with the default process limit. Its processes end with the test.
func openSession(t *testing.T) *session {
	if os.Getpid() != 1 {
		t.Fatal("a session needs a PID namespace of its own")
	}
	startReaper()
	box := newSandbox(settings{processes: 64, fileBytes: 64 << 20}, "instance", "boot")
	box.tree, box.state.Filtered = testTree, true
	request := openRequest{
		Instance: "instance", SessionUID: "session", WorkingDir: t.TempDir(), DefaultLanguage: "python",
		Limits: runLimits{TimeoutSeconds: 60, OutputsBytes: 1 << 20},
		Languages: map[string]language{
			"python": {Command: []string{"python3"}, FileName: "main.py", Stateful: true},
			"sh":     {Command: []string{"sh"}, FileName: "main.sh"},
		},
	}
	if err := box.handle(frame{kindOpen, marshal(request)}); err != nil || box.session == nil {
		t.Fatal("the session did not open:", err)
	}
	t.Cleanup(testTree.killAll)
	return box.session
}

// testClient is the client's end of an attachment.
type testClient struct {
	t        *testing.T
	to, from *os.File
	// A test holds this to stop all reading.
	reading sync.Mutex

	mutex  sync.Mutex
	calls  map[streamAddress]*call
	nextID uint32
}

func connectClient(t *testing.T, s *session) *testClient {
	runnerIn, to, errIn := os.Pipe()
	from, runnerOut, errOut := os.Pipe()
	if err := errors.Join(errIn, errOut); err != nil {
		t.Fatal(err)
	}
	go func() {
		serveStreams(runnerIn, runnerOut, &s.inputBudget, s.beginOperation)
		runnerOut.Close()
	}()
	client := &testClient{t: t, to: to, from: from, calls: map[streamAddress]*call{}}
	t.Cleanup(client.close)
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
		address, received, err := readStreamFrame(reader)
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
	address streamAddress

	mutex sync.Mutex
	received
}

// received is all that has arrived on a stream.
type received struct {
	frames         []frame
	stdout, stderr []byte
	entries        []entry
	ready          bool
	answer         *done
	// The cost of the output so far, and the credit left in each direction.
	cost, outputCredit, inputCredit int
	granting                        bool
}

func (c *testClient) open(request attachRequest) *call {
	c.mutex.Lock()
	c.nextID++
	address := streamAddress{true, c.nextID}
	c.mutex.Unlock()
	return c.openAt(address, initialInputWindow, request)
}

func (c *testClient) openUnwrapped(request attachRequest) *call {
	return c.openAt(streamAddress{}, maxInputWindow, request)
}

func (c *testClient) openAt(address streamAddress, inputCredit int, request attachRequest) *call {
	opened := &call{client: c, address: address, received: received{inputCredit: inputCredit, outputCredit: initialOutputCredit}}
	c.mutex.Lock()
	c.calls[address] = opened
	c.mutex.Unlock()
	opened.send(kindRequest, marshal(request))
	return opened
}

func (c *call) send(kind frameKind, payload []byte) {
	_, _ = c.client.to.Write(append(c.address.appendHeader(nil, kind, len(payload)), payload...))
}

// take fails the test at any frame that breaks the protocol.
func (c *call) take(next frame) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.answer != nil {
		c.client.t.Errorf("a frame of kind %d came after DONE", next.kind)
	}
	switch next.kind {
	case kindDone:
		_ = json.Unmarshal(next.payload, &c.answer)
		return
	case kindReady:
		c.ready = true
		return
	case kindCredit:
		c.inputCredit += int(binary.BigEndian.Uint32(next.payload))
		return
	case kindOut:
		c.stdout = append(c.stdout, next.payload...)
	case kindErr:
		c.stderr = append(c.stderr, next.payload...)
	case kindEntry:
		var announced entry
		_ = json.Unmarshal(next.payload, &announced)
		c.entries = append(c.entries, announced)
	}
	if c.address.multiplexed && c.outputCredit <= 0 {
		c.client.t.Errorf("a frame of kind %d came without credit", next.kind)
	}
	cost := max(len(next.payload), 4096)
	c.frames, c.cost, c.outputCredit = append(c.frames, next), c.cost+cost, c.outputCredit-cost
	if c.granting && c.address.multiplexed {
		c.grant()
	}
}

func (c *call) grant() {
	if owed := initialOutputCredit - c.outputCredit; owed > 0 {
		c.outputCredit += owed
		c.send(kindCredit, binary.BigEndian.AppendUint32(nil, uint32(owed)))
	}
}

func (c *call) seen() received {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.received
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testPatience); !condition(); time.Sleep(time.Millisecond) {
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
	if c.granting = true; c.address.multiplexed {
		c.grant()
	}
	c.mutex.Unlock()
	return c.awaitDone()
}

// feed sends frames as the credit allows.
func (c *call) feed(frames ...frame) {
	c.client.t.Helper()
	for _, next := range frames {
		if next.kind != kindInputEnd {
			c.await("input credit", func(r received) bool { return r.inputCredit > 0 || r.answer != nil })
			c.mutex.Lock()
			c.inputCredit -= max(len(next.payload), 4096)
			c.mutex.Unlock()
		}
		c.send(next.kind, next.payload)
	}
}

func shell(script string) attachRequest {
	return attachRequest{Operation: "exec", Job: startRequest{Command: []string{"sh", "-c", script}}}
}

func python(code string) attachRequest {
	return attachRequest{Operation: "run", Job: startRequest{Source: &source{Text: []byte(code)}}}
}

func withTimeout(request attachRequest, seconds int) attachRequest {
	request.Job.Limits.TimeoutSeconds = seconds
	return request
}

func withInput(request attachRequest) attachRequest {
	request.StreamInput = true
	return request
}

// expectOutput wants an exit with code 0.
func (c *call) expectOutput(want string) result {
	c.client.t.Helper()
	got := c.finish()
	ending := got.answer.Result
	if ending == nil || ending.Outcome != exited || *ending.ExitCode != 0 || string(got.stdout) != want {
		c.client.t.Fatalf("got %.200q, stderr %q, answer %s; want %.200q", got.stdout, got.stderr, marshal(got.answer), want)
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
