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
	ipSockets  bool
	canary     string
	deniedPort uint
	processes  uint64
	fileBytes  uint64
	logBytes   int
	home       string
	scratch    []string
}

func parseSettings(args []string) (settings, error) {
	var parsed settings
	flags := flag.NewFlagSet("serve", flag.ContinueOnError)
	flags.BoolVar(&parsed.ipSockets, "ip-sockets", false, "let the code open IP sockets")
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
	err := flags.Parse(args)
	return parsed, err
}

func Serve(args []string) error {
	if err := process.BecomeUndumpable(); err != nil {
		return err
	}
	// Ending a run signals every process in sight, which is right only in a namespace of our own.
	if os.Getpid() != 1 {
		return errors.New("must be process 1 of its container")
	}
	config, err := parseSettings(args)
	if err != nil {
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
	exitOnlyOnSIGTERM()
	// An absent boot ID is reported as such, and fails the kernel proof.
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	box := newSandbox(config, rand.Text(), strings.TrimSpace(string(bootID)))
	if memory.IsUnderGVisor() {
		box.host.Memory = memory.StartWatch((&memory.GVisorGauge{Scratch: config.scratch}).Read)
	}
	go box.host.Tree.ReapForever()
	go func() {
		err := harden(box)
		box.update(func(s *protocol.State) {
			if s.Filtered = err == nil; err != nil {
				s.Fault = protocol.ErrorText(err)
			}
		})
	}()
	failed := make(chan error)
	go func() { failed <- acceptForever(box, control, maxConnections, serveOperator) }()
	go func() { failed <- acceptForever(box, attachments, maxAttachments, serveAttachment) }()
	return <-failed
}

func acceptForever(box *sandbox, listener *net.UnixListener, most int, handle func(*sandbox, *net.UnixConn)) error {
	slots := make(chan struct{}, most)
	for {
		slots <- struct{}{}
		connection, err := listener.AcceptUnix()
		if err != nil {
			return err
		}
		go func() {
			handle(box, connection)
			connection.Close()
			<-slots
		}()
	}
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
	return seccomp.Install(box.config.ipSockets)
}

// exitOnlyOnSIGTERM catches and discards the other fatal signals. Ignoring them would be inherited by the code.
func exitOnlyOnSIGTERM() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGPIPE)
	terminate := make(chan os.Signal, 1)
	signal.Notify(terminate, syscall.SIGTERM)
	go func() {
		<-terminate
		os.Exit(128 + int(syscall.SIGTERM))
	}()
}
