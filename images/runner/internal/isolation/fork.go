package isolation

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"
)

const (
	sysCloseRange = 436
	// The child reports a failed call on this descriptor, above all that its calls open.
	failureFD   = 20
	setMask     = 2
	maskBytes   = 8
	filterBytes = 8
)

// rawCall is a call with its arguments as the kernel takes them.
type rawCall struct {
	number    uintptr
	arguments [6]uintptr
	mayFail   bool
}

// forkIsolated starts `runner COMMAND` in new user and PID namespaces, after the calls. The files become its first
// descriptors. os/exec cannot serve, as it makes no calls of ours before the exec.
func forkIsolated(command string, files []uintptr, setup calls) (pid int, err error) {
	failures, report, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer failures.Close()
	argv, _ := syscall.SlicePtrFromStrings([]string{os.Args[0], command})
	list := slices.Concat(inherit(files, int(report.Fd())), setup)
	list.add("unblocking signals", syscall.SYS_RT_SIGPROCMASK, setMask, make([]byte, maskBytes), 0, maskBytes)
	list.add("starting the runner", syscall.SYS_EXECVE, "/proc/self/exe", unsafe.Pointer(&argv[0]), make([]byte, 8))
	var pinner runtime.Pinner
	defer pinner.Unpin()
	raw := list.raw(&pinner)

	runtime.LockOSThread()
	syscall.ForkLock.Lock()
	child, errno := forkAndCall(raw)
	syscall.ForkLock.Unlock()
	runtime.UnlockOSThread()
	report.Close()
	if errno != 0 {
		return 0, fmt.Errorf("this sandbox's runtime refuses the namespaces that a case needs: %w", errno)
	}
	// The exec closes the pipe.
	if failure, _ := io.ReadAll(failures); len(failure) == 8 {
		return 0, list.failure(int(binary.NativeEndian.Uint32(failure)), syscall.Errno(binary.NativeEndian.Uint32(failure[4:])))
	}
	runtime.KeepAlive(argv)
	return int(child), nil
}

// inherit leaves the child with only these files and the pipe for its failure. Each first moves out of the others' way.
func inherit(files []uintptr, report int) (list calls) {
	const purpose, lastFD = "passing on a descriptor", 1<<31 - 1
	above := max(int(slices.Max(files)), report, failureFD) + 1
	for index, file := range files {
		list.add(purpose, syscall.SYS_DUP3, int(file), above+index, 0)
	}
	if report != failureFD {
		list.add(purpose, syscall.SYS_DUP3, report, failureFD, syscall.O_CLOEXEC)
	}
	for index := range files {
		list.add(purpose, syscall.SYS_DUP3, above+index, index, 0)
	}
	list.add(purpose, sysCloseRange, len(files), failureFD-1, 0)
	list.add(purpose, sysCloseRange, failureFD+1, lastFD, 0)
	return list
}

func (list calls) raw(pinner *runtime.Pinner) []rawCall {
	address := func(pointer unsafe.Pointer) uintptr {
		pinner.Pin(pointer)
		return uintptr(pointer)
	}
	raw := make([]rawCall, len(list))
	for index, each := range list {
		raw[index] = rawCall{number: uintptr(each.number), mayFail: each.purpose == ""}
		for place, argument := range each.arguments {
			word := &raw[index].arguments[place]
			switch value := argument.(type) {
			case int:
				*word = uintptr(value)
			case string:
				*word = address(unsafe.Pointer(&append([]byte(value), 0)[0]))
			case []byte:
				*word = address(unsafe.Pointer(&value[0]))
			case filter:
				address(unsafe.Pointer(&value[0]))
				program := &syscall.SockFprog{Len: uint16(len(value) / filterBytes), Filter: (*syscall.SockFilter)(unsafe.Pointer(&value[0]))}
				*word = address(unsafe.Pointer(program))
			case unsafe.Pointer:
				*word = address(value)
			default:
				panic(fmt.Sprintf("a call has an argument of type %T", argument))
			}
		}
	}
	return raw
}

// forkAndCall returns only in the parent. The child has none of the Go runtime's threads, so it must not allocate, grow
// its stack or handle a signal.
//
//go:nosplit
//go:norace
func forkAndCall(list []rawCall) (pid uintptr, errno syscall.Errno) {
	all, before := ^uint64(0), uint64(0)
	syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, setMask, uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&before)), maskBytes, 0, 0)
	// Under gVisor, mounts fail if the mount namespace is asked for here too.
	pid, _, errno = syscall.RawSyscall6(syscall.SYS_CLONE, syscall.CLONE_NEWUSER|syscall.CLONE_NEWPID|uintptr(syscall.SIGCHLD), 0, 0, 0, 0, 0)
	if errno != 0 || pid != 0 {
		syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, setMask, uintptr(unsafe.Pointer(&before)), 0, maskBytes, 0, 0)
		return pid, errno
	}
	for index := range list {
		next := &list[index]
		with := &next.arguments
		if _, _, errno = syscall.RawSyscall6(next.number, with[0], with[1], with[2], with[3], with[4], with[5]); errno != 0 && !next.mayFail {
			failure := [2]uint32{uint32(index), uint32(errno)}
			syscall.RawSyscall6(syscall.SYS_WRITE, failureFD, uintptr(unsafe.Pointer(&failure)), 8, 0, 0, 0)
			break
		}
	}
	for {
		syscall.RawSyscall6(syscall.SYS_EXIT_GROUP, 1, 0, 0, 0, 0, 0)
	}
}
