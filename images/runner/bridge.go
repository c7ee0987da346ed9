package main

import (
	"io"
	"net"
	"os"
	"time"
)

// bridge joins the streams of a pods/exec to the runner, until either side closes.
func bridge([]string) error {
	if err := becomeUndumpable(); err != nil {
		return err
	}
	connection, err := net.Dial("unix", controlSocket)
	// The exec can arrive before the runner listens.
	for tries := 0; err != nil && tries < 100; tries++ {
		time.Sleep(20 * time.Millisecond)
		connection, err = net.Dial("unix", controlSocket)
	}
	if err != nil {
		return err
	}
	ended := make(chan error)
	forward := func(to io.Writer, from io.Reader) {
		// The wrappers keep io.Copy from splice, which can hold a pipe's lock while it waits.
		_, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
		ended <- err
	}
	go forward(connection, os.Stdin)
	go forward(os.Stdout, connection)
	return <-ended
}
