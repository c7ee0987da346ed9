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
	"runtime"

	"sandboxrun.dev/runner/internal/isolation"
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
	"canary":  netproof.ServeCanary,
}

func main() {
	// Every thread of ours counts against the sandbox's process limit and memory.
	runtime.GOMAXPROCS(1)
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: runner serve|bridge|attach|launch|case|install|canary [ARGUMENTS]")
		os.Exit(2)
	}
	if err := commands[os.Args[1]](os.Args[2:]); err != nil {
		fmt.Fprintf(os.Stderr, "runner %s: %v\n", os.Args[1], err)
		os.Exit(1)
	}
}

// install copies this program into a volume, for images that lack it.
func install(args []string) error {
	if len(args) != 1 {
		return errors.New("want one argument, the path of the copy")
	}
	source, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(args[0], os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
