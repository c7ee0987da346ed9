package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"unsafe"
)

// windowSize has the layout of struct winsize.
type windowSize struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
	_, _    uint16
}

func control(file *os.File, request uintptr, argument unsafe.Pointer) (err error) {
	raw, _ := file.SyscallConn()
	closed := raw.Control(func(descriptor uintptr) {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, descriptor, request, uintptr(argument)); errno != 0 {
			err = errno
		}
	})
	return errors.Join(closed, err)
}

func openTerminal(size windowSize) (ours, theirs *os.File, err error) {
	if ours, err = os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY|syscall.O_NONBLOCK, 0); err != nil {
		return nil, nil, err
	}
	var unlocked, number int32
	err = errors.Join(
		control(ours, syscall.TIOCSPTLCK, unsafe.Pointer(&unlocked)),
		control(ours, syscall.TIOCGPTN, unsafe.Pointer(&number)),
		control(ours, syscall.TIOCSWINSZ, unsafe.Pointer(&size)),
	)
	if err == nil {
		theirs, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	}
	if err != nil {
		ours.Close()
	}
	return ours, theirs, err
}

func (s *session) runOnTerminal(work *job, size windowSize, resizes <-chan windowSize) result {
	ours, theirs, err := openTerminal(size)
	if err != nil {
		return unstarted(fmt.Errorf("opening a terminal: %w", err))
	}
	defer ours.Close()
	code, err := spawnChild(s.box.tree, s.box.config, theirs)
	theirs.Close()
	if err != nil {
		return unstarted(err)
	}
	defer code.close()
	mark := beginLineage(code.exit.pid)
	var refusal *launchError
	if errors.As(code.exec(work.Command, s.environment(work.Env), work.WorkingDir, false), &refusal) {
		return refusal.result()
	}
	screen := startPump(ours, work.stdout)
	go func() { _ = work.copyInput(ours) }()
	go func() {
		for {
			select {
			case size := <-resizes:
				_ = control(ours, syscall.TIOCSWINSZ, unsafe.Pointer(&size))
				// gVisor changes the size without a word.
				signalAll(mark.members(0), syscall.SIGWINCH)
			case <-code.exit.done:
				return
			}
		}
	}()
	ending := s.box.awaitExit(code.exit, work, func() { mark.killWith(code.exit) })
	screen.redirect(io.Discard)
	return ending
}
