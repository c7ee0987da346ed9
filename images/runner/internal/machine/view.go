package machine

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"sandboxrun.dev/runner/internal/files"
)

const (
	// diskTemporary is what /tmp shows, where the runtime has put a memory volume there.
	diskTemporary = "/.sandboxrun-tmp"
	emptyFolder   = "/dev/.sandboxrun-empty"
	openPathOnly  = 0x200000
)

// mountOwnView gives the new namespaces their /proc, puts /tmp on the disk, and shields the read-only mounts.
func mountOwnView() error {
	err := syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, "")
	if err != nil {
		return err
	}
	var chosen []files.Mount
	for _, each := range files.ListMounts() {
		if !each.IsSystem() && !each.IsInEveryPod() && !files.IsWithin(each.Path, "/dev") {
			chosen = append(chosen, each)
		}
	}
	// All are opened first, as what is mounted here hides the mounts below it.
	var shielded []string
	sources := map[string]string{}
	for _, each := range chosen {
		descriptor, err := syscall.Open(each.Path, openPathOnly|syscall.O_CLOEXEC, 0)
		if err != nil {
			return &os.PathError{Op: "opening", Path: each.Path, Err: err}
		}
		defer syscall.Close(descriptor)
		sources[each.Path] = fmt.Sprintf("/proc/self/fd/%d", descriptor)
	}
	// gVisor lists this file as a folder, and Docker then starts no privileged container. It is also the node's disk.
	_ = syscall.Mount(os.DevNull, "/dev/termination-log", "", syscall.MS_BIND, "")
	err = os.Mkdir(emptyFolder, 0o555)
	for _, each := range chosen {
		switch {
		case err != nil:
		case each.Path == "/tmp" && !slices.ContainsFunc(chosen, func(other files.Mount) bool { return strings.HasPrefix(other.Path, "/tmp/") }):
			err = cmp.Or(makeFolder(diskTemporary, 0o1777), syscall.Mount(diskTemporary, "/tmp", "", syscall.MS_BIND, ""))
		case !each.Writable:
			// Under gVisor, root could empty the files with O_TRUNC. An overlay with no layer to write to refuses that.
			if err = syscall.Mount("overlay", each.Path, "overlay", syscall.MS_RDONLY, "lowerdir="+sources[each.Path]+":"+emptyFolder); err != nil {
				err = fmt.Errorf("the read-only mount %s must be a folder: %w", each.Path, err)
			}
			shielded = append(shielded, each.Path)
		case slices.ContainsFunc(shielded, func(outer string) bool { return files.IsWithin(each.Path, outer) }):
			err = syscall.Mount(sources[each.Path], each.Path, "", syscall.MS_BIND, "")
		}
	}
	return err
}
