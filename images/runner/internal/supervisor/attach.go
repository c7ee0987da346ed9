package supervisor

import (
	"errors"
	"net"
	"os"
	"time"

	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/protocol"
)

func serveAttachment(box *sandbox, connection *net.UnixConn) {
	from, to, err := receivePipes(connection)
	if err != nil {
		return
	}
	defer from.Close()
	defer to.Close()
	box.mutex.Lock()
	opened := box.session
	box.mutex.Unlock()
	if opened == nil {
		_, _ = to.Write(protocol.AppendMessage(nil, protocol.KindHello, protocol.Hello{}))
		return
	}
	opened.ServeClient(from, to)
}

func receivePipes(connection *net.UnixConn) (from, to *os.File, err error) {
	_ = connection.SetReadDeadline(time.Now().Add(10 * time.Second))
	_, pipes, err := process.ReceiveFiles(connection, 2)
	if err != nil {
		return nil, nil, err
	}
	if len(pipes) != 2 {
		return nil, nil, errors.New("want two streams")
	}
	return pipes[0], pipes[1], nil
}
