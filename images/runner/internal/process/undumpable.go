package process

import (
	"fmt"
	"syscall"
)

// BecomeUndumpable closes this process's memory to the code, which has the same uid.
func BecomeUndumpable() error {
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0); errno != 0 {
		return fmt.Errorf("becoming undumpable: %w", errno)
	}
	return nil
}
