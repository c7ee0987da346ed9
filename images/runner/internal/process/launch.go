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
	requestFD     = 3
	failuresFD    = 4
	hookSocketFD  = 5
	hookReportsFD = 6
	rlimitNproc   = 6
)

type launchRequest struct {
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

// Result reports the failure with the exit code that a shell would give.
func (e *LaunchError) Result() protocol.Result {
	exitCode := 126
	if e.Outcome == protocol.NotFound {
		exitCode = 127
	}
	return protocol.Result{Outcome: e.Outcome, ExitCode: &exitCode, Error: e.Text}
}

// Launch lowers this process's limits and replaces it with the code. The limits are set in a separate process, because
// the runner could not start a thread under a process limit that the code has used up.
func Launch([]string) error {
	syscall.CloseOnExec(requestFD)
	syscall.CloseOnExec(failuresFD)
	var request launchRequest
	if err := json.NewDecoder(os.NewFile(requestFD, "requests")).Decode(&request); err != nil {
		return err
	}
	if !request.Hooked {
		syscall.CloseOnExec(hookSocketFD)
		syscall.CloseOnExec(hookReportsFD)
	}
	err := request.exec()
	failure := LaunchError{protocol.NotExecutable, protocol.ErrorText(err)}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		failure.Outcome = protocol.NotFound
	}
	return json.NewEncoder(os.NewFile(failuresFD, "failures")).Encode(failure)
}

// exec returns only if it fails.
func (request launchRequest) exec() error {
	if err := os.Chdir(request.WorkingDir); err != nil {
		return err
	}
	for _, entry := range request.Env {
		if path, found := strings.CutPrefix(entry, "PATH="); found {
			os.Setenv("PATH", path)
		}
	}
	program, err := exec.LookPath(request.Command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return errors.Unwrap(err)
	}
	limits := map[int]uint64{rlimitNproc: request.Processes, syscall.RLIMIT_FSIZE: request.FileBytes, syscall.RLIMIT_CORE: 0}
	for resource, limit := range limits {
		if err := syscall.Setrlimit(resource, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
			return fmt.Errorf("setting resource limit %d: %w", resource, err)
		}
	}
	return syscall.Exec(program, request.Command, request.Env)
}
