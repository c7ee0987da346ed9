package isolation

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/memory"
	"sandboxrun.dev/runner/internal/seccomp"
	"sandboxrun.dev/runner/internal/warm"
)

const (
	// Until a case's own /dev/shm covers it, this folder leads to the sandbox's writable folders and to the case's volume.
	staging     = "/dev/shm"
	ownVolume   = staging + "/own"
	emptyFolder = staging + "/empty"
	newOwnSpace = syscall.CLONE_NEWNS | syscall.CLONE_NEWIPC | syscall.CLONE_NEWNET
	// The descriptors of a case's first process, after its standard streams.
	socketFD, volumeFD, procFD = 3, 4, 5
)

// View is how cases see one sandbox: every mount read-only, and a volume of their own over its writable folders.
type View struct {
	// folders has the working folder first.
	folders []string
	mounts  []files.Mount
	// redone has the mounts that each case mounts anew, outer ones first. They hold what users chose.
	redone    []mountPoint
	homeSeeds calls
	// sharesProc shows cases the sandbox's /proc.
	sharesProc bool
}

func NewView(workingDir, home, temporary string, mayShareProc bool) (*View, error) {
	v := &View{folders: []string{workingDir, home, temporary}, mounts: files.ListMounts(), homeSeeds: seedHome(home)}
	// gVisor has no need of it, and would let a case open the pipes of the processes that it sees.
	v.sharesProc = mayShareProc && !memory.IsUnderGVisor()
	for _, each := range v.mounts {
		holdsFolder := slices.ContainsFunc(v.folders, func(folder string) bool { return files.IsWithin(folder, each.Path) })
		isOwn := holdsFolder || files.IsWithin(each.Path, staging)
		if !isOwn && !each.IsSystem() && !each.IsInEveryPod() {
			// No case can reach a mount that we cannot, such as one under a later mount.
			if info, err := os.Stat(each.Path); err == nil {
				v.redone = append(v.redone, mountPoint{each, !info.IsDir()})
			}
		}
	}
	if len(v.mounts) == 0 {
		return nil, errors.New("the sandbox's mounts cannot be listed")
	}
	return v, nil
}

// IsStale tells whether the sandbox's mounts have changed. A mount moves when code renames a folder above it, and Linux
// drops one whose folder is removed in another namespace.
func (v *View) IsStale() bool {
	return !slices.Equal(v.mounts, files.ListMounts())
}

// seedHome gives HOME the image's caches, as links. Without its list of fonts, matplotlib takes seconds to load.
func seedHome(home string) (list calls) {
	_ = fs.WalkDir(os.DirFS(files.HomeSkeleton), ".", func(name string, entry fs.DirEntry, err error) error {
		if path := filepath.Join(home, name); err == nil && !entry.IsDir() {
			list.link(filepath.Join(files.HomeSkeleton, name), path)
		} else if err == nil && name != "." {
			list.mkdir(path)
		}
		return nil
	})
	return list
}

// locate splits a path in a writable folder into that folder's number and the rest.
func (v *View) locate(path string) (relative string, found bool) {
	for index, folder := range v.folders {
		if files.IsWithin(path, folder) {
			return strconv.Itoa(index) + path[len(folder):], true
		}
	}
	return "", false
}

// original is where a path of the sandbox can be reached while a case's volume covers it.
func (v *View) original(path string) string {
	if relative, found := v.locate(path); found {
		return filepath.Join(hideout, relative)
	}
	return path
}

// enter turns a bare fork's view read-only. The fork has this many descriptors.
func (v *View) enter(descriptors int) (list calls) {
	// The files of an undumpable process belong to root.
	list.add("mapping IDs", syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 1)
	list.add("", syscall.SYS_OPENAT, currentFolder, "/proc/self/setgroups", syscall.O_WRONLY)
	list.writeAndClose(descriptors, "", "deny")
	for name, id := range map[string]int{"uid_map": os.Getuid(), "gid_map": os.Getgid()} {
		list.open("/proc/self/"+name, syscall.O_WRONLY)
		list.writeAndClose(descriptors, "mapping IDs", fmt.Sprintf("%d %d 1\n", id, id))
	}
	list.add("mapping IDs", syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0)
	list.add("leaving the runner's process group", syscall.SYS_SETSID)
	list.add("making namespaces", syscall.SYS_UNSHARE, newOwnSpace)
	list.mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, "")
	for _, each := range v.mounts {
		if each.Writable && !each.IsSystem() {
			list.mount("", each.Path, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY|each.Flags, "")
		}
	}
	// The session's terminals are in the old one.
	list.mount("devpts", "/dev/pts", "devpts", 0, "newinstance,ptmxmode=0666")
	list.mount("tmpfs", staging, "tmpfs", 0, "size=1048576")
	list.mkdir(ownVolume)
	list.mkdir(emptyFolder)
	list.mkdir(hideout)
	for _, folder := range v.folders {
		list.show(folder, v.original(folder), true)
	}
	for index, each := range v.redone {
		list.show(each.Path, stagedMount(index), !each.isFile)
	}
	return list
}

// cover puts an empty volume over the writable folders, and a /proc of the new PID namespace over the old one.
func (v *View) cover(bytes int64) (list calls) {
	list.mount("tmpfs", ownVolume, "tmpfs", syscall.MS_NOSUID|syscall.MS_NODEV, fmt.Sprintf("size=%d", bytes))
	for index, folder := range v.folders {
		own := filepath.Join(ownVolume, strconv.Itoa(index))
		list.mkdir(own)
		list.bind(own, folder)
	}
	list = append(list, v.homeSeeds...)
	v.mountProc(&list)
	list.add("entering the working folder", syscall.SYS_CHDIR, v.folders[0])
	return list
}

// hideMounts keeps a template from loading code from a mount, whatever its variables say.
func (v *View) hideMounts() (list calls) {
	hidden := slices.Clone(v.folders)
	for _, each := range v.redone {
		switch {
		case slices.ContainsFunc(hidden, func(outer string) bool { return files.IsWithin(each.Path, outer) }):
		case each.isFile:
			list.bind("/dev/null", each.Path)
		default:
			list.bind(emptyFolder, each.Path)
			hidden = append(hidden, each.Path)
		}
	}
	return list
}

// HidesFromTemplate tells whether a variable that Python reads as it starts leads into a mount. A template would then
// not behave like a new interpreter.
func (v *View) HidesFromTemplate(env map[string]string) bool {
	for name, value := range env {
		isNamed := func(mount mountPoint) bool { return strings.Contains(value, mount.Path) }
		if (name == "PATH" || warm.IsStartupVariable(name)) && slices.ContainsFunc(v.redone, isNamed) {
			return true
		}
	}
	return false
}

// Layout is what differs between cases' namespaces.
type Layout struct {
	ScratchBytes int64
	// Shared has the folders whose files appear, read-only, in the working folder. Of two namesakes the first wins.
	Shared []string
	// OwnFiles are the paths that the case brings. They outrank shared ones.
	OwnFiles []string
}

// confine furnishes new namespaces for a case, and then gives up the rights that this took. It leaves the case's volume
// and its /proc open, for the runner.
func (v *View) confine(layout Layout) (calls, error) {
	list := v.cover(layout.ScratchBytes)
	taken := slices.Clone(layout.OwnFiles)
	for _, each := range v.redone {
		taken = append(taken, each.Path)
	}
	var shared calls
	if err := v.share(&shared, v.folders[0], layout.Shared, taken); err != nil {
		return nil, fmt.Errorf("reading the shared files: %w", err)
	}
	for _, folder := range v.folders {
		holdsShared := slices.ContainsFunc(layout.Shared, func(source string) bool { return files.IsWithin(source, folder) })
		if holdsShared && len(shared) > 0 && memory.IsUnderGVisor() {
			list.overlay(v.original(folder), v.original(folder))
		}
	}
	list = append(list, shared...)
	for index, each := range v.redone {
		list.redo(stagedMount(index), each)
	}
	v.lockProc(&list)
	list.mkdir(ownVolume + "/shm")
	list.open(ownVolume, syscall.O_DIRECTORY)
	list.open("/proc", syscall.O_DIRECTORY)
	list.bind(ownVolume+"/shm", staging)
	if !memory.IsUnderGVisor() {
		list.raiseLoopback(procFD + 1)
	}
	list.dropRights()
	return list, nil
}

// share shows the entries of the source folders in a folder. It never follows a link, as untrusted code made them.
func (v *View) share(list *calls, target string, sources, taken []string) error {
	type namesakes struct {
		kind  fs.FileMode
		paths []string
	}
	byName := map[string]*namesakes{}
	for _, source := range sources {
		entries, err := os.ReadDir(source)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			found := cmp.Or(byName[entry.Name()], &namesakes{kind: entry.Type()})
			if byName[entry.Name()] = found; entry.Type() == found.kind {
				found.paths = append(found.paths, filepath.Join(source, entry.Name()))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		found, path := byName[name], filepath.Join(target, name)
		holdsOwn := slices.ContainsFunc(taken, func(own string) bool { return files.IsWithin(own, path) })
		switch {
		case found.kind.IsDir() && (holdsOwn || len(found.paths) > 1) && !slices.Contains(taken, path):
			list.mkdir(path)
			if err := v.share(list, path, found.paths, taken); err != nil {
				return err
			}
		case holdsOwn:
		case found.kind == fs.ModeSymlink:
			destination, err := os.Readlink(found.paths[0])
			if err != nil {
				return err
			}
			list.link(destination, path)
		default:
			list.show(v.original(found.paths[0]), path, found.kind.IsDir())
		}
	}
	return nil
}

// raiseLoopback is for Linux. gVisor's is up from the start.
func (list *calls) raiseLoopback(freeFD int) {
	request := make([]byte, 40)
	copy(request, "lo")
	binary.NativeEndian.PutUint16(request[syscall.IFNAMSIZ:], syscall.IFF_UP)
	list.add("opening a socket", syscall.SYS_SOCKET, syscall.AF_UNIX, syscall.SOCK_DGRAM, 0)
	list.add("", syscall.SYS_IOCTL, freeFD, syscall.SIOCSIFFLAGS, request)
	list.add("closing a socket", syscall.SYS_CLOSE, freeFD)
}

// emptyBoundingSet keeps any exec from giving a capability back. Each user namespace starts with a full one.
func (list *calls) emptyBoundingSet() {
	const capabilities, knownToAll = 48, 38
	for capability := range capabilities {
		purpose := ""
		if capability < knownToAll {
			purpose = "dropping a capability"
		}
		list.add(purpose, syscall.SYS_PRCTL, syscall.PR_CAPBSET_DROP, capability, 0, 0, 0)
	}
}

func (list *calls) dropRights() {
	const version3, setNoNewPrivileges, modeFilter = 0x20080522, 38, 2
	header := append(binary.NativeEndian.AppendUint32(nil, version3), 0, 0, 0, 0)
	list.add("dropping the capabilities", syscall.SYS_CAPSET, header, make([]byte, 24))
	list.add("giving up new privileges", syscall.SYS_PRCTL, setNoNewPrivileges, 1, 0, 0, 0)
	list.add("installing the seccomp filter", syscall.SYS_PRCTL, syscall.PR_SET_SECCOMP, modeFilter, filter(seccomp.NamespaceFilter()), 0, 0)
}
