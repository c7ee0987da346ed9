package isolation

import (
	"crypto/rand"
	"path/filepath"
	"strconv"
	"syscall"

	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/memory"
)

// hideout leads to the sandbox's own folders and mounts. Its name is random, so that no variable can lead a template there.
var hideout = staging + "/" + rand.Text()

type mountPoint struct {
	files.Mount
	isFile bool
}

// stagedMount is where a mount of the sandbox can be reached while a case's own mounts cover it.
func stagedMount(index int) string {
	return hideout + "/mount" + strconv.Itoa(index)
}

func (list *calls) show(source, target string, isFolder bool) {
	if isFolder {
		list.mkdir(target)
	} else {
		list.add("making "+target, syscall.SYS_MKNODAT, currentFolder, target, syscall.S_IFREG|0o644, 0)
	}
	list.bind(source, target)
}

// overlay shows a folder through a file system that has no writable layer. A read-only bind mount is not enough under
// gVisor, which empties a file on O_TRUNC before it looks at the mount.
func (list *calls) overlay(source, target string) {
	list.mount("overlay", target, "overlay", syscall.MS_RDONLY|syscall.MS_NOSUID|syscall.MS_NODEV, "lowerdir="+source+":"+emptyFolder)
}

// redo puts a mount back in its place, read-only.
func (list *calls) redo(source string, mount mountPoint) {
	list.makeParents(mount.Path)
	if mount.isFile {
		list.add("", syscall.SYS_MKNODAT, currentFolder, mount.Path, syscall.S_IFREG|0o644, 0)
	} else {
		list.add("", syscall.SYS_MKDIRAT, currentFolder, mount.Path, 0o755)
	}
	switch {
	case !mount.Writable || !memory.IsUnderGVisor():
		list.bind(source, mount.Path)
	case mount.isFile:
		// An overlay takes only folders.
		list.bind("/dev/null", mount.Path)
	default:
		list.overlay(source, mount.Path)
	}
}

func (list *calls) makeParents(path string) {
	if parent := filepath.Dir(path); parent != "/" {
		list.makeParents(parent)
		list.add("", syscall.SYS_MKDIRAT, currentFolder, parent, 0o755)
	}
}
