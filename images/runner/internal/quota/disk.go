package quota

import (
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/memory"
)

const (
	// The next reading comes before code at this speed could reach a limit, within these bounds.
	fastestBytesPerMillisecond = 4 << 20
	shortestInterval           = 5 * time.Millisecond
	// A walk takes at most this share of the time.
	walkShare, shortestWalkInterval = 20, time.Second
)

// Interval is how long a reading of the disk's use holds.
func Interval(used, limit int64, longest time.Duration) time.Duration {
	return min(max(time.Duration((limit-used)/fastestBytesPerMillisecond)*time.Millisecond, shortestInterval), longest)
}

// OverlayBytes is what has been written to the root file system. Only gVisor's own overlay tells that.
func OverlayBytes() (used int64, known bool) {
	const overlay = 0x794c7630
	var volume syscall.Statfs_t
	if !memory.IsUnderGVisor() || syscall.Statfs("/", &volume) != nil || volume.Type != overlay {
		return 0, false
	}
	return int64(volume.Blocks-volume.Bfree) * volume.Bsize, true
}

// changedBytes adds up the files under root that have changed since a time.
func changedBytes(root string, since time.Time, isMount func(path string) bool) (used int64) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		var status syscall.Stat_t
		if path != root && isMount(path) && entry.IsDir() {
			return filepath.SkipDir
		}
		if err == nil && syscall.Lstat(path, &status) == nil && status.Ctim.Nano() >= since.UnixNano() {
			used += status.Blocks * 512 / max(int64(status.Nlink), 1)
		}
		return nil
	})
	return used
}

// NewDiskGauge returns a function that is cheap to call. Where it has to walk the files, its readings lag.
func NewDiskGauge(root string, isMount func(path string) bool) func() int64 {
	if _, known := OverlayBytes(); known {
		return func() int64 {
			used, _ := OverlayBytes()
			return used
		}
	}
	// A file system's clock can lag behind ours by a tick.
	since, due, used := time.Now().Add(-20*time.Millisecond), time.Time{}, int64(0)
	return func() int64 {
		if began := time.Now(); began.After(due) {
			used = changedBytes(root, since, isMount)
			due = time.Now().Add(max(walkShare*time.Since(began), shortestWalkInterval))
		}
		return used
	}
}
