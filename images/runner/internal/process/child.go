package process

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"sandboxrun.dev/runner/internal/protocol"
)

// Child is a process that waits to become the code. See launch.
type Child struct {
	Stdin, stdout, stderr   *os.File
	orders, refusals        *os.File
	HookSocket, HookReports *os.File
	Process                 *Handle
	processes, fileBytes    uint64
}

// SpawnChild connects the standard streams to pipes, or else to the given terminal.
func SpawnChild(tree *Tree, processes, fileBytes uint64, terminal *os.File) (*Child, error) {
	// The kernel counts threads by uid, ours with the code's.
	ownThreads, _ := CountThreads(List())
	spawned := &Child{processes: processes + ownThreads, fileBytes: fileBytes}
	// In the order of the child's descriptors.
	links := []struct {
		ours **os.File
		open func() (ours, theirs int, err error)
	}{
		{&spawned.Stdin, pipeTo}, {&spawned.stdout, pipeFrom}, {&spawned.stderr, pipeFrom},
		{&spawned.orders, pipeTo}, {&spawned.refusals, pipeFrom}, {&spawned.HookSocket, bothWays}, {&spawned.HookReports, pipeFrom},
	}
	var inherited []uintptr
	if terminal != nil {
		inherited, links = slices.Repeat([]uintptr{terminal.Fd()}, 3), links[3:]
	}
	for _, link := range links {
		ours, theirs, err := link.open()
		if err != nil {
			spawned.Close()
			return nil, err
		}
		defer syscall.Close(theirs)
		// Only our end: programs expect blocking streams.
		_ = syscall.SetNonblock(ours, true)
		*link.ours = os.NewFile(uintptr(ours), "pipe")
		inherited = append(inherited, uintptr(theirs))
	}
	var err error
	if spawned.Process, err = tree.spawn([]string{os.Args[0], "launch"}, inherited, terminal != nil); err != nil {
		spawned.Close()
	}
	return spawned, err
}

func pipeFrom() (ours, theirs int, err error) {
	var ends [2]int
	err = syscall.Pipe2(ends[:], syscall.O_CLOEXEC)
	return ends[0], ends[1], err
}

func pipeTo() (ours, theirs int, err error) {
	theirs, ours, err = pipeFrom()
	return ours, theirs, err
}

func bothWays() (ours, theirs int, err error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	return ends[0], ends[1], err
}

// Close leaves alone the output pipes that a pump has taken over.
func (c *Child) Close() {
	for _, file := range []*os.File{c.Stdin, c.stdout, c.stderr, c.orders, c.refusals, c.HookSocket, c.HookReports} {
		file.Close()
	}
}

// Pumps takes over the child's output.
func (c *Child) Pumps(stdout, stderr io.Writer) [2]*Pump {
	started := [2]*Pump{StartPump(c.stdout, stdout), StartPump(c.stderr, stderr)}
	c.stdout, c.stderr = nil, nil
	return started
}

// Exec turns the child into a command. Its error is a *launchError.
func (c *Child) Exec(command []string, env map[string]string, workingDir string, hooked bool) error {
	defer c.orders.Close()
	defer c.refusals.Close()
	order := launchOrder{command, EnvironmentList(env), workingDir, c.processes, c.fileBytes, hooked}
	if err := json.NewEncoder(c.orders).Encode(order); err != nil {
		return &LaunchError{protocol.NotExecutable, protocol.ErrorText(err)}
	}
	// A successful exec closes the pipe without a word.
	var refusal LaunchError
	if json.NewDecoder(c.refusals).Decode(&refusal) == nil {
		return &refusal
	}
	return nil
}

// Environment is the image's, less the API server's address that the kubelet adds, plus the run's.
func Environment(overrides map[string]string) map[string]string {
	merged := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, "KUBERNETES_SERVICE_") && !strings.HasPrefix(name, "KUBERNETES_PORT") {
			merged[name] = value
		}
	}
	maps.Copy(merged, overrides)
	return merged
}

func EnvironmentList(env map[string]string) []string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		entries = append(entries, fmt.Sprintf("%s=%s", name, env[name]))
	}
	return entries
}
