package process

import (
	"io/fs"
	"path"
	"strconv"
	"strings"

	"sandboxrun.dev/runner/internal/protocol"
)

// Cgroup reads the sandbox's memory figures. Linux, and so a Kata guest, kills one process for memory and counts the
// kill. gVisor has no such count, because the node kills it whole.
type Cgroup struct {
	root fs.FS
	// file holds the count of kills. It is empty if the kernel has none.
	file string
}

// FindCgroup locates the container's memory cgroup. It tries the full path first: Kata gives a container no cgroup
// namespace, so its mount shows the whole guest. Other runtimes mount only the container's own cgroup.
func FindCgroup(root fs.FS) Cgroup {
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		// Version 2 lists no controllers.
		controllers, cgroup, name := fields[1], fields[2], "memory.events"
		if strings.Contains(","+controllers+",", ",memory,") {
			controllers, name = "memory", "memory.oom_control"
		} else if controllers != "" {
			continue
		}
		for _, folder := range []string{cgroup, "/"} {
			kills := Cgroup{root, path.Join("sys/fs/cgroup", controllers, folder, name)}
			if _, found := kills.count(); found {
				return kills
			}
		}
	}
	return Cgroup{root: root}
}

func (kills Cgroup) count() (count uint64, found bool) {
	if kills.file == "" {
		return 0, false
	}
	number, found := readNumbers(kills.root, kills.file)["oom_kill"]
	return uint64(number), found
}

// readNumbers reads a file with a name and a number on each line. A number that stands alone gets the empty name.
func readNumbers(root fs.FS, file string) map[string]int64 {
	text, _ := fs.ReadFile(root, file)
	numbers := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		name := ""
		for word := range strings.FieldsSeq(line) {
			if number, err := strconv.ParseInt(word, 10, 64); err == nil {
				numbers[name] = number
				break
			}
			name = word
		}
	}
	return numbers
}

// FreeMemory estimates how much more the sandbox can use under Linux. The limit is zero where it is unknown.
func (kills Cgroup) FreeMemory() (free, limit int64) {
	machine := readNumbers(kills.root, "proc/meminfo")
	free, limit = machine["MemAvailable:"]<<10, machine["MemTotal:"]<<10
	cgroup := path.Dir(kills.file)
	for _, name := range []string{"memory.max", "memory.limit_in_bytes"} {
		if most, set := readNumbers(kills.root, path.Join(cgroup, name))[""]; set && most < limit {
			// Version 2 says "anon" where version 1 says "rss". Other page cache can be reclaimed.
			used := readNumbers(kills.root, path.Join(cgroup, "memory.stat"))
			return min(free, most-used["anon"]-used["rss"]-used["shmem"]), most
		}
	}
	return free, limit
}

// WatchKills carries out a job, and marks its result if a process was killed meanwhile.
// The kernel counts before it signals, so the count is never behind the exit.
func (kills Cgroup) WatchKills(carryOut func() protocol.Result) protocol.Result {
	before, known := kills.count()
	ending := carryOut()
	after, _ := kills.count()
	ending.MemoryKill = ending.MemoryKill || (known && after > before)
	return ending
}
