package snapshot

import (
	"bytes"
	"encoding/binary"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// child is an entry of a folder.
type child struct {
	name string
	// The inode gives away a file that has taken another's place. Renaming its folder leaves a file's ctime as it is.
	inode uint64
	kind  byte
}

// Index has an image's names. Only they show what was deleted, as no sandbox can look under its own changes. The empty
// Index makes every file a change.
type Index struct {
	// A file has changed if its ctime is at least this. No code can set a ctime.
	since   int64
	folders map[string][]child
}

// TakeIndex lists the files under root. No code may have run yet.
func TakeIndex(root string, omitted map[string]bool) (*Index, error) {
	// The file system's own clock can lag behind ours.
	marker, err := os.CreateTemp(root, "")
	if err != nil {
		return nil, err
	}
	defer os.Remove(marker.Name())
	defer marker.Close()
	var status syscall.Stat_t
	if err := syscall.Fstat(int(marker.Fd()), &status); err != nil {
		return nil, err
	}
	index := &Index{since: status.Ctim.Nano(), folders: map[string][]child{}}
	buffer := make([]byte, 32<<10)
	for pending := []string{"."}; len(pending) > 0; pending = pending[1:] {
		folder := pending[0]
		children, err := readFolder(path.Join(root, folder), buffer)
		if err != nil {
			return nil, err
		}
		index.folders[folder] = slices.DeleteFunc(children, func(each child) bool {
			return path.Join(root, folder, each.name) == marker.Name()
		})
		for _, each := range index.folders[folder] {
			if name := path.Join(folder, each.name); each.kind == syscall.DT_DIR && !omitted[name] {
				pending = append(pending, name)
			}
		}
	}
	return index, nil
}

func find(children []child, name string) (child, bool) {
	place, found := slices.BinarySearchFunc(children, name, func(each child, name string) int { return strings.Compare(each.name, name) })
	if !found {
		return child{}, false
	}
	return children[place], true
}

// readFolder returns a folder's entries by name. Package os would drop their inodes.
func readFolder(folder string, buffer []byte) (children []child, err error) {
	const lengthOffset, kindOffset, nameOffset = 16, 18, 19
	descriptor, err := syscall.Open(folder, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
	for count := 1; err == nil && count > 0; {
		if count, err = syscall.ReadDirent(descriptor, buffer); count <= 0 {
			syscall.Close(descriptor)
		}
		for records := buffer[:max(count, 0)]; len(records) > 0; records = records[binary.NativeEndian.Uint16(records[lengthOffset:]):] {
			if name, _, _ := bytes.Cut(records[nameOffset:], []byte{0}); string(name) != "." && string(name) != ".." {
				children = append(children, child{string(name), binary.NativeEndian.Uint64(records), records[kindOffset]})
			}
		}
	}
	if err != nil {
		return nil, &os.PathError{Op: "listing", Path: folder, Err: err}
	}
	slices.SortFunc(children, func(a, b child) int { return strings.Compare(a.name, b.name) })
	return children, nil
}
