package main

import (
	"encoding/json"
	"fmt"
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

func spawnChild(tree *processTree, config settings) (*child, error) {
	// The kernel counts threads by uid, ours with the code's.
	ownThreads, _ := countThreads()
	spawned := &child{processes: config.processes + ownThreads, fileBytes: config.fileBytes}
	// In the order of the child's descriptors.
	pipes := []struct {
		ours       **os.File
		childReads bool
	}{
		{&spawned.stdin, true}, {&spawned.stdout, false}, {&spawned.stderr, false},
		{&spawned.orders, true}, {&spawned.refusals, false}, {&spawned.hookOrders, true}, {&spawned.hookReports, false},
	}
	var inherited []uintptr
	for _, pipe := range pipes {
		var ends [2]int
		if err := syscall.Pipe2(ends[:], syscall.O_CLOEXEC); err != nil {
			return nil, err
		}
		ours, theirs := ends[0], ends[1]
		if pipe.childReads {
			ours, theirs = theirs, ours
		}
		defer syscall.Close(theirs)
		// Only our end: programs expect blocking streams.
		if err := syscall.SetNonblock(ours, true); err != nil {
			return nil, err
		}
		*pipe.ours = os.NewFile(uintptr(ours), "pipe")
		inherited = append(inherited, uintptr(theirs))
	}
	var err error
	spawned.exit, err = tree.spawn([]string{os.Args[0], "launch"}, inherited)
	return spawned, err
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
