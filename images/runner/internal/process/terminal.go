package process

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"sandboxrun.dev/runner/internal/protocol"
)

func control(file *os.File, request uintptr, argument unsafe.Pointer) (err error) {
	raw, _ := file.SyscallConn()
	closed := raw.Control(func(descriptor uintptr) {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, descriptor, request, uintptr(argument)); errno != 0 {
			err = errno
		}
	})
	return errors.Join(closed, err)
}

func OpenTerminal(size protocol.WindowSize) (ours, theirs *os.File, err error) {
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
	// With IUTF8, Backspace erases a whole character and not one byte of it.
	var settings syscall.Termios
	if err == nil && control(theirs, syscall.TCGETS, unsafe.Pointer(&settings)) == nil {
		settings.Iflag |= syscall.IUTF8
		_ = control(theirs, syscall.TCSETS, unsafe.Pointer(&settings))
	}
	if err != nil {
		ours.Close()
	}
	return ours, theirs, err
}

func ResizeTerminal(ours *os.File, size protocol.WindowSize) {
	_ = control(ours, syscall.TIOCSWINSZ, unsafe.Pointer(&size))
}
