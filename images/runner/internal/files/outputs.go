package files

import (
	"io"
	"os"
	"path"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/protocol"
)

const (
	maxOutputFiles    = 100
	maxOutputPath     = 1024
	maxFolderEntries  = 20_000
	outputWalkTimeout = 2 * time.Second
	// File times advance in ticks, and two writes within one look alike.
	clockTick = 10 * time.Millisecond
)

type fileVersion struct {
	inode    uint64
	size     int64
	modified syscall.Timespec
}

// Snapshot records the versions of a session's files before a run.
type Snapshot map[string]fileVersion

func versionOf(entry os.DirEntry) fileVersion {
	info, err := entry.Info()
	if err != nil {
		return fileVersion{}
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fileVersion{stat.Ino, stat.Size, stat.Mtim}
}

// walkOutputs visits the files that match the patterns, within bounds on time, folder size and path length. It returns
// true if it left anything out.
func walkOutputs(root string, patterns []string, visit func(name string, entry os.DirEntry) bool) bool {
	walk := Walker{Root: root, deadline: time.Now().Add(outputWalkTimeout), folderEntries: maxFolderEntries, longest: maxOutputPath}
	walk.Visit = func(name string, entry os.DirEntry) bool { return entry.IsDir() || visit(name, entry) }
	walk.Start(patterns)
	return walk.Truncated
}

func TakeSnapshot(root string, patterns []string) Snapshot {
	taken, newest := Snapshot{}, int64(0)
	walkOutputs(root, patterns, func(name string, entry os.DirEntry) bool {
		version := versionOf(entry)
		taken[name], newest = version, max(newest, version.modified.Nano())
		return true
	})
	time.Sleep(min(clockTick, time.Until(time.Unix(0, newest).Add(clockTick))))
	return taken
}

// CollectOutputs reads the files that match the patterns, up to room bytes in all. It skips those that are unchanged
// since the snapshot.
func CollectOutputs(root string, patterns []string, room int, before Snapshot) (collected []protocol.OutputFile, truncated bool) {
	truncated = walkOutputs(root, patterns, func(name string, entry os.DirEntry) bool {
		if version, known := before[name]; known && version == versionOf(entry) {
			return true
		}
		if len(collected) == maxOutputFiles {
			return false
		}
		file := protocol.OutputFile{Path: name, Omitted: true}
		if entry.Type().IsRegular() {
			readOutput(&file, root, int64(room))
		}
		collected, room = append(collected, file), room-len(file.Content)
		return true
	})
	return collected, truncated
}

func readOutput(file *protocol.OutputFile, root string, room int64) {
	handle, info, err := OpenRegular(path.Join(root, file.Path), syscall.O_NOFOLLOW)
	if err != nil {
		return
	}
	defer handle.Close()
	if file.Bytes = info.Size(); file.Bytes > room {
		return
	}
	content := make([]byte, file.Bytes)
	if _, err := io.ReadFull(handle, content); err == nil {
		file.Content, file.Omitted = content, false
	}
}
