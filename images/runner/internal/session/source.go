package session

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/kernel"
	"sandboxrun.dev/runner/internal/protocol"
	"sandboxrun.dev/runner/internal/warm"
)

func (s *Session) languageOf(source *protocol.Source) (protocol.Language, error) {
	name := cmp.Or(source.Language, s.settings.DefaultLanguage)
	chosen, known := s.settings.Languages[name]
	if !known {
		offered := strings.Join(slices.Sorted(maps.Keys(s.settings.Languages)), ", ")
		return chosen, fmt.Errorf("there is no language %q, but only %s", name, offered)
	}
	return chosen, nil
}

func (s *Session) runSource(work *job.Job) protocol.Result {
	chosen, err := s.languageOf(work.Source)
	if err != nil {
		return protocol.Unstarted(err)
	}
	if chosen.Stateful && !work.Source.Standalone && work.User == "" {
		return s.runInKernel(chosen, work)
	}
	if work.Source.Display {
		return protocol.Unstarted(errors.New("display needs Python code that is not standalone, and has no user"))
	}
	script, remove, err := saveSource(work, chosen.FileName)
	if err != nil {
		return protocol.Unstarted(err)
	}
	defer remove()
	work.Command = slices.Concat(chosen.Command, []string{script}, work.Command)
	return s.runProcess(work, s.takeStandbyFor(work))
}

// saveSource writes the code to a new file, and never replaces one. Standalone code goes in the working folder, so that
// it can import its neighbours, and so does JavaScript, as Node looks for packages only from the script's folder. Other
// code goes in a temporary folder, where `git add` does not find it.
func saveSource(work *job.Job, name string) (script string, remove func(), err error) {
	for work.Source.Standalone || filepath.Ext(name) == ".js" {
		path := filepath.Join(work.WorkingDir, name)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, os.ErrExist) {
			name = "_" + name
			continue
		}
		if err != nil {
			break // The working folder may be read-only.
		}
		_, err = file.Write(work.Source.Text)
		if err = errors.Join(err, file.Close()); err != nil {
			os.Remove(path)
		}
		return name, func() { os.Remove(path) }, err
	}
	folder, err := os.MkdirTemp("", "run-")
	if err != nil {
		return "", nil, err
	}
	script, remove = filepath.Join(folder, name), func() { os.RemoveAll(folder) }
	if work.User != "" {
		_ = os.Chmod(folder, 0o755)
	}
	if err = os.WriteFile(script, work.Source.Text, 0o644); err != nil {
		remove()
	}
	return script, remove, err
}

// takeStandbyFor returns the pool's waiting interpreter, if it would behave like a new one for this job.
func (s *Session) takeStandbyFor(work *job.Job) *warm.Standby {
	waiting := s.standby
	if waiting == nil || waiting.Interpreter == nil || waiting.Child.Process.HasEnded() || work.User != "" {
		return nil
	}
	request := protocol.StartRequest{Command: work.Command, WorkingDir: work.WorkingDir}
	request.Files = files.Importable(work.WorkingDir, work.WorkingDir)
	if !waiting.Interpreter.CanServe(request, s.environment(work.Env)) {
		return nil
	}
	s.standby = nil
	return waiting
}

type kernelKey struct{ command, context string }

// resetContext ends a context's interpreters, also in the middle of a run.
func (s *Session) resetContext(context string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for key, python := range s.kernels {
		if key.context != context {
			continue
		}
		if delete(s.kernels, key); !python.Child.Process.HasEnded() {
			_ = syscall.Kill(-python.Child.Process.PID, syscall.SIGKILL)
		}
		// Its pipes are closed once no run can be using them.
		go func(turn *ticket) {
			defer turn.leave()
			<-turn.first
			python.Child.Close()
		}(s.runs.join())
	}
}

func (s *Session) runInKernel(chosen protocol.Language, work *job.Job) protocol.Result {
	key := kernelKey{strings.Join(chosen.Command, " "), work.Context}
	s.mutex.Lock()
	python, used := s.kernels[key]
	s.mutex.Unlock()
	afresh := python == nil || python.Child.Process.HasEnded()
	if afresh {
		if python != nil {
			python.Child.Close()
		}
		var err error
		if python, err = s.startKernel(chosen); err != nil {
			return job.FailedStart(work, err)
		}
		s.mutex.Lock()
		s.kernels[key] = python
		s.mutex.Unlock()
	}
	work.Starting()
	ending := python.Run(work)
	ending.StateLost = (afresh && (used || s.settings.Resumed)) || python.Child.Process.HasEnded()
	return ending
}

// startKernel takes over the pool's interpreter, with its preloads, if that is still waiting.
func (s *Session) startKernel(chosen protocol.Language) (*kernel.Kernel, error) {
	waiting := s.standby
	if waiting != nil && waiting.Interpreter != nil && !waiting.Child.Process.HasEnded() && waiting.Interpreter.IsPython(chosen.Command) {
		s.standby = nil
		return kernel.New(s.host, waiting.Child, true), nil
	}
	command := append(slices.Clone(chosen.Command), chosen.FileName)
	request := protocol.PrepareRequest{Interpreter: command, Env: s.settings.Env, WorkingDir: s.settings.WorkingDir}
	waiting, err := warm.StartInterpreter(s.host, request, warm.AtOnce)
	if err != nil {
		return nil, err
	}
	return kernel.New(s.host, waiting.Child, true), nil
}
