package files

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"syscall"
)

var lockedFlags = map[string]int{"nosuid": syscall.MS_NOSUID, "nodev": syscall.MS_NODEV, "noexec": syscall.MS_NOEXEC}

type Mount struct {
	Path string
	// Flags are those that a remount must keep.
	Flags    int
	Writable bool
}

func IsWithin(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, folder+"/")
}

// IsSystem tells the mounts that belong to root. Under an older gVisor, a read-only /dev would refuse writes to /dev/null.
func (m Mount) IsSystem() bool {
	return m.Path == "/dev" || m.Path == "/dev/pts" || IsWithin(m.Path, "/proc") || IsWithin(m.Path, "/sys")
}

// IsInEveryPod tells the mounts whose content no user chooses.
func (m Mount) IsInEveryPod() bool {
	return slices.Contains([]string{"/", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}, m.Path) || IsWithin(m.Path, "/.sandboxrun")
}

// ListMounts sorts by path, and leaves out the mounts that a later one covers.
func ListMounts() (mounts []Mount) {
	const pathField, optionsField = 4, 5
	table, _ := os.ReadFile("/proc/self/mountinfo")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) <= optionsField {
			continue
		}
		options := strings.Split(fields[optionsField], ",")
		found := Mount{Path: unescape.Replace(fields[pathField]), Writable: slices.Contains(options, "rw")}
		for _, option := range options {
			found.Flags |= lockedFlags[option]
		}
		mounts = append(slices.DeleteFunc(mounts, func(known Mount) bool { return known.Path == found.Path }), found)
	}
	slices.SortFunc(mounts, func(a, b Mount) int { return cmp.Compare(a.Path, b.Path) })
	return mounts
}

// IsMount returns a test for the paths that are mounts now.
func IsMount() func(path string) bool {
	mounts := ListMounts()
	return func(path string) bool {
		return slices.ContainsFunc(mounts, func(each Mount) bool { return each.Path == path })
	}
}
