// Package seccomp builds and installs the sandbox's system call filter.
package seccomp

import (
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"unsafe"
)

// gVisor and Kata ignore the Pod's seccomp profile, so the runner installs its own. It uses only
// what gVisor supports: the actions allow and errno, and the flag TSYNC.
const (
	allow       uint32 = 0x7fff0000
	refuse      uint32 = 0x00050000 | uint32(syscall.EPERM)
	unsupported uint32 = 0x00050000 | uint32(syscall.EPROTONOSUPPORT)
	unknown     uint32 = 0x00050000 | uint32(syscall.ENOSYS)

	// Offsets in struct seccomp_data. Arguments are read by their low half, on little-endian machines.
	numberOffset        = 0
	architectureOffset  = 4
	firstArgumentOffset = 16
	thirdArgumentOffset = 32
)

type program = []syscall.SockFilter

// Profile is what a sandbox may do beyond the least. An Engine has Root too.
type Profile struct{ IPSockets, Root, Engine bool }

func load(offset uint32) program {
	return program{{Code: syscall.BPF_LD | syscall.BPF_W | syscall.BPF_ABS, K: offset}}
}

func answer(action uint32) program {
	return program{{Code: syscall.BPF_RET | syscall.BPF_K, K: action}}
}

// when runs a body, which must end in an answer, if the loaded value passes a test.
func when(test uint16, operand uint32, body ...program) program {
	joined := slices.Concat(body...)
	return append(program{{Code: syscall.BPF_JMP | test | syscall.BPF_K, K: operand, Jf: uint8(len(joined))}}, joined...)
}

// socketFamilies leaves out packet sockets and vsock, which pass by NetworkPolicy. Routing netlink
// stays, as runtimes list their interfaces with it.
func socketFamilies(profile Profile) program {
	internet, otherNetlink := refuse, refuse
	if profile.IPSockets {
		internet = allow
	}
	if profile.Root {
		// useradd and su give up if the audit socket is refused, and go on if the kernel has none.
		otherNetlink = unsupported
	}
	return slices.Concat(
		load(firstArgumentOffset),
		when(syscall.BPF_JEQ, syscall.AF_UNIX, answer(allow)),
		when(syscall.BPF_JEQ, syscall.AF_INET, answer(internet)),
		when(syscall.BPF_JEQ, syscall.AF_INET6, answer(internet)),
		when(syscall.BPF_JEQ, syscall.AF_NETLINK,
			load(thirdArgumentOffset), when(syscall.BPF_JEQ, syscall.NETLINK_ROUTE, answer(allow)), answer(otherNetlink)),
		answer(refuse),
	)
}

// byNumber answers for ranges of neighbours at once, which keeps the program short.
func byNumber(profile Profile) program {
	actions := map[uint32]uint32{}
	for _, number := range slices.Concat(allowedSyscalls, allowedOnThisArchitecture) {
		actions[number] = allow
	}
	for _, number := range refusedSyscalls {
		actions[number] = refuse
	}
	if profile.Root {
		actions[syscall.SYS_CHROOT] = allow
	}
	if profile.Engine {
		for _, number := range engineSyscalls {
			actions[number] = allow
		}
		for _, number := range optionalForEngine {
			actions[number] = unknown
		}
	}
	actionOf := func(number uint32) uint32 {
		if action, listed := actions[number]; listed {
			return action
		}
		return unknown
	}
	var ranges program
	for number := uint32(1); number <= lastKnownSyscall+1; number++ {
		if previous := actionOf(number - 1); previous != actionOf(number) {
			skipUnlessBelow := program{{Code: syscall.BPF_JMP | syscall.BPF_JGE | syscall.BPF_K, K: number, Jt: 1}}
			ranges = slices.Concat(ranges, skipUnlessBelow, answer(previous))
		}
	}
	return slices.Concat(ranges, answer(unknown))
}

func buildFilter(profile Profile) program {
	skipIfNative := program{{Code: syscall.BPF_JMP | syscall.BPF_JEQ | syscall.BPF_K, K: auditArchitecture, Jt: 1}}
	return slices.Concat(
		load(architectureOffset), skipIfNative, answer(unknown),
		load(numberOffset),
		when(syscall.BPF_JEQ, syscall.SYS_SOCKET, socketFamilies(profile)),
		when(syscall.BPF_JEQ, syscall.SYS_SOCKETPAIR, socketFamilies(Profile{})),
		byNumber(profile),
	)
}

// Install filters every thread of this process, and so all its descendants. It still allows namespaces, with which the
// runner isolates cases: code also needs RefuseNamespaces.
func Install(profile Profile) error {
	const flagTsync = 1
	return install(buildFilter(profile), flagTsync)
}

func install(filter program, flags uintptr) error {
	const setNoNewPrivileges, setModeFilter = 38, 1
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if _, _, errno := syscall.RawSyscall6(syscall.SYS_PRCTL, setNoNewPrivileges, 1, 0, 0, 0, 0); errno != 0 {
		return fmt.Errorf("giving up new privileges: %w", errno)
	}
	header := syscall.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	thread, _, errno := syscall.RawSyscall(sysSeccomp, setModeFilter, flags, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return fmt.Errorf("installing the seccomp filter: %w", errno)
	}
	if thread != 0 {
		return fmt.Errorf("installing the seccomp filter: thread %d did not take it", thread)
	}
	return nil
}
