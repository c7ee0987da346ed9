// Package isolation gives a case namespaces of its own, and starts its first process in them.
//
// Mounting takes capabilities, which a process has in a user namespace that it has made, until its next exec. So the
// work is a list of system calls. A bare fork of the runner makes them for a command, and a fork of the template for
// Python.
package isolation

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"syscall"
)

const currentFolder = -100

// call is one system call. Each argument is an int, a string or []byte to point to, or a filter.
type call struct {
	number    int
	arguments []any
	// purpose names the call in an error. A call without one may fail.
	purpose string
}

// filter is a seccomp program, which the kernel takes through a struct sock_fprog.
type filter []byte

type calls []call

func (list *calls) add(purpose string, number int, arguments ...any) {
	*list = append(*list, call{number, arguments, purpose})
}

func (list *calls) mount(source, target, kind string, flags int, options string) {
	list.add("mounting "+target, syscall.SYS_MOUNT, source, target, kind, flags, options)
}

func (list *calls) bind(source, target string) {
	list.mount(source, target, "", syscall.MS_BIND|syscall.MS_REC, "")
}

func (list *calls) mkdir(path string) {
	list.add("making "+path, syscall.SYS_MKDIRAT, currentFolder, path, 0o755)
}

func (list *calls) link(destination, path string) {
	list.add("linking "+path, syscall.SYS_SYMLINKAT, destination, currentFolder, path)
}

// open gives the lowest free descriptor, which the list's author knows.
func (list *calls) open(path string, flags int) {
	list.add("opening "+path, syscall.SYS_OPENAT, currentFolder, path, flags, 0o644)
}

func (list *calls) writeAndClose(descriptor int, purpose, content string) {
	list.add(purpose, syscall.SYS_WRITE, descriptor, content, len(content))
	list.add(purpose, syscall.SYS_CLOSE, descriptor)
}

func (list *calls) limit(resource int, soft, hard uint64) {
	limits := binary.NativeEndian.AppendUint64(binary.NativeEndian.AppendUint64(nil, soft), hard)
	list.add(fmt.Sprintf("setting resource limit %d", resource), syscall.SYS_PRLIMIT64, 0, resource, limits, 0)
}

func (list calls) failure(index int, errno syscall.Errno) error {
	if index < 0 || index >= len(list) {
		return fmt.Errorf("isolating the case: %w", errno)
	}
	if list[index].purpose == mountingProc && errno == syscall.EPERM {
		return errMaskedProc
	}
	return fmt.Errorf("%s for the case: %w", list[index].purpose, errno)
}

// encode gives what template.py reads: for each call, whether it must succeed, its number and its arguments.
func (list calls) encode() []byte {
	var rows [][]any
	for _, each := range list {
		row := []any{each.purpose != "", each.number}
		for _, argument := range each.arguments {
			switch value := argument.(type) {
			case string:
				argument = hex.EncodeToString([]byte(value))
			case []byte:
				argument = hex.EncodeToString(value)
			case filter:
				argument = []string{hex.EncodeToString(value)}
			}
			row = append(row, argument)
		}
		rows = append(rows, row)
	}
	encoded, _ := json.Marshal(rows)
	return encoded
}
