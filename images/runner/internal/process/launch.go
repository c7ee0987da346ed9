package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"sandboxrun.dev/runner/internal/protocol"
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

type LaunchError struct {
	Outcome protocol.Outcome
	Text    string
}

func (e *LaunchError) Error() string { return e.Text }

// Result uses the exit codes that shells give.
func (e *LaunchError) Result() protocol.Result {
	exitCode := 126
	if e.Outcome == protocol.NotFound {
		exitCode = 127
	}
	return protocol.Result{Outcome: e.Outcome, ExitCode: &exitCode, Error: e.Text}
}

// Launch lowers this process's limits and replaces it with the code. It is a process of its own
// because the runner could not start a thread under a process limit that the code has used up.
func Launch([]string) error {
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
	refusal := LaunchError{protocol.NotExecutable, protocol.ErrorText(err)}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		refusal.Outcome = protocol.NotFound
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
