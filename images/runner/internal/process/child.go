package process

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"sandboxrun.dev/runner/internal/protocol"
)

// Child is a `runner launch` process that waits for a command, with the runner's ends of its pipes. See Launch.
type Child struct {
	Stdin, stdout, stderr   *os.File
	requests, failures      *os.File
	HookSocket, HookReports *os.File
	Process                 *Handle
	// User is who the command runs as. Nil is the runner's own.
	User                 *User
	processes, fileBytes uint64
}

// SpawnChild starts a child whose standard streams are pipes, or else the three given ones, which may be a terminal.
func SpawnChild(tree *Tree, processes, fileBytes uint64, streams []uintptr, isTerminal bool) (*Child, error) {
	// The kernel counts threads by uid, and the runner has the code's uid. So the limit includes the runner's threads.
	ownThreads, _ := CountThreads(List())
	spawned := &Child{processes: processes + ownThreads, fileBytes: fileBytes}
	return spawned, spawned.start(streams, func(files []uintptr) (*Handle, error) {
		return tree.spawn([]string{os.Args[0], "launch"}, files, isTerminal)
	})
}

// StartChild has begin start `runner launch` with these files. The child gets no limits.
func StartChild(begin func(files []uintptr) (*Handle, error)) (*Child, error) {
	started := &Child{}
	return started, started.start(nil, begin)
}

func (c *Child) start(streams []uintptr, begin func(files []uintptr) (*Handle, error)) error {
	// The links are in the order of the child's file descriptors.
	links := []Link{
		PipeTo(&c.Stdin), PipeFrom(&c.stdout), PipeFrom(&c.stderr),
		PipeTo(&c.requests), PipeFrom(&c.failures), SocketPair(&c.HookSocket), PipeFrom(&c.HookReports),
	}
	links = links[len(streams):]
	theirs, err := OpenLinks(links...)
	defer CloseAll(theirs)
	if err == nil {
		c.Process, err = begin(slices.Concat(streams, theirs))
	}
	if err != nil {
		c.Close()
	}
	return err
}

// Close closes the child's pipes, except the output pipes that Pumps has taken over.
func (c *Child) Close() {
	for _, file := range []*os.File{c.Stdin, c.stdout, c.stderr, c.requests, c.failures, c.HookSocket, c.HookReports} {
		file.Close()
	}
}

// Pumps starts copying the child's stdout and stderr, and takes over those pipes.
func (c *Child) Pumps(stdout, stderr io.Writer) [2]*Pump {
	started := [2]*Pump{StartPump(c.stdout, stdout), StartPump(c.stderr, stderr)}
	c.stdout, c.stderr = nil, nil
	return started
}

// Exec turns the child into a command. Its error is a *LaunchError.
func (c *Child) Exec(command []string, env map[string]string, workingDir string, hooked bool) error {
	return c.Launch(LaunchRequest{Command: command, Env: EnvironmentList(env), WorkingDir: workingDir, Hooked: hooked, User: c.User})
}

// Launch is Exec for a whole request, whose limits it replaces with the child's.
func (c *Child) Launch(request LaunchRequest) error {
	defer c.requests.Close()
	defer c.failures.Close()
	request.Processes, request.FileBytes = c.processes, c.fileBytes
	if err := json.NewEncoder(c.requests).Encode(request); err != nil {
		return &LaunchError{protocol.NotExecutable, protocol.ErrorText(err)}
	}
	// A successful exec closes the pipe, so there is nothing to decode.
	var failure LaunchError
	if json.NewDecoder(c.failures).Decode(&failure) == nil {
		return &failure
	}
	return nil
}

// Environment returns the image's variables with the overrides. It omits the API server's address, which the kubelet
// adds.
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
