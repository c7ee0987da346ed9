package process

import (
	"io"
	"os"
	"sync"
	"syscall"
)

const (
	// The buffer and the pipe grow once a read has filled them, as each read and frame costs under gVisor.
	pumpBufferSize, busyBufferSize = 64 << 10, 256 << 10
	setPipeSize                    = 1031
	// A pipe holds at most this much. Redirect stops there, in case a background process keeps writing.
	maxPipeBytes = 1 << 20
)

// Pump copies a non-blocking pipe to a target that can change. It closes the pipe at its end.
type Pump struct {
	mutex  sync.Mutex
	pipe   syscall.RawConn
	target io.Writer
	buffer []byte
}

func StartPump(pipe *os.File, target io.Writer) *Pump {
	raw, _ := pipe.SyscallConn()
	started := &Pump{pipe: raw, target: target, buffer: make([]byte, pumpBufferSize)}
	go func() {
		defer pipe.Close()
		_ = raw.Read(func(descriptor uintptr) (ended bool) {
			for {
				started.mutex.Lock()
				count, err := started.move(descriptor)
				started.mutex.Unlock()
				if count <= 0 {
					return err != syscall.EAGAIN
				}
			}
		})
	}()
	return started
}

func (p *Pump) move(descriptor uintptr) (int, error) {
	count, err := syscall.Read(int(descriptor), p.buffer)
	if count > 0 {
		// Errors are dropped, so that a reader that has gone does not block the code.
		_, _ = p.target.Write(p.buffer[:count])
	}
	if count == pumpBufferSize && len(p.buffer) < busyBufferSize {
		p.buffer = make([]byte, busyBufferSize)
		_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, descriptor, setPipeSize, 2*busyBufferSize)
	}
	return count, err
}

// Redirect gives the old target all that has been written so far, and the new one the rest.
// Waiting for the pipe's end instead would wait for every background process that holds it.
func (p *Pump) Redirect(target io.Writer) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	_ = p.pipe.Control(func(descriptor uintptr) {
		for moved, count := 0, 1; count > 0 && moved < maxPipeBytes; moved += count {
			count, _ = p.move(descriptor)
		}
	})
	p.target = target
}

type WriterFunc func([]byte)

func (write WriterFunc) Write(data []byte) (int, error) {
	write(data)
	return len(data), nil
}
