package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
)

// child is a process that waits to become the code. See launch.
type child struct {
	stdin, stdout, stderr   *os.File
	orders, refusals        *os.File
	hookOrders, hookReports *os.File
	exit                    *exit
	processes, fileBytes    uint64
}

// spawnChild connects the standard streams to pipes, or else to the given terminal.
func spawnChild(tree *processTree, config settings, terminal *os.File) (*child, error) {
	// The kernel counts threads by uid, ours with the code's.
	ownThreads, _ := countThreads(listProcesses())
	spawned := &child{processes: config.processes + ownThreads, fileBytes: config.fileBytes}
	// In the order of the child's descriptors.
	links := []struct {
		ours **os.File
		open func() (ours, theirs int, err error)
	}{
		{&spawned.stdin, pipeTo}, {&spawned.stdout, pipeFrom}, {&spawned.stderr, pipeFrom},
		{&spawned.orders, pipeTo}, {&spawned.refusals, pipeFrom}, {&spawned.hookOrders, bothWays}, {&spawned.hookReports, pipeFrom},
	}
	var inherited []uintptr
	if terminal != nil {
		inherited, links = slices.Repeat([]uintptr{terminal.Fd()}, 3), links[3:]
	}
	for _, link := range links {
		ours, theirs, err := link.open()
		if err != nil {
			spawned.close()
			return nil, err
		}
		defer syscall.Close(theirs)
		// Only our end: programs expect blocking streams.
		_ = syscall.SetNonblock(ours, true)
		*link.ours = os.NewFile(uintptr(ours), "pipe")
		inherited = append(inherited, uintptr(theirs))
	}
	var err error
	if spawned.exit, err = tree.spawn([]string{os.Args[0], "launch"}, inherited, terminal != nil); err != nil {
		spawned.close()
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

// close leaves alone the output pipes that a pump has taken over.
func (c *child) close() {
	for _, file := range []*os.File{c.stdin, c.stdout, c.stderr, c.orders, c.refusals, c.hookOrders, c.hookReports} {
		file.Close()
	}
}

// pumps takes over the child's output.
func (c *child) pumps(stdout, stderr io.Writer) [2]*pump {
	started := [2]*pump{startPump(c.stdout, stdout), startPump(c.stderr, stderr)}
	c.stdout, c.stderr = nil, nil
	return started
}

// exec turns the child into a command. Its error is a *launchError.
func (c *child) exec(command []string, env map[string]string, workingDir string, hooked bool) error {
	defer c.orders.Close()
	defer c.refusals.Close()
	order := launchOrder{command, environmentList(env), workingDir, c.processes, c.fileBytes, hooked}
	if err := json.NewEncoder(c.orders).Encode(order); err != nil {
		return &launchError{notExecutable, errorText(err)}
	}
	// A successful exec closes the pipe without a word.
	var refusal launchError
	if json.NewDecoder(c.refusals).Decode(&refusal) == nil {
		return &refusal
	}
	return nil
}

// environment is the image's, less the API server's address that the kubelet adds, plus the run's.
func environment(overrides map[string]string) map[string]string {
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

func environmentList(env map[string]string) []string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		entries = append(entries, fmt.Sprintf("%s=%s", name, env[name]))
	}
	return entries
}
