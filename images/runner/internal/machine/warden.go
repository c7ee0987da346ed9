package machine

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/egress"
	"sandboxrun.dev/runner/internal/memory"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/quota"
)

const (
	// GuardID owns the runner's file. It is the one ID that the code's user namespace lacks, so no capability there
	// covers the file. A read-only mount is not enough under gVisor, which empties a file on O_TRUNC before it looks at
	// the mount.
	GuardID = 1<<31 - 2
	// NestedFlag tells the runner that a warden has started it. Descriptor 3 then leads to the warden.
	NestedFlag = "nested"
	wardenFD   = 3
	// The warden ends the sandbox this far past its disk. The runner ends a job long before that.
	diskMargin   = 256 << 20
	diskExitCode = 122
	maxUplinks   = 512
)

// NeedsWarden is true where root must live in namespaces of its own.
func (c Config) NeedsWarden() bool {
	return c.Privileges == Engine || (c.Privileges == Root && memory.IsUnderGVisor())
}

// Ward is process 1 of a Pod with root. It starts the runner as process 1 of new user, PID and mount namespaces, from
// which no code can see or signal it, and ends with that runner.
func Ward(config Config, hasSockets bool) error {
	var link *os.File
	theirs, err := process.OpenLinks(process.SocketPair(&link))
	if err != nil {
		return err
	}
	identity := []syscall.SysProcIDMap{{Size: GuardID}}
	runner := exec.Command(os.Args[0], append(slices.Clone(os.Args[1:]), "--"+NestedFlag)...)
	runner.Stdout, runner.Stderr, runner.ExtraFiles = os.Stdout, os.Stderr, []*os.File{os.NewFile(theirs[0], "warden")}
	runner.SysProcAttr = &syscall.SysProcAttr{
		// Under gVisor, mounts fail in a mount namespace that the clone itself has made.
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS,
		UidMappings: identity, GidMappings: identity, GidMappingsEnableSetgroups: true, Setsid: true,
	}
	if err := errors.Join(runner.Start(), process.BecomeUndumpable()); err != nil {
		return fmt.Errorf("this runtime gives root no namespaces: %w", err)
	}
	go guardDisk(config.DiskBytes + diskMargin)
	if config.Privileges == Engine {
		go guardRunner(os.Args[0])
		go serveUplink(link, hasSockets)
	}
	_ = runner.Wait()
	status := runner.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		os.Exit(128 + int(status.Signal()))
	}
	os.Exit(status.ExitStatus())
	return nil
}

func guardDisk(limit int64) {
	for used, known := quota.OverlayBytes(); known; used, known = quota.OverlayBytes() {
		if used > limit {
			fmt.Fprintln(os.Stderr, "runner: the files are far over resources.disk")
			os.Exit(diskExitCode)
		}
		time.Sleep(quota.Interval(used, limit, time.Second))
	}
}

// guardRunner ends the sandbox if the runner's folder is moved or removed. A privileged container can do that from a
// mount namespace in which the folder is no mount.
func guardRunner(runner string) {
	own, _ := os.Stat(runner)
	events, err := syscall.InotifyInit1(syscall.IN_CLOEXEC)
	if err == nil {
		_, err = syscall.InotifyAddWatch(events, "/", syscall.IN_MOVE|syscall.IN_DELETE)
	}
	for buffer := make([]byte, 4096); err == nil || err == syscall.EINTR; _, err = syscall.Read(events, buffer) {
		if now, _ := os.Stat(runner); !os.SameFile(own, now) {
			break
		}
	}
	fmt.Fprintln(os.Stderr, "runner: its own file is no longer safe")
	os.Exit(1)
}

// serveUplink is the only way out of an engine's network namespace. It takes a listener and then the proxy's URL from
// the runner, both before any code has run, and never another.
func serveUplink(link *os.File, hasSockets bool) {
	connection, err := net.FileConn(link)
	if err != nil {
		return
	}
	_, received, err := process.ReceiveFiles(connection.(*net.UnixConn), 1)
	if err != nil || len(received) != 1 {
		return
	}
	listener, err := net.FileListener(received[0])
	if err != nil {
		return
	}
	// The runner sends the URL only after this, so that the two are not read as one message.
	_, _ = connection.Write([]byte{0})
	line, _ := bufio.NewReader(io.LimitReader(connection, 4096)).ReadString('\n')
	proxy, err := egress.ProxyAt(strings.TrimSpace(line))
	_ = process.ServeEach(listener, maxUplinks, func(client net.Conn) {
		if err != nil || !hasSockets {
			_, _ = io.WriteString(client, "HTTP/1.1 403 This sandbox has no network: use network.allow\r\nConnection: close\r\n\r\n")
			return
		}
		forward(client, proxy)
	})
}

// forward adds the sandbox's login to the first request, which is the one that the proxy goes by.
func forward(client net.Conn, proxy egress.Proxy) {
	reader := bufio.NewReaderSize(client, 16<<10)
	first, err := reader.ReadSlice('\n')
	if err != nil {
		return
	}
	server, err := net.DialTimeout(proxy.Network, proxy.Address, 30*time.Second)
	if err != nil {
		return
	}
	defer server.Close()
	_, _ = io.WriteString(server, string(first)+proxy.LoginLine)
	process.Join(client, reader, server)
}
