package files

import (
	"syscall"
	"unsafe"
)

// SetTime sets the time of an open file, or else of an absolute path, without following a link. Some volumes refuse
// that, and the caller goes on.
func SetTime(descriptor int, path string, modified *int64) {
	const noFollow = 0x100
	if modified == nil {
		return
	}
	var name *byte
	var flags uintptr
	if path != "" {
		name, _ = syscall.BytePtrFromString(path)
		flags = noFollow
	}
	times := [2]syscall.Timespec{syscall.NsecToTimespec(*modified), syscall.NsecToTimespec(*modified)}
	_, _, _ = syscall.Syscall6(syscall.SYS_UTIMENSAT, uintptr(descriptor), uintptr(unsafe.Pointer(name)), uintptr(unsafe.Pointer(&times)), flags, 0, 0)
}
