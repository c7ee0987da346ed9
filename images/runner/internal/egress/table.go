// Package egress connects programs that ignore the proxy's variables. It gives each allowed name a loopback address, and
// carries connections from there to the proxy. It is a convenience and no guard: the proxy decides on each connection.
package egress

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"

	"sandboxrun.dev/runner/internal/process"
)

const (
	maxListeners = 512
	// The proxy's own limit is lower, unless the class raises it.
	maxConnectionsPerPort = 1024
)

var addresses = netip.MustParsePrefix("127.77.0.0/16")

// Table has the names that were looked up last.
type Table struct {
	Proxy Proxy

	mutex sync.Mutex
	hosts []*host // the least recently used comes first
	// Addresses are given out in turn, so that a client that has kept an old one is refused, and reaches no other host.
	newest netip.Addr
}

type host struct {
	name    string
	address netip.Addr
	// A listener is nil for a port that the code has taken.
	listeners map[int]net.Listener
}

// Start makes this network namespace's resolver answer.
func Start(proxy Proxy) error { return ServeDNS(ResolverAddress, (&Table{Proxy: proxy}).Answer) }

func (t *Table) lookUp(name string) (netip.Addr, error) {
	name = strings.ToLower(name)
	ports, err := t.Proxy.allowedPorts(name, 0)
	if err != nil {
		return netip.Addr{}, err
	}
	address, busy, err := t.serve(name, ports)
	for _, port := range busy {
		_, _ = t.Proxy.allowedPorts(name, port)
	}
	return address, err
}

// serve listens on a name's ports, and returns those that it finds taken for the first time. A port that has left the
// allow-list stays open, so that the proxy records its use.
func (t *Table) serve(name string, ports []int) (address netip.Addr, busy []int, err error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	found := t.moveToEnd(name)
	for _, port := range ports {
		listener, wasTried := found.listeners[port]
		if listener != nil {
			continue
		}
		listener, err := net.Listen("tcp4", netip.AddrPortFrom(found.address, uint16(port)).String())
		if found.listeners[port] = listener; err == nil {
			go process.ServeEach(listener, maxConnectionsPerPort, func(client *net.TCPConn) {
				t.markUsed(found)
				t.Proxy.carry(client, name, port)
			})
		} else if !errors.Is(err, syscall.EADDRINUSE) {
			return netip.Addr{}, busy, err
		} else if !wasTried {
			busy = append(busy, port)
		}
	}
	t.dropOldest()
	return found.address, busy, nil
}

func (t *Table) markUsed(used *host) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if slices.Contains(t.hosts, used) {
		t.moveToEnd(used.name)
	}
}

// moveToEnd returns a name's entry, which it adds if there is none.
func (t *Table) moveToEnd(name string) *host {
	var found *host
	if index := slices.IndexFunc(t.hosts, func(each *host) bool { return each.name == name }); index >= 0 {
		found = t.hosts[index]
		t.hosts = slices.Delete(t.hosts, index, index+1)
	} else {
		found = &host{name, t.freeAddress(), map[int]net.Listener{}}
	}
	t.hosts = append(t.hosts, found)
	return found
}

func (t *Table) freeAddress() netip.Addr {
	for {
		if t.newest = t.newest.Next(); !addresses.Contains(t.newest) {
			t.newest = addresses.Addr().Next()
		}
		if !slices.ContainsFunc(t.hosts, func(each *host) bool { return each.address == t.newest }) {
			return t.newest
		}
	}
}

// dropOldest keeps the table within its bound. Open connections go on.
func (t *Table) dropOldest() {
	total := 0
	for _, each := range t.hosts {
		total += len(each.listeners)
	}
	for total > maxListeners && len(t.hosts) > 1 {
		for _, listener := range t.hosts[0].listeners {
			if total--; listener != nil {
				listener.Close()
			}
		}
		t.hosts = slices.Delete(t.hosts, 0, 1)
	}
}
