package supervisor

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"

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
	control := make([]byte, syscall.CmsgSpace(2*4))
	_, length, _, _, err := connection.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, nil, err
	}
	var pipes []*os.File
	messages, _ := syscall.ParseSocketControlMessage(control[:length])
	for _, message := range messages {
		descriptors, _ := syscall.ParseUnixRights(&message)
		for _, descriptor := range descriptors {
			_ = syscall.SetNonblock(descriptor, true)
			pipes = append(pipes, os.NewFile(uintptr(descriptor), "client"))
		}
	}
	if len(pipes) != 2 {
		return nil, nil, errors.New("want two streams")
	}
	return pipes[0], pipes[1], nil
}
