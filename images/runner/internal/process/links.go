package process

import (
	"net"
	"os"
	"syscall"
)

// Link is a pipe or a socket pair between the runner and a process that it starts.
type Link struct {
	ours **os.File
	open func() (ours, theirs int, err error)
}

func PipeFrom(ours **os.File) Link { return Link{ours, openPipe} }

func PipeTo(ours **os.File) Link {
	return Link{ours, func() (ours, theirs int, err error) {
		theirs, ours, err = openPipe()
		return ours, theirs, err
	}}
}

func SocketPair(ours **os.File) Link {
	return Link{ours, func() (ours, theirs int, err error) {
		ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		return ends[0], ends[1], err
	}}
}

func openPipe() (reading, writing int, err error) {
	var ends [2]int
	err = syscall.Pipe2(ends[:], syscall.O_CLOEXEC)
	return ends[0], ends[1], err
}

// OpenLinks sets the runner's ends, and returns the others. The caller closes both, also after an error.
func OpenLinks(links ...Link) (others []uintptr, err error) {
	for _, link := range links {
		ours, theirs, err := link.open()
		if err != nil {
			return others, err
		}
		// Only the runner's end is non-blocking, because programs expect blocking streams.
		_ = syscall.SetNonblock(ours, true)
		*link.ours, others = os.NewFile(uintptr(ours), "pipe"), append(others, uintptr(theirs))
	}
	return others, nil
}

func CloseAll(descriptors []uintptr) {
	for _, descriptor := range descriptors {
		syscall.Close(int(descriptor))
	}
}

// ReceiveFiles reads one short message, with up to this many files.
func ReceiveFiles(connection *net.UnixConn, most int) (text []byte, files []*os.File, err error) {
	text, descriptors, err := ReceiveDescriptors(connection, 256, most)
	for _, descriptor := range descriptors {
		_ = syscall.SetNonblock(int(descriptor), true)
		files = append(files, os.NewFile(descriptor, "received"))
	}
	return text, files, err
}

// ReceiveDescriptors reads up to this many bytes and descriptors, and leaves the descriptors as they are.
func ReceiveDescriptors(connection *net.UnixConn, bytes, most int) (text []byte, received []uintptr, err error) {
	text, control := make([]byte, bytes), make([]byte, syscall.CmsgSpace(4*most))
	count, length, _, _, err := connection.ReadMsgUnix(text, control)
	if err != nil {
		return nil, nil, err
	}
	messages, _ := syscall.ParseSocketControlMessage(control[:length])
	for _, message := range messages {
		descriptors, _ := syscall.ParseUnixRights(&message)
		for _, descriptor := range descriptors {
			received = append(received, uintptr(descriptor))
		}
	}
	return text[:count], received, nil
}
