package supervisor

import (
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/process"
)

func dialRunner(socket string) (*net.UnixConn, error) {
	if err := process.BecomeUndumpable(); err != nil {
		return nil, err
	}
	address := &net.UnixAddr{Name: socket}
	connection, err := net.DialUnix("unix", nil, address)
	// The exec can arrive before the runner listens.
	for tries := 0; err != nil && tries < 100; tries++ {
		time.Sleep(20 * time.Millisecond)
		connection, err = net.DialUnix("unix", nil, address)
	}
	return connection, err
}

// Attach passes the stdin and stdout of a pods/exec to the runner, so that this process need not copy the client's
// traffic. It then only keeps the exec alive.
func Attach([]string) error {
	connection, err := dialRunner(attachSocket)
	if err != nil {
		return err
	}
	if _, _, err := connection.WriteMsgUnix([]byte{0}, syscall.UnixRights(syscall.Stdin, syscall.Stdout), nil); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, connection)
	return err
}

// Bridge joins the streams of a pods/exec to the runner, until either side closes.
func Bridge([]string) error {
	connection, err := dialRunner(controlSocket)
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
