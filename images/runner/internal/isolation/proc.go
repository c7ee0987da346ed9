package isolation

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"sandboxrun.dev/runner/internal/process"
)

const (
	mountingProc = "mounting /proc"
	procFlags    = syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOEXEC
)

// Linux gives a user namespace no /proc of its own while parts of the old one are masked.
var errMaskedProc = errors.New("this sandbox's runtime gives a case no /proc of its own. For Kata, an admin can set spec.casesShareProc in the class")

// mountProc covers the sandbox's /proc with that of the new PID namespace, unless cases share it.
func (v *View) mountProc(list *calls) {
	if !v.sharesProc {
		list.add(mountingProc, syscall.SYS_MOUNT, "proc", "/proc", "proc", procFlags, "")
	}
}

// lockProc makes a shared /proc read-only. A case could otherwise change settings of the processes outside it.
func (v *View) lockProc(list *calls) {
	if v.sharesProc {
		list.mount("", "/proc", "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY|procFlags, "")
	}
}

// placement is where a process stands among the others. ids has its ID in each PID namespace, the sandbox's first.
type placement struct {
	parent int
	ids    []int
}

// innermost finds a case's processes in a shared /proc: the ancestor's descendants in the deepest PID namespace. The
// code can change neither fact. They get their IDs in that namespace.
func innermost(ancestor int) (found []process.Info) {
	all, placed := process.ListIn("/proc"), map[int]placement{}
	for _, each := range all {
		placed[each.PID] = placementOf(each.PID)
	}
	depth := 0
	all = slices.DeleteFunc(all, func(each process.Info) bool { return !descends(placed, each.PID, ancestor) })
	for _, each := range all {
		depth = max(depth, len(placed[each.PID].ids))
	}
	for _, each := range all {
		if ids := placed[each.PID].ids; len(ids) == depth && depth > 0 {
			each.PID = ids[depth-1]
			found = append(found, each)
		}
	}
	return found
}

func descends(placed map[int]placement, pid, ancestor int) bool {
	// IDs that were reused during the walk could form a ring.
	for range len(placed) {
		if pid == ancestor || pid == 0 {
			break
		}
		pid = placed[pid].parent
	}
	return pid == ancestor
}

func placementOf(pid int) (found placement) {
	// Linux escapes a line end in the name that the code chooses.
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	for line := range strings.Lines(string(status)) {
		name, values, _ := strings.Cut(line, ":")
		if name != "PPid" && name != "NSpid" {
			continue
		}
		for value := range strings.FieldsSeq(values) {
			if id, _ := strconv.Atoi(value); name == "PPid" {
				found.parent = id
			} else {
				found.ids = append(found.ids, id)
			}
		}
	}
	return found
}
