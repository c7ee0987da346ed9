// Package supervisor is process 1 of a sandbox. It hardens the sandbox, takes the operator's requests, and keeps their
// results.
package supervisor

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/machine"
	"sandboxrun.dev/runner/internal/memory"
	"sandboxrun.dev/runner/internal/netproof"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
	"sandboxrun.dev/runner/internal/seccomp"
)

const (
	// The sockets are abstract, because the code could replace a socket that has a path.
	controlSocket = "@sandboxrun"
	attachSocket  = "@sandboxrun-attach"
	// Connections are limited, because the code can connect too and could exhaust the runner's memory.
	maxConnections = 8
	maxAttachments = 64
)

// settings are fixed when the Pod is made. Nothing that arrives later can loosen them.
type settings struct {
	ipSockets      bool
	casesShareProc bool
	canary         string
	deniedPort     uint
	processes      uint64
	fileBytes      uint64
	logBytes       int
	home           string
	scratch        []string
	machine        machine.Config
}

func parseSettings(args []string) (settings, error) {
	var parsed settings
	flags := flag.NewFlagSet("serve", flag.ContinueOnError)
	flags.BoolVar(&parsed.ipSockets, "ip-sockets", false, "let the code open IP sockets")
	flags.BoolVar(&parsed.casesShareProc, "cases-share-proc", false, "show cases the sandbox's /proc, except under gVisor")
	flags.StringVar(&parsed.canary, "canary", "", "the canary's allowed ADDRESS:PORT; empty skips the network proof")
	flags.UintVar(&parsed.deniedPort, "denied-port", 0, "the canary's port that the policy must block")
	flags.Uint64Var(&parsed.processes, "processes", 64, "most processes and threads of the code")
	flags.Uint64Var(&parsed.fileBytes, "file-bytes", 128<<20, "largest file that the code may write")
	flags.IntVar(&parsed.logBytes, "log-bytes", 8<<20, "most bytes added to the container log")
	flags.StringVar(&parsed.home, "home", "", "the code's home folder")
	flags.Func("scratch", "a folder on a scratch volume; give one for each volume", func(folder string) error {
		parsed.scratch = append(parsed.scratch, folder)
		return nil
	})
	flags.StringVar(&parsed.machine.Privileges, "privileges", "", "Root or Engine")
	flags.Int64Var(&parsed.machine.DiskBytes, "disk-bytes", 0, "with privileges: most bytes written to the root file system")
	flags.StringVar(&parsed.machine.SnapshotFolder, "snapshot", "", "with privileges and storage: the claim's folder for the snapshot")
	flags.BoolVar(&parsed.machine.Nested, machine.NestedFlag, false, "set by the warden")
	err := flags.Parse(args)
	return parsed, err
}

func Serve(args []string) error {
	// Ending a run signals every process in sight, which is right only in a namespace of our own.
	if os.Getpid() != 1 {
		return errors.New("must be process 1 of its container")
	}
	config, err := parseSettings(args)
	if err != nil {
		return err
	}
	exitOnlyOnSIGTERM(config.machine.Nested)
	if config.machine.NeedsWarden() && !config.machine.Nested {
		return machine.Ward(config.machine, config.ipSockets)
	}
	if err := process.BecomeUndumpable(); err != nil {
		return err
	}
	control, err := net.ListenUnix("unix", &net.UnixAddr{Name: controlSocket})
	if err != nil {
		return err
	}
	attachments, err := net.ListenUnix("unix", &net.UnixAddr{Name: attachSocket})
	if err != nil {
		return err
	}
	// An absent boot ID is reported as such, and fails the kernel proof.
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	box := newSandbox(config, rand.Text(), strings.TrimSpace(string(bootID)))
	viewErr := box.machine.MountView()
	if memory.IsUnderGVisor() {
		box.host.Memory = memory.StartWatch((&memory.GVisorGauge{Scratch: config.scratch}).Read)
	}
	box.machine.Serve(box.host)
	go box.host.Tree.ReapForever()
	go func() {
		err := viewErr
		if err == nil {
			err = harden(box)
		}
		box.update(func(s *protocol.State) {
			if s.Filtered = err == nil; err != nil {
				s.Fault = protocol.ErrorText(err)
			} else {
				box.setUp(s, box.machine.SetUp(), func(*protocol.State) {})
			}
		})
	}()
	failed := make(chan error)
	go func() { failed <- acceptForever(box, control, maxConnections, serveOperator) }()
	go func() { failed <- acceptForever(box, attachments, maxAttachments, serveAttachment) }()
	return <-failed
}

func acceptForever(box *sandbox, listener *net.UnixListener, most int, handle func(*sandbox, *net.UnixConn)) error {
	return process.ServeEach(listener, most, func(connection *net.UnixConn) { handle(box, connection) })
}

// harden proves the network before it filters, as the filter may forbid the proof's sockets.
func harden(box *sandbox) error {
	// A resumed session has the files already.
	err := os.CopyFS(box.config.home, os.DirFS(files.HomeSkeleton))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("filling the home folder: %w", err)
	}
	report := func(proof protocol.NetworkProof) { box.update(func(s *protocol.State) { s.Network = proof }) }
	if box.config.canary == "" {
		report(protocol.NetworkSkipped)
	} else {
		// The operator connects once the Pod's address is published. Before that, most plug-ins
		// cannot know of the Pod, and every try would be CPU taken from the Pods that are starting.
		<-box.connected
		netproof.Prove(box.config.canary, uint16(box.config.deniedPort), report)
	}
	hasEngine := box.machine.Engine != nil
	if hasEngine {
		if err := detach(box); err != nil {
			return err
		}
	}
	if err := seccomp.Install(seccomp.Profile{IPSockets: box.config.ipSockets || hasEngine, Root: box.host.HasRoot, Engine: hasEngine}); err != nil {
		return err
	}
	return box.machine.Furnish()
}

func detach(box *sandbox) error {
	err := box.machine.Detach()
	if err == nil {
		err = netproof.ProveDetached(box.config.canary)
	}
	box.update(func(s *protocol.State) { s.Detached = err == nil })
	return err
}

// exitOnlyOnSIGTERM catches and discards the other fatal signals. Ignoring them would be inherited by the code.
// Under a warden it discards SIGTERM too: that comes from code that takes process 1 for its own.
func exitOnlyOnSIGTERM(hasWarden bool) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGPIPE)
	terminate := make(chan os.Signal, 1)
	signal.Notify(terminate, syscall.SIGTERM)
	if !hasWarden {
		go func() {
			<-terminate
			os.Exit(128 + int(syscall.SIGTERM))
		}()
	}
}
