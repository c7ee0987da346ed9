package main

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

//go:embed sitecustomize.py
var holdingHook []byte

const startPatience = time.Minute

// standby is a process that was started before its run was known.
type standby struct {
	child *child
	// Nil where the child is a bare launcher, which can become any command.
	interpreter *interpreter
}

// prepare readies a standby, and reports on it until a run takes it.
func (box *sandbox) prepare(request prepareRequest) {
	ready, err := box.startStandby(request)
	if err == nil {
		box.update(func(s *state) { box.standby, s.Warmup = ready, warmupReady })
		<-ready.child.exit.done
		err = errors.New("the waiting process has ended")
	}
	box.update(func(s *state) {
		if s.isUnused() {
			s.Warmup, s.WarmupError = warmupFailed, errorText(err)
		}
	})
}

func (box *sandbox) startStandby(request prepareRequest) (*standby, error) {
	if err := request.Trust.install(systemBundles); err != nil {
		return nil, err
	}
	if len(request.Interpreter) == 0 {
		waiting, err := spawnChild(box.tree, box.config, nil)
		return &standby{child: waiting}, err
	}
	ready, err := box.startInterpreter(request)
	var refusal *launchError
	if errors.As(err, &refusal) && len(request.Preload) == 0 {
		// An image without Python still serves commands.
		box.discard()
		return box.startStandby(prepareRequest{})
	}
	// What the preloads ran and left to be reaped is not the run's usage either.
	box.tree.takeUsage()
	return ready, err
}

// startInterpreter returns once Python is held in its start-up. Its error may wrap a *launchError.
func (box *sandbox) startInterpreter(request prepareRequest) (*standby, error) {
	folder, err := os.MkdirTemp("", "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	if err := os.WriteFile(filepath.Join(folder, "sitecustomize.py"), holdingHook, 0o644); err != nil {
		return nil, err
	}
	waiting, err := spawnChild(box.tree, box.config, nil)
	if err != nil {
		return nil, err
	}
	held := &interpreter{command: request.Interpreter, workingDir: request.WorkingDir, env: environment(request.Env), preloads: request.Preload}
	hooked := environment(request.Env)
	hooked["PYTHONPATH"] = strings.TrimSuffix(folder+":"+hooked["PYTHONPATH"], ":")
	hooked["SANDBOXRUN_PRELOAD"] = strings.Join(request.Preload, " ")
	if err := waiting.exec(held.command, hooked, held.workingDir, true); err != nil {
		waiting.close()
		return nil, fmt.Errorf("starting %s: %w", held.command[0], err)
	}
	if len(request.Preload) == 0 {
		// In a session, earlier code may have left something that Python's start-up hangs on.
		_ = waiting.hookReports.SetReadDeadline(time.Now().Add(startPatience))
	}
	report, err := io.ReadAll(io.LimitReader(waiting.hookReports, 1<<20))
	if err == nil {
		err = held.learn(string(report))
	}
	if err != nil {
		_ = syscall.Kill(-waiting.exit.pid, syscall.SIGKILL)
		waiting.close()
		return nil, err
	}
	return &standby{waiting, held}, nil
}

// discard ends whatever was started ahead, and forgets what it used.
func (box *sandbox) discard() {
	box.tree.killAll()
	box.tree.takeUsage()
}

// takeStandby returns a process that can serve the request, which is a new one if none waits.
func (box *sandbox) takeStandby(request startRequest, env map[string]string) (*standby, error) {
	if ready := box.standby; ready != nil {
		if ready.interpreter == nil || ready.interpreter.canServe(request, env) {
			return ready, nil
		}
		box.discard()
	}
	return box.startStandby(prepareRequest{})
}

// release lets the standby go on as the code. Its error is a *launchError.
func (s *standby) release(request startRequest, env map[string]string) error {
	if s.interpreter == nil {
		return s.child.exec(request.Command, env, request.WorkingDir, false)
	}
	arguments := request.Command[len(s.interpreter.command):]
	words := append([]string{strconv.Itoa(len(arguments))}, arguments...)
	words = append(words, environmentList(s.interpreter.additions(env))...)
	// An interpreter that has died shows as an exit.
	_, _ = io.WriteString(s.child.hookOrders, strings.Join(words, "\x00"))
	s.child.hookOrders.Close()
	return nil
}

// runUsage leaves out what was used before the run.
func (s *standby) runUsage(total usage) usage {
	if s.interpreter == nil {
		return total
	}
	before := s.interpreter.preloadUsage
	return usage{max(total.cpu-before.cpu, 0), max(total.peakMemoryBytes-before.peakMemoryBytes, 0)}
}
