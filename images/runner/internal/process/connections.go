package process

import (
	"io"
	"net"
)

// Join copies between two connections until both directions have ended. It reads the first through a reader, which may
// hold some of its bytes.
func Join(first net.Conn, fromFirst io.Reader, second net.Conn) {
	forward := func(to net.Conn, from io.Reader) {
		if err := copyStream(to, from); err != nil {
			Reset(first)
			Reset(second)
		}
		_ = to.(interface{ CloseWrite() error }).CloseWrite()
	}
	done := make(chan struct{})
	go func() {
		forward(second, fromFirst)
		close(done)
	}()
	forward(first, second)
	<-done
}

// Reset closes a connection so that its peer cannot take what it has read for the whole.
func Reset(connection net.Conn) {
	if overTCP, is := connection.(*net.TCPConn); is {
		_ = overTCP.SetLinger(0)
	}
	connection.Close()
}

// copyStream's buffer grows while reads fill it: system calls are dear under gVisor, and most connections carry little.
// io.Copy would use splice, which can hold a pipe's lock while it waits.
func copyStream(to io.Writer, from io.Reader) error {
	const leastBytes, mostBytes = 16 << 10, 256 << 10
	for buffer := make([]byte, leastBytes); ; {
		length, err := from.Read(buffer)
		if length > 0 {
			if _, err := to.Write(buffer[:length]); err != nil {
				return err
			}
		}
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		if length == len(buffer) && length < mostBytes {
			buffer = make([]byte, 4*length)
		}
	}
}

// ServeEach handles connections side by side, up to a number, until the listener fails.
func ServeEach[Connection net.Conn](listener net.Listener, most int, handle func(Connection)) error {
	slots := make(chan struct{}, most)
	for {
		slots <- struct{}{}
		connection, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			handle(connection.(Connection))
			connection.Close()
			<-slots
		}()
	}
}
