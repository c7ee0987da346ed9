package machine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"sandboxrun.dev/runner/internal/process"
)

const (
	// SudoName is the name under which the code starts the runner as sudo.
	SudoName   = "sudo"
	sudoSocket = "@sandboxrun-sudo"
	rootsHome  = "/home/sandbox"
	maxSudos   = 256
)

// sudoCall is a command line of sudo.
type sudoCall struct {
	user, group string
	login       bool
	shell       bool
	// onlyChecks is true for the flags that deal with passwords, which nobody needs here.
	onlyChecks bool
	env        map[string]string
	command    []string
}

var longSudoFlags = map[string]string{
	"user": "u", "group": "g", "login": "i", "shell": "s", "preserve-env": "E", "set-home": "H", "non-interactive": "n",
	"stdin": "S", "prompt": "p", "validate": "v", "reset-timestamp": "k", "list": "l",
}

func parseSudo(words []string) (call sudoCall, err error) {
	call.env = map[string]string{}
	for len(words) > 0 && strings.HasPrefix(words[0], "-") {
		word, letters := words[0], words[0][1:]
		if words = words[1:]; word == "--" {
			break
		} else if long, isLong := strings.CutPrefix(word, "--"); isLong {
			name, value, _ := strings.Cut(long, "=")
			if letters = cmp.Or(longSudoFlags[name], "?"); letters != "E" {
				letters += value
			}
		}
		for letters != "" {
			letter := letters[0]
			letters = letters[1:]
			if value := map[byte]*string{'u': &call.user, 'g': &call.group, 'p': new(string)}[letter]; value != nil {
				if letters == "" && len(words) > 0 {
					letters, words = words[0], words[1:]
				}
				*value, letters = strings.TrimPrefix(letters, "#"), ""
			} else if !strings.ContainsRune("isvklKEHnS", rune(letter)) {
				return call, fmt.Errorf("this sandbox's sudo has no option %s", word)
			}
			call.login, call.shell = call.login || letter == 'i', call.shell || letter == 's'
			call.onlyChecks = call.onlyChecks || strings.ContainsRune("vklK", rune(letter))
		}
	}
	for ; len(words) > 0 && strings.Index(words[0], "=") > 0; words = words[1:] {
		name, value, _ := strings.Cut(words[0], "=")
		call.env[name] = value
	}
	if call.command = words; len(words) == 0 && !call.login && !call.shell && !call.onlyChecks {
		return call, errors.New("usage: sudo [-u USER] [-g GROUP] [-i|-s] [NAME=VALUE]... COMMAND")
	}
	return call, nil
}

// request keeps the caller's variables, as `sudo -E` does. Without them, the command would not find the proxy.
func (call sudoCall) request() (request process.LaunchRequest, err error) {
	if request.User, err = process.LookUpUser(cmp.Or(call.user, "root") + ":" + call.group); err != nil {
		return request, err
	}
	env := process.Environment(request.User.Variables(rootsHome))
	maps.Copy(env, map[string]string{"SUDO_USER": os.Getenv("USER"), "SUDO_UID": fmt.Sprint(os.Getuid()), "SUDO_GID": fmt.Sprint(os.Getgid())})
	maps.Copy(env, call.env)
	request.Command, request.Env = call.command, process.EnvironmentList(env)
	if request.WorkingDir, err = os.Getwd(); call.login || call.shell {
		request.Command = []string{"/bin/sh"}
		if _, absent := os.Stat("/bin/bash"); absent == nil {
			request.Command = []string{"/bin/bash"}
		}
		if _, absent := os.Stat(env["HOME"]); call.login && absent == nil {
			request.Command, request.WorkingDir = append(request.Command, "-l"), env["HOME"]
		}
		if len(call.command) > 0 {
			request.Command = slices.Concat(request.Command, []string{"-c", `"$@"`, SudoName}, call.command)
		}
	}
	return request, err
}

// sudoAnswer is how a command that the runner started for sudo has ended.
type sudoAnswer struct {
	Failure  string
	ExitCode int
}

// Sudo runs a command as another user. Set-uid programs gain nothing under gVisor, so for a caller that is not root the
// runner starts the command, on the caller's streams.
func Sudo(arguments []string) error {
	call, err := parseSudo(arguments)
	if err != nil || (call.onlyChecks && len(call.command) == 0) {
		return err
	}
	request, err := call.request()
	if err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		return fmt.Errorf("%s: %w", request.Command[0], request.Exec())
	}
	connection, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: sudoSocket})
	if err == nil {
		_, _, err = connection.WriteMsgUnix([]byte{0}, syscall.UnixRights(0, 1, 2), nil)
	}
	if err != nil {
		return err
	}
	request.Mark = process.LineageOf(0)
	signals, encoder := make(chan os.Signal, 4), json.NewEncoder(connection)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)
	_ = encoder.Encode(request)
	go func() {
		for received := range signals {
			_ = encoder.Encode(received)
		}
	}()
	var answer sudoAnswer
	if err := json.NewDecoder(connection).Decode(&answer); err != nil || answer.Failure != "" {
		return fmt.Errorf("%s: %s", request.Command[0], cmp.Or(answer.Failure, "the runner gave no answer"))
	}
	os.Exit(answer.ExitCode)
	return nil
}

// startSudo serves every user, since gVisor does not tell who is calling.
func (m *Machine) startSudo() error {
	listener, err := net.Listen("unix", sudoSocket)
	if err == nil {
		go process.ServeEach(listener, maxSudos, func(caller *net.UnixConn) {
			code, err := m.runForSudo(caller)
			answer := sudoAnswer{ExitCode: code}
			if err != nil {
				answer.Failure = err.Error()
			}
			_ = json.NewEncoder(caller).Encode(answer)
		})
	}
	return err
}

func (m *Machine) runForSudo(caller *net.UnixConn) (exitCode int, err error) {
	_, streams, err := process.ReceiveDescriptors(caller, 1, 3)
	if err != nil || len(streams) != 3 {
		process.CloseAll(streams)
		return 0, errors.New("want three streams")
	}
	child, err := m.host.SpawnOn(streams)
	if process.CloseAll(streams); err != nil {
		return 0, err
	}
	defer child.Close()
	var request process.LaunchRequest
	decoder := json.NewDecoder(io.LimitReader(caller, 8<<20))
	if err := decoder.Decode(&request); err != nil || len(request.Command) == 0 {
		return 0, errors.New("want a command")
	}
	if err := child.Launch(request); err != nil {
		return 0, err
	}
	go func() {
		var number syscall.Signal
		for decoder.Decode(&number) == nil {
			_ = syscall.Kill(-child.Process.PID, number)
		}
		// Without its sudo, nobody could stop the command.
		child.Process.Kill()
	}()
	<-child.Process.Done
	if status := child.Process.Status; status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return child.Process.Status.ExitStatus(), nil
}
