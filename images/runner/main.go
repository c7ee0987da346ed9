// The runner is process 1 of every sandbox. It is static and uses the standard library alone,
// because it must start in any image.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"sandboxrun.dev/runner/internal/engine"
	"sandboxrun.dev/runner/internal/entries"
	"sandboxrun.dev/runner/internal/isolation"
	"sandboxrun.dev/runner/internal/livefolder"
	"sandboxrun.dev/runner/internal/machine"
	"sandboxrun.dev/runner/internal/netproof"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/supervisor"
)

var commands = map[string]func(args []string) error{
	"serve":   supervisor.Serve,
	"bridge":  supervisor.Bridge,
	"attach":  supervisor.Attach,
	"launch":  process.Launch,
	"case":    isolation.ServeCase,
	"install": install,
	"join":    engine.Join,
	"relay":   engine.ServeContainer,
	"canary":  netproof.ServeCanary,
	"sync":    livefolder.Serve,
	"file":    entries.Copy,
}

// programs are what the runner is when it is started through a link of that name.
var programs = map[string]func(args []string) error{
	machine.SudoName:    machine.Sudo,
	engine.RuntimeName:  engine.WrapRuntime,
	engine.FirewallName: engine.NoteResolver,
}

func main() {
	// Every thread of ours counts against the sandbox's process limit and memory.
	runtime.GOMAXPROCS(1)
	if name := filepath.Base(os.Args[0]); programs[name] != nil {
		exit(name, programs[name](os.Args[1:]))
	}
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: runner serve|bridge|attach|launch|case|install|canary|join|relay|sync|file [ARGUMENTS]")
		os.Exit(2)
	}
	exit("runner "+os.Args[1], commands[os.Args[1]](os.Args[2:]))
}

func exit(name string, err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// install copies this program into a volume, for images that lack it, and for sandboxes with root. Nobody may write to
// the copy: gVisor lets whoever may do so empty it, in spite of its read-only mount.
func install(args []string) error {
	if len(args) != 1 {
		return errors.New("want one argument, the path of the copy")
	}
	source, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer source.Close()
	_ = os.Remove(args[0])
	target, err := os.OpenFile(args[0], os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o555)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	if folder := filepath.Dir(args[0]); os.Getuid() == 0 {
		err = errors.Join(err, target.Chown(machine.GuardID, machine.GuardID), os.Chown(folder, machine.GuardID, machine.GuardID), os.Chmod(folder, 0o555))
	}
	return errors.Join(err, target.Close())
}
