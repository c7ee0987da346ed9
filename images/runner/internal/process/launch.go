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

type LaunchRequest struct {
	Command, Env []string
	WorkingDir   string
	// Without Processes, the limits stay as they are.
	Processes, FileBytes uint64
	// Mark is set for a case, whose first process the runner cannot name, and for sudo.
	Mark   Lineage
	Hooked bool // keep the pipes of sitecustomize.py open
	User   *User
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
	var request LaunchRequest
	if err := json.NewDecoder(os.NewFile(requestFD, "requests")).Decode(&request); err != nil {
		return err
	}
	if !request.Hooked {
		syscall.CloseOnExec(hookSocketFD)
		syscall.CloseOnExec(hookReportsFD)
	}
	return json.NewEncoder(os.NewFile(failuresFD, "failures")).Encode(AsLaunchError(request.Exec()))
}

// Exec replaces this process with the command, and returns only after a failure.
func (request LaunchRequest) Exec() error {
	program, err := request.Prepare()
	if err == nil && request.User != nil {
		err = request.User.become()
	}
	if err == nil {
		err = syscall.Exec(program, request.Command, request.Env)
	}
	return err
}

func AsLaunchError(err error) *LaunchError {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &LaunchError{protocol.NotFound, protocol.ErrorText(err)}
	}
	return &LaunchError{protocol.NotExecutable, protocol.ErrorText(err)}
}

// Prepare gives this process the code's working folder and limits, and finds the program.
func (request LaunchRequest) Prepare() (program string, err error) {
	if err := os.Chdir(request.WorkingDir); err != nil {
		return "", err
	}
	for _, entry := range request.Env {
		if path, found := strings.CutPrefix(entry, "PATH="); found {
			os.Setenv("PATH", path)
		}
	}
	program, err = exec.LookPath(request.Command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return "", errors.Unwrap(err)
	}
	if request.Mark != 0 {
		request.Mark.PutOn(0)
	}
	if request.Processes == 0 {
		return program, nil
	}
	for resource, limit := range ResourceLimits(request.Processes, request.FileBytes) {
		if err := syscall.Setrlimit(resource, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
			return "", fmt.Errorf("setting resource limit %d: %w", resource, err)
		}
	}
	return program, nil
}

// ResourceLimits are those that all code gets, by resource.
func ResourceLimits(processes, fileBytes uint64) map[int]uint64 {
	return map[int]uint64{rlimitNproc: processes, syscall.RLIMIT_FSIZE: fileBytes, syscall.RLIMIT_CORE: 0}
}
