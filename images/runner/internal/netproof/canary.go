package netproof

import (
	"errors"
	"fmt"
	"net"
	"time"
)

const canaryGreeting = "sandboxrun-canary "

// ServeCanary listens on all the given ports or exits, so an answer on one port shows that the others listen too. It
// never reads, because sandboxes can reach it.
func ServeCanary(ports []string) error {
	if len(ports) == 0 {
		return errors.New("want the ports to listen on")
	}
	var listeners []net.Listener
	for _, port := range ports {
		listener, err := net.Listen("tcp", ":"+port)
		if err != nil {
			return err
		}
		listeners = append(listeners, listener)
	}
	failed := make(chan error)
	for _, listener := range listeners {
		go func() { failed <- greetForever(listener) }()
	}
	return <-failed
}

// greetForever tells each caller this Pod's own address, which a Service hides.
func greetForever(listener net.Listener) error {
	for {
		connection, err := listener.Accept()
		if err != nil {
			return err
		}
		_ = connection.SetDeadline(time.Now().Add(time.Second))
		fmt.Fprintf(connection, "%s%s", canaryGreeting, connection.LocalAddr())
		connection.Close()
	}
}
