package seccomp

import (
	"encoding/binary"
	"slices"
	"syscall"
)

const (
	cloneNewCgroup = 0x02000000
	cloneNewTime   = 0x80 // For unshare only: in clone, this bit is part of the exit signal.
	namespaceFlags = syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUSER |
		syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | cloneNewCgroup
)

// namespaceFilter refuses what the runner needs to isolate a case, and an engine to make containers. All code gets it on top of the runner's own filter,
// which has refused other architectures.
func namespaceFilter() program {
	refuseFlags := func(flags uint32) program {
		return slices.Concat(load(firstArgumentOffset), when(syscall.BPF_JSET, flags, answer(refuse)), answer(allow))
	}
	filter := slices.Concat(
		load(numberOffset),
		when(syscall.BPF_JEQ, syscall.SYS_CLONE, refuseFlags(namespaceFlags)),
		when(syscall.BPF_JEQ, syscall.SYS_UNSHARE, refuseFlags(namespaceFlags|cloneNewTime)),
	)
	for _, number := range slices.Concat([]uint32{syscall.SYS_MOUNT, SysSetns}, engineSyscalls) {
		filter = append(filter, when(syscall.BPF_JEQ, number, answer(refuse))...)
	}
	return append(filter, answer(allow)...)
}

// RefuseNamespaces filters the calling thread, and so all that it starts. Its goroutine must stay locked to it.
func RefuseNamespaces() error { return install(namespaceFilter(), 0) }

// NamespaceFilter is the filter of RefuseNamespaces, as the kernel reads it.
func NamespaceFilter() []byte { return encode(namespaceFilter()) }

func encode(filter program) []byte {
	encoded, _ := binary.Append(nil, binary.NativeEndian, filter)
	return encoded
}
