package isolation

import (
	"cmp"
	"crypto/rand"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"sandboxrun.dev/runner/internal/memory"
)

// hideout leads to the sandbox's own folders and mounts. Its name is random, so that no variable can lead a template there.
var hideout = staging + "/" + rand.Text()

var lockedFlags = map[string]int{"nosuid": syscall.MS_NOSUID, "nodev": syscall.MS_NODEV, "noexec": syscall.MS_NOEXEC}

type mountPoint struct {
	path string
	// flags are those that a remount must keep.
	flags    int
	writable bool
	isFile   bool
}

// isSystem tells the mounts that belong to root. Under an older gVisor, a read-only /dev would refuse writes to /dev/null.
func (m mountPoint) isSystem() bool {
	return m.path == "/dev" || m.path == "/dev/pts" || isWithin(m.path, "/proc") || isWithin(m.path, "/sys")
}

// isInEveryPod tells the mounts whose content no user chooses, and that no code can write.
func (m mountPoint) isInEveryPod() bool {
	return slices.Contains([]string{"/", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}, m.path) || isWithin(m.path, "/.sandboxrun")
}

// parseMounts sorts by path, and leaves out the mounts that a later one covers.
func parseMounts(table string) (mounts []mountPoint) {
	const pathField, optionsField = 4, 5
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) <= optionsField {
			continue
		}
		options := strings.Split(fields[optionsField], ",")
		found := mountPoint{path: unescape.Replace(fields[pathField]), writable: slices.Contains(options, "rw")}
		for _, option := range options {
			found.flags |= lockedFlags[option]
		}
		mounts = append(slices.DeleteFunc(mounts, func(known mountPoint) bool { return known.path == found.path }), found)
	}
	slices.SortFunc(mounts, func(a, b mountPoint) int { return cmp.Compare(a.path, b.path) })
	return mounts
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
	list.makeParents(mount.path)
	if mount.isFile {
		list.add("", syscall.SYS_MKNODAT, currentFolder, mount.path, syscall.S_IFREG|0o644, 0)
	} else {
		list.add("", syscall.SYS_MKDIRAT, currentFolder, mount.path, 0o755)
	}
	switch {
	case !mount.writable || !memory.IsUnderGVisor():
		list.bind(source, mount.path)
	case mount.isFile:
		// An overlay takes only folders.
		list.bind("/dev/null", mount.path)
	default:
		list.overlay(source, mount.path)
	}
}

func (list *calls) makeParents(path string) {
	if parent := filepath.Dir(path); parent != "/" {
		list.makeParents(parent)
		list.add("", syscall.SYS_MKDIRAT, currentFolder, parent, 0o755)
	}
}
