package isolation

import (
	"encoding/json"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"
	"unsafe"

	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

// ForCommand makes an enclosure that can launch any command.
func (v *View) ForCommand(tree *process.Tree, layout Layout) (*Enclosure, error) {
	confinement, err := v.confine(layout)
	if err != nil {
		return nil, err
	}
	opened := &Enclosure{view: v}
	return opened, opened.open(func(files []uintptr) (calls, error) {
		init, err := tree.Start(func() (int, error) {
			setup := v.enter(len(files))
			setup.emptyBoundingSet()
			return forkIsolated("case", files, append(setup, confinement...))
		})
		if err == nil {
			opened.kill, opened.ancestor = init.Kill, init.PID
		}
		return nil, err
	})
}

// ServeCase is the init of a command's namespaces. It starts the command, collects orphans, and reports the exit.
func ServeCase([]string) error {
	if err := process.BecomeUndumpable(); err != nil {
		return err
	}
	// The code may use up the limit on threads, and so nothing here may start one.
	debug.SetGCPercent(-1)
	syscall.CloseOnExec(socketFD)
	threads, _ := runtime.ThreadCreateProfile(nil)
	ready := protocol.Marshal(report{Helpers: threads})
	if err := syscall.Sendmsg(socketFD, ready, syscall.UnixRights(volumeFD, procFD), nil, 0); err != nil {
		return err
	}
	process.CloseAll([]uintptr{volumeFD, procFD})
	socket := os.NewFile(socketFD, "runner")
	var request process.LaunchRequest
	if err := json.NewDecoder(socket).Decode(&request); err != nil {
		return err
	}
	var last report
	program, err := request.Prepare()
	var first int
	if err == nil {
		attributes := &syscall.ProcAttr{Env: request.Env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setsid: true}}
		first, err = syscall.ForkExec(program, request.Command, attributes)
	}
	process.CloseAll([]uintptr{0, 1, 2})
	if err != nil {
		last.Launch = process.AsLaunchError(err)
	}
	for last.Launch == nil && last.Status == nil {
		var status syscall.WaitStatus
		var used syscall.Rusage
		pid, _, _ := syscall.RawSyscall6(syscall.SYS_WAIT4, ^uintptr(0), uintptr(unsafe.Pointer(&status)), syscall.WALL, uintptr(unsafe.Pointer(&used)), 0, 0)
		if last.Used = last.Used.With(process.UsageOf(&used)); int(pid) == first {
			last.Status = &status
		}
	}
	line := protocol.Marshal(last)
	syscall.RawSyscall(syscall.SYS_WRITE, socketFD, uintptr(unsafe.Pointer(&line[0])), uintptr(len(line)))
	// The runner looks at what is left of the case, and then kills this process.
	for {
		syscall.RawSyscall6(syscall.SYS_PPOLL, 0, 0, 0, 0, 0, 0)
		runtime.KeepAlive(socket)
	}
}
