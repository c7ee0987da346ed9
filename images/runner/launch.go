package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

const (
	ordersFD      = 3
	refusalsFD    = 4
	hookOrdersFD  = 5
	hookReportsFD = 6
	rlimitNproc   = 6
)

type launchOrder struct {
	Command, Env         []string
	WorkingDir           string
	Processes, FileBytes uint64
	Hooked               bool // keep the pipes of sitecustomize.py open
}

type launchError struct {
	Outcome outcome
	Text    string
}

func (e *launchError) Error() string { return e.Text }

// result uses the exit codes that shells give.
func (e *launchError) result() result {
	exitCode := 126
	if e.Outcome == notFound {
		exitCode = 127
	}
	return result{Outcome: e.Outcome, ExitCode: &exitCode, Error: e.Text}
}

// launch lowers this process's limits and replaces it with the code. It is a process of its own
// because the runner could not start a thread under a process limit that the code has used up.
func launch([]string) error {
	syscall.CloseOnExec(ordersFD)
	syscall.CloseOnExec(refusalsFD)
	var order launchOrder
	if err := json.NewDecoder(os.NewFile(ordersFD, "orders")).Decode(&order); err != nil {
		return err
	}
	if !order.Hooked {
		syscall.CloseOnExec(hookOrdersFD)
		syscall.CloseOnExec(hookReportsFD)
	}
	err := order.exec()
	refusal := launchError{notExecutable, errorText(err)}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		refusal.Outcome = notFound
	}
	return json.NewEncoder(os.NewFile(refusalsFD, "refusals")).Encode(refusal)
}

// exec returns only if it fails.
func (order launchOrder) exec() error {
	if err := os.Chdir(order.WorkingDir); err != nil {
		return err
	}
	for _, entry := range order.Env {
		if path, found := strings.CutPrefix(entry, "PATH="); found {
			os.Setenv("PATH", path)
		}
	}
	program, err := exec.LookPath(order.Command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return errors.Unwrap(err)
	}
	limits := map[int]uint64{rlimitNproc: order.Processes, syscall.RLIMIT_FSIZE: order.FileBytes, syscall.RLIMIT_CORE: 0}
	for resource, limit := range limits {
		if err := syscall.Setrlimit(resource, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
			return fmt.Errorf("setting resource limit %d: %w", resource, err)
		}
	}
	return syscall.Exec(program, order.Command, order.Env)
}
