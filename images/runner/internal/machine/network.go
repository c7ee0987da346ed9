package machine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"sandboxrun.dev/runner/internal/egress"
	"sandboxrun.dev/runner/internal/engine"
	"sandboxrun.dev/runner/internal/seccomp"
)

// Detach moves a runner with an engine, and so all code, to a network namespace that has no way out. The engine may
// make any interface and address there: no packet of the code's, forged or not, reaches the Pod's own interface.
func (m *Machine) Detach() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := syscall.Unshare(syscall.CLONE_NEWNET); err != nil {
		return fmt.Errorf("making a network namespace: %w", err)
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/self/task/%d/ns/net", syscall.Gettid()))
	if err != nil {
		return err
	}
	defer namespace.Close()
	if _, _, errno := syscall.AllThreadsSyscall(seccomp.SysSetns, namespace.Fd(), syscall.CLONE_NEWNET, 0); errno != 0 {
		return fmt.Errorf("entering the network namespace: %w", errno)
	}
	raiseLoopback()
	return errors.Join(m.openUplink(), engine.StartRelay(nil))
}

// raiseLoopback is for Linux. gVisor's is up from the start, and it refuses the call.
func raiseLoopback() {
	if socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM, 0); err == nil {
		defer syscall.Close(socket)
		request := [40]byte{'l', 'o'}
		binary.NativeEndian.PutUint16(request[syscall.IFNAMSIZ:], syscall.IFF_UP)
		_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, uintptr(socket), syscall.SIOCSIFFLAGS, uintptr(unsafe.Pointer(&request)))
	}
}

// openUplink gives the warden a socket to listen on. One with a path can be reached from every network namespace.
func (m *Machine) openUplink() error {
	if err := engine.MountState(); err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: engine.UplinkSocket})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := syscall.Sendmsg(wardenFD, []byte{0}, syscall.UnixRights(int(file.Fd())), nil, 0); err != nil {
		return err
	}
	_, err = syscall.Read(wardenFD, make([]byte, 1))
	return err
}

// Reroute starts the resolver. With an engine, it also points an order's variables to the relay, and tells the warden
// where the proxy is. The first order of a sandbox decides that: it is the operator's, and comes before any code.
func (m *Machine) Reroute(env map[string]string, hasProxy bool) {
	m.firstOrder.Do(func() {
		if hasProxy {
			m.proxyURL = env["HTTPS_PROXY"]
		}
		proxy, err := egress.ProxyAt(m.proxyURL)
		if m.Engine != nil {
			_, _ = syscall.Write(wardenFD, []byte(m.proxyURL+"\n"))
			syscall.Close(wardenFD)
			proxy = engine.Uplink
		}
		if err == nil {
			// A runtime that keeps port 53 from us leaves the code the proxy's variables.
			_ = egress.Start(proxy)
		}
	})
	for _, name := range engine.ProxyVariables {
		if m.Engine != nil && m.proxyURL != "" && env[name] == m.proxyURL {
			env[name] = engine.RelayURL
		}
	}
}
