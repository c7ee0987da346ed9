package memory

import (
	"bytes"
	"os"
	"strconv"
	"sync"
	"syscall"
)

// gVisor shows its own memory nowhere. These figures are rounded up from the node's accounts of it.
const (
	// Its base grows a little with the libraries that a larger sandbox loads.
	leastOwnBytes, mostOwnBytes = 10 << 20, 24 << 20
	// It keeps what it needed for the most threads that ever ran at once. The runner's own are in the base.
	ownBytesPerTask, runnerTasks = 512 << 10, 12
	// Its heap grows while processes come and go, and then levels off.
	ownBytesPerPID, mostChurnBytes = 48 << 10, 16 << 20
	// It also caches the last few hundred processes that have read /proc/self, as each command's launcher does.
	ownBytesPerCommand, mostCachedBytes = 200 << 10, 88 << 20
	// The same cache has room for a thousand that the runner has only listed.
	ownBytesPerSeen, mostSeenBytes = 144 << 10, 160 << 20
	// What gVisor and the node keep for each file in scratch, beside its content.
	bytesPerFile = 2 << 10
	// The node's page tables.
	heldBytesPerOwnByte = 200
)

// Reading is the sandbox's use of memory at one moment. Used includes Files.
type Reading struct {
	Limit, Used, Files int64
}

// History is what the sandbox's jobs tell of how many processes it has had.
type History struct {
	// Seen are those that the runner has looked up in /proc.
	HighestPID, Commands, Seen int64
}

// GVisorGauge estimates what the node's kernel charges to the sandbox, from what gVisor shows inside.
type GVisorGauge struct {
	// Scratch has a folder on each scratch volume.
	Scratch []string

	meminfo   *os.File
	buffer    [2048]byte
	mostTasks int64
}

// IsUnderGVisor goes by the kernel's version, which gVisor makes up. It was 4.4.0 until April 2026.
var IsUnderGVisor = sync.OnceValue(func() bool {
	var names syscall.Utsname
	var release []byte
	if syscall.Uname(&names) == nil {
		for _, character := range names.Release {
			release = append(release, byte(character))
		}
	}
	return bytes.HasPrefix(release, []byte("4.4.0\x00")) || bytes.Contains(release, []byte("gvisor"))
})

func (g *GVisorGauge) Read(past History) Reading {
	var machine syscall.Sysinfo_t
	if syscall.Sysinfo(&machine) != nil {
		return Reading{}
	}
	if g.meminfo == nil {
		g.meminfo, _ = os.Open("/proc/meminfo")
	}
	count, _ := g.meminfo.ReadAt(g.buffer[:], 0)
	text := g.buffer[:count]
	limit, free := int64(machine.Totalram)*int64(machine.Unit), int64(machine.Freeram)*int64(machine.Unit)
	// The node can drop mapped files from memory. sysinfo is fresher than meminfo, but stops counting at the limit.
	held := max(kibibytes(text, "AnonPages:"), limit-free-kibibytes(text, "Mapped:"))
	inside, outside := kibibytes(text, "Shmem:"), bytesOnTheNode(g.Scratch)
	g.mostTasks = max(g.mostTasks, int64(machine.Procs))
	kept := min(past.HighestPID*ownBytesPerPID, mostChurnBytes) +
		max(min(past.Commands*ownBytesPerCommand, mostCachedBytes), min(past.Seen*ownBytesPerSeen, mostSeenBytes))
	// A small sandbox must stay usable, even where the estimate is too high.
	own := min(leastOwnBytes+limit/25, mostOwnBytes) + max(0, g.mostTasks-runnerTasks)*ownBytesPerTask +
		min(kept, limit/2) +
		held/heldBytesPerOwnByte
	return Reading{Limit: limit, Used: held + outside + own, Files: inside + outside}
}

func kibibytes(meminfo []byte, name string) int64 {
	_, rest, _ := bytes.Cut(meminfo, []byte(name))
	number, _, _ := bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
	value, _ := strconv.ParseInt(string(number), 10, 64)
	return value << 10
}

// bytesOnTheNode leaves out a volume that gVisor shows as tmpfs. That one lies inside it, and is counted already.
func bytesOnTheNode(folders []string) (used int64) {
	const tmpfs = 0x01021994
	for _, folder := range folders {
		var volume syscall.Statfs_t
		if syscall.Statfs(folder, &volume) == nil && volume.Type != tmpfs {
			used += int64(volume.Blocks-volume.Bfree)*volume.Bsize + int64(volume.Files-volume.Ffree)*bytesPerFile
		}
	}
	return used
}
