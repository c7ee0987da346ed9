package process

import (
	"fmt"
	"slices"
	"syscall"
)

// baselineCapabilities are those that the Pod Security Standard `baseline` allows: CHOWN, DAC_OVERRIDE, FOWNER, FSETID,
// KILL, SETGID, SETUID, SETPCAP, NET_BIND_SERVICE, SYS_CHROOT, MKNOD, AUDIT_WRITE and SETFCAP.
var baselineCapabilities = []uintptr{0, 1, 3, 4, 5, 6, 7, 8, 10, 18, 27, 29, 31}

// boundToBaseline takes all other capabilities from the programs that this thread starts. In a user namespace the
// runner has them all.
func boundToBaseline() error {
	for capability := range uintptr(64) {
		held, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_CAPBSET_READ, capability, 0)
		if errno == 0 && held == 1 && !slices.Contains(baselineCapabilities, capability) {
			if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_CAPBSET_DROP, capability, 0); errno != 0 {
				return fmt.Errorf("dropping capability %d: %w", capability, errno)
			}
		}
	}
	return nil
}
