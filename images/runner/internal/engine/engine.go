// Package engine keeps a Docker engine running in a sandbox, and connects its containers to each other and to the proxy.
package engine

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/process"
)

const (
	// stateFolder is a memory volume for all that must not outlive the Pod.
	stateFolder = "/run/sandboxrun"
	// The engine finds the runner here as runc and iptables.
	programsFolder = stateFolder + "/bin"
	logFile        = stateFolder + "/engine.log"
	socket         = "/run/docker.sock"
	dataFolder     = "/var/lib/docker"
	// keptFolder is on the root file system, and so in snapshots.
	keptFolder  = "/var/lib/sandboxrun"
	savedImages = keptFolder + "/images.tar"

	startTimeout = time.Minute
	// The pause before a restart doubles with each failure.
	restartDelay, longestRestartDelay = time.Second, 15 * time.Second
)

// Transient has the paths that the engine writes, and that a snapshot leaves out.
var Transient = []string{stateFolder, dataFolder, socket, "/run/docker", "/run/containerd", "/run/runc", "/opt/containerd"}

type Engine struct {
	Tree *process.Tree
	// Lineage marks the daemon and all containers.
	Lineage process.Lineage
	// MemoryBytes is the sandbox's limit.
	MemoryBytes int64

	mutex  sync.Mutex
	daemon *process.Handle // nil while the engine is meant to be stopped
}

// MountState makes the folder that the way to the proxy is in.
func MountState() error {
	return errors.Join(mountMemory(stateFolder, 64<<20), os.MkdirAll(programsFolder, 0o755))
}

func mountMemory(folder string, bytes int64) error {
	err := os.MkdirAll(folder, 0o755)
	if err == nil {
		err = syscall.Mount("tmpfs", folder, "tmpfs", 0, fmt.Sprintf("size=%d,mode=755", bytes))
	}
	if err != nil {
		return fmt.Errorf("mounting %s: %w", folder, err)
	}
	return nil
}

// Start returns once the engine answers, with the images of the snapshot that the sandbox came from. It does nothing if
// the engine is nil or has been started. The image's own programs run, so the operator must have accepted the proofs.
func (e *Engine) Start() error {
	if e == nil {
		return nil
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.daemon != nil {
		return nil
	}
	if _, err := exec.LookPath("dockerd"); err != nil {
		return errors.New("the image has no dockerd. Leave spec.image out, or build yours on our image docker")
	}
	// gVisor's overlay needs its upper layer in memory. A full volume gives a plain error, and full memory a kill.
	err := mountMemory(dataFolder, e.MemoryBytes-min(e.MemoryBytes/2, 1<<30))
	if err == nil {
		err = errors.Join(os.MkdirAll(keptFolder+"/volumes", 0o701), os.Mkdir(dataFolder+"/volumes", 0o701))
	}
	if err == nil {
		err = syscall.Mount(keptFolder+"/volumes", dataFolder+"/volumes", "", syscall.MS_BIND, "")
	}
	for _, name := range []string{RuntimeName, FirewallName} {
		_ = os.Symlink(os.Args[0], programsFolder+"/"+name)
	}
	if err == nil {
		err = e.startDaemon()
	}
	return err
}

// KeepTrying starts an engine whose Start has failed in the background, once its cause is mended.
func (e *Engine) KeepTrying() {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.daemon == nil {
		e.daemon = &process.Handle{}
		go e.restart(e.daemon)
	}
}

// Stop ends the engine and its containers, and forgets them. A nil Engine does nothing.
func (e *Engine) Stop() {
	if e != nil {
		e.mutex.Lock()
		defer e.mutex.Unlock()
		e.daemon = nil
		e.Lineage.Kill(0)
		_ = syscall.Unmount(dataFolder, syscall.MNT_DETACH)
	}
}

func (e *Engine) startDaemon() error {
	log, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer log.Close()
	_ = errors.Join(os.RemoveAll(stateFolder+"/pid"), os.RemoveAll(stateFolder+"/exec/containerd"), os.RemoveAll(socket))
	env := process.Environment(proxyVariables(files.TrustFile))
	env["PATH"] = programsFolder + ":" + env["PATH"]
	e.deleteInterfaces(log)
	// Containers reach no other host, so they need no NAT. Their resolver is their own relay.
	daemon, err := e.spawn(env, log, log, "dockerd", "--iptables=false", "--ip6tables=false", "--dns=127.0.0.1",
		"--log-level=warn", "--group=0", "--pidfile="+stateFolder+"/pid", "--exec-root="+stateFolder+"/exec")
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(startTimeout); !answers(); time.Sleep(25 * time.Millisecond) {
		if daemon.HasEnded() || time.Now().After(deadline) {
			e.Lineage.Kill(0)
			return fmt.Errorf("the Docker engine did not start: %s", lastLine(logFile))
		}
	}
	e.daemon = daemon
	go func() {
		<-daemon.Done
		e.restart(daemon)
	}()
	// Every user has sudo anyway.
	err = os.Chmod(socket, 0o666)
	if _, absent := os.Stat(savedImages); err == nil && absent == nil {
		if _, err = e.docker("load", "--quiet", "--input", savedImages); err == nil {
			dropSavedImages()
		}
	}
	return err
}

// deleteInterfaces removes those of an earlier daemon. Under gVisor, a new one would not take its bridges for bridges.
func (e *Engine) deleteInterfaces(log *os.File) {
	interfaces, _ := net.Interfaces()
	for _, each := range interfaces {
		if each.Flags&net.FlagLoopback == 0 {
			if deletion, err := e.spawn(nil, log, log, "ip", "link", "delete", each.Name); err == nil {
				<-deletion.Done
			}
		}
	}
}

// restart brings back a daemon that has ended, say for memory, unless the engine is stopped meanwhile.
func (e *Engine) restart(ended *process.Handle) {
	for delay := restartDelay; ; delay = min(2*delay, longestRestartDelay) {
		time.Sleep(delay)
		e.mutex.Lock()
		if e.daemon == ended {
			e.Lineage.Kill(0)
			if e.startDaemon() != nil && e.daemon == ended {
				// Under an older gVisor, a daemon that knows of a bridge makes it, and then refuses it.
				_ = os.RemoveAll(dataFolder + "/network")
			}
		}
		isDone := e.daemon != ended
		if e.mutex.Unlock(); isDone {
			return
		}
	}
}

func answers() bool {
	connection, err := net.Dial("unix", socket)
	if err != nil {
		return false
	}
	defer connection.Close()
	_ = connection.SetDeadline(time.Now().Add(time.Second))
	_, _ = connection.Write([]byte("GET /_ping HTTP/1.0\r\n\r\n"))
	answer := make([]byte, 12)
	_, _ = connection.Read(answer)
	return bytes.HasSuffix(answer, []byte(" 200"))
}

func lastLine(file string) string {
	text, _ := os.ReadFile(file)
	text = bytes.TrimSpace(text)
	return string(text[bytes.LastIndexByte(text, '\n')+1:])
}

// spawn starts a program with the runner's own filter and capabilities, which jobs do not get.
func (e *Engine) spawn(env map[string]string, stdout, stderr *os.File, command ...string) (*process.Handle, error) {
	program, err := exec.LookPath(command[0])
	if err != nil {
		return nil, err
	}
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer nothing.Close()
	return e.Tree.Start(func() (int, error) {
		pid, err := syscall.ForkExec(program, command, &syscall.ProcAttr{
			Env: process.EnvironmentList(env), Files: []uintptr{nothing.Fd(), stdout.Fd(), stderr.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
		})
		if err == nil {
			e.Lineage.PutOn(pid)
		}
		return pid, err
	})
}

// docker runs the engine's client, and returns what it printed.
func (e *Engine) docker(arguments ...string) (string, error) {
	output, err := os.CreateTemp(stateFolder, "")
	if err != nil {
		return "", err
	}
	defer os.Remove(output.Name())
	defer output.Close()
	client, err := e.spawn(map[string]string{"DOCKER_CONFIG": stateFolder}, output, output, append([]string{"docker"}, arguments...)...)
	if err != nil {
		return "", err
	}
	if <-client.Done; client.Status != 0 {
		return "", fmt.Errorf("docker %s failed: %s", arguments[0], lastLine(output.Name()))
	}
	text, err := os.ReadFile(output.Name())
	return string(text), err
}

// SaveImages puts the tagged images on the root file system, for a snapshot, until drop is called. An engine that is
// nil or down has none to give, and any that it has yet to load stay in their place.
func (e *Engine) SaveImages() (drop func(), err error) {
	if e == nil || !answers() {
		return func() {}, nil
	}
	listed, err := e.docker("images", "--format", `{{if ne .Tag "<none>"}}{{.Repository}}:{{.Tag}}{{end}}`)
	names := strings.Fields(listed)
	if len(names) == 0 {
		return func() {}, err
	}
	_, err = e.docker(append([]string{"save", "--output", savedImages}, names...)...)
	return dropSavedImages, err
}

func dropSavedImages() { _ = os.Remove(savedImages) }
