// Package netproof proves that the sandbox's NetworkPolicy is enforced, and has the canary that the proof dials.
package netproof

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/protocol"
)

const (
	allowedTimeout = time.Second
	// The denied port is dialled several times, so that one lost packet does not pass for a policy.
	deniedDials = 3
	// The denied dials get at least this long after a later exchange with the same Pod has finished.
	leastDeniedWait = 20 * time.Millisecond
)

// Prove probes the network until the NetworkPolicy is enforced, because plug-ins apply policies late. The operator
// decides when to give up.
func Prove(canaryService string, deniedPort uint16, report func(protocol.NetworkProof)) {
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		proof := probeNetwork(canaryService, deniedPort)
		report(proof)
		if proof == protocol.NetworkProven {
			return
		}
		time.Sleep(pause)
	}
}

// ProveDetached fails if this network namespace has any interface but loopback, or still reaches the canary.
func ProveDetached(canaryService string) error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(interfaces, func(each net.Interface) bool { return each.Flags&net.FlagLoopback == 0 }) {
		return errors.New("the engine's network namespace has an interface of the Pod's")
	}
	if _, err := askCanary(canaryService); err == nil {
		return errors.New("the engine's network namespace still reaches the canary")
	}
	return nil
}

// probeNetwork wants one canary Pod to answer on its allowed port before and after its denied port
// fails. A failure alone proves nothing: a dead canary or a dead network looks the same.
func probeNetwork(canaryService string, deniedPort uint16) protocol.NetworkProof {
	pod, err := askCanary(canaryService)
	if err != nil {
		return protocol.NetworkUnreachable
	}
	var dials []int
	for range deniedDials {
		socket, err := beginDial(netip.AddrPortFrom(pod.Addr(), deniedPort))
		if err != nil {
			return protocol.NetworkUnreachable
		}
		defer syscall.Close(socket)
		dials = append(dials, socket)
	}
	began := time.Now()
	if again, err := askCanary(pod.String()); err != nil || again != pod {
		return protocol.NetworkUnreachable
	}
	time.Sleep(max(leastDeniedWait, min(2*time.Since(began), allowedTimeout)))
	// Ask each socket whether it has connected. A dial with a timeout could fail for lack of CPU, which would look like
	// a policy.
	for _, socket := range dials {
		if _, err := syscall.Getpeername(socket); err == nil {
			return protocol.NetworkOpen
		}
	}
	return protocol.NetworkProven
}

// askCanary returns the address of the canary Pod that answered.
func askCanary(address string) (netip.AddrPort, error) {
	connection, err := net.DialTimeout("tcp", address, allowedTimeout)
	if err != nil {
		return netip.AddrPort{}, err
	}
	defer connection.Close()
	_ = connection.SetDeadline(time.Now().Add(allowedTimeout))
	answer, err := io.ReadAll(io.LimitReader(connection, 128))
	if err != nil {
		return netip.AddrPort{}, err
	}
	pod, greeted := strings.CutPrefix(string(answer), canaryGreeting)
	if !greeted {
		return netip.AddrPort{}, errors.New("not our canary")
	}
	return netip.ParseAddrPort(pod)
}

func beginDial(target netip.AddrPort) (int, error) {
	family := syscall.AF_INET6
	var address syscall.Sockaddr = &syscall.SockaddrInet6{Port: int(target.Port()), Addr: target.Addr().As16()}
	if target.Addr().Is4() {
		family, address = syscall.AF_INET, &syscall.SockaddrInet4{Port: int(target.Port()), Addr: target.Addr().As4()}
	}
	socket, err := syscall.Socket(family, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	switch err = syscall.Connect(socket, address); err {
	case nil, syscall.EINPROGRESS, syscall.ECONNREFUSED, syscall.EPERM, syscall.EACCES:
		return socket, nil // Under way, or turned back by a plug-in that rejects.
	}
	syscall.Close(socket)
	return 0, err
}
