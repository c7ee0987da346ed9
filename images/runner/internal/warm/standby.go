// Package warm has the processes that start before their code is known: a pool's standby, and the Python that becomes a
// kernel.
package warm

import (
	_ "embed"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

//go:embed sitecustomize.py
var StartupHook string

const startTimeout = time.Minute

// Use says when an interpreter is needed.
type Use int

const (
	AtOnce Use = iota
	// InPool leaves it time to prepare for a quick exit.
	InPool
)

// Standby is a process that was started before its run was known.
type Standby struct {
	Child *process.Child
	// Interpreter is nil if the child is a bare launcher, which can become any command.
	Interpreter *Interpreter
}

// StartInterpreter starts Python, and returns once it has paused in its start-up. Its error may wrap a
// *process.LaunchError.
func StartInterpreter(h *job.Host, request protocol.PrepareRequest, use Use) (*Standby, error) {
	folder, err := os.MkdirTemp("", "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	if err := os.WriteFile(filepath.Join(folder, "sitecustomize.py"), []byte(StartupHook), 0o644); err != nil {
		return nil, err
	}
	waiting, err := h.Spawn(nil)
	if err != nil {
		return nil, err
	}
	if len(request.Preload) == 0 {
		// In a session, earlier code may have left something that Python's start-up hangs on.
		_ = waiting.HookReports.SetReadDeadline(time.Now().Add(startTimeout))
	}
	return Hold(waiting, folder, request, use)
}

// Hold turns a child into a Python that StartupHook, in the given folder, has paused.
func Hold(waiting *process.Child, folder string, request protocol.PrepareRequest, use Use) (*Standby, error) {
	held := &Interpreter{
		command: request.Interpreter, preloads: request.Preload,
		workingDir: request.WorkingDir, env: process.Environment(request.Env),
	}
	hooked := process.Environment(request.Env)
	hooked["PYTHONPATH"] = strings.TrimSuffix(folder+":"+hooked["PYTHONPATH"], ":")
	hooked["SANDBOXRUN_PRELOAD"] = strings.Join(request.Preload, " ")
	if use == InPool {
		hooked["SANDBOXRUN_POOL"] = "yes"
	}
	if err := waiting.Exec(held.command, hooked, held.workingDir, true); err != nil {
		waiting.Close()
		return nil, fmt.Errorf("starting %s: %w", held.command[0], err)
	}
	report, err := io.ReadAll(io.LimitReader(waiting.HookReports, 1<<20))
	if err == nil {
		err = held.parseReport(string(report))
	}
	if err != nil {
		_ = syscall.Kill(-waiting.Process.PID, syscall.SIGKILL)
		waiting.Close()
		return nil, err
	}
	return &Standby{waiting, held}, nil
}

// Release makes the standby run the code. Its error is a *process.LaunchError.
func (s *Standby) Release(request protocol.StartRequest, env map[string]string) error {
	if s.Interpreter == nil {
		return s.Child.Exec(request.Command, env, request.WorkingDir, false)
	}
	// A write error needs no handling: the caller sees that the interpreter has exited.
	_, _ = s.Child.HookSocket.Write(s.Interpreter.Order(request.Command, env))
	s.Child.HookSocket.Close()
	return nil
}

// Keeper is the process that only holds the interpreter's memory, or zero.
func (s *Standby) Keeper() int {
	if s == nil || s.Interpreter == nil {
		return 0
	}
	return s.Interpreter.keeper
}

// RunUsage subtracts what the preloads used from the total.
func (s *Standby) RunUsage(total process.Usage) process.Usage {
	if s.Interpreter == nil {
		return total
	}
	before := s.Interpreter.preloadUsage
	return process.Usage{Cpu: max(total.Cpu-before.Cpu, 0), PeakMemoryBytes: max(total.PeakMemoryBytes-before.PeakMemoryBytes, 0)}
}
