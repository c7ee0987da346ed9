package seccomp

import (
	"slices"
	"syscall"
)

const (
	noMemory             uint32 = 0x00050000 | uint32(syscall.ENOMEM)
	secondArgumentOffset        = 24
	fourthArgumentOffset        = 40
)

// AllocationFilter returns a filter, as the kernel reads it, that refuses an allocation of more than most bytes.
//
// Linux does that by itself, and gVisor does not. As there, a mere reservation of addresses passes: Go, Node and the JVM
// make huge ones, which is why RLIMIT_AS cannot serve.
func AllocationFilter(most uint64) []byte {
	high, low := uint32(most>>32), uint32(most)
	refuseIfLarge := func(offset uint32) program {
		return slices.Concat(
			load(offset+4),
			when(syscall.BPF_JGT, high, answer(noMemory)),
			when(syscall.BPF_JEQ, high, load(offset), when(syscall.BPF_JGT, low, answer(noMemory)), answer(allow)),
			answer(allow),
		)
	}
	// The sandbox's own filter has refused other architectures.
	filter := slices.Concat(
		load(numberOffset),
		when(syscall.BPF_JEQ, syscall.SYS_MREMAP, refuseIfLarge(thirdArgumentOffset)),
		when(syscall.BPF_JEQ, syscall.SYS_MMAP,
			load(fourthArgumentOffset),
			when(syscall.BPF_JSET, syscall.MAP_NORESERVE, answer(allow)),
			when(syscall.BPF_JSET, syscall.MAP_ANONYMOUS,
				load(thirdArgumentOffset), when(syscall.BPF_JSET, syscall.PROT_WRITE, refuseIfLarge(secondArgumentOffset)), answer(allow)),
			answer(allow)),
		answer(allow),
	)
	return encode(filter)
}
