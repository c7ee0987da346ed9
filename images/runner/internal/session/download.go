package session

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"unicode/utf8"

	"sandboxrun.dev/runner/internal/chans"
	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/mux"
	"sandboxrun.dev/runner/internal/protocol"
)

func (t *transfer) announce(path, name string, info fs.FileInfo) error {
	permissions, modified := uint32(info.Mode().Perm()), info.ModTime().UnixNano()
	described := protocol.Entry{Path: name, Type: "other", Mode: &permissions, Modified: &modified}
	switch mode := info.Mode(); {
	case !utf8.ValidString(name): // JSON would change it.
	case mode.IsRegular():
		described.Type, described.Bytes, described.Executable = "file", info.Size(), mode&0o100 != 0
	case mode.IsDir():
		described.Type = "folder"
	case mode&fs.ModeSymlink != 0:
		described.Type = "link"
		if target, _ := os.Readlink(path); utf8.ValidString(target) {
			described.Target = target
		}
	}
	t.releaseSlot()
	defer t.takeSlot()
	return t.client.Send(protocol.KindEntry, protocol.Marshal(described))
}

func (t *transfer) sendFile(path, name string, flags int) error {
	file, info, err := files.OpenRegular(path, flags)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := t.announce(path, name, info); err != nil {
		return err
	}
	t.releaseSlot()
	defer t.takeSlot()
	return t.client.SendAll(file, int(min(protocol.ChunkSize, max(info.Size(), 4096))))
}

// sendFiles sends a file or a folder, or with globs what they match in a folder. It follows a link only at the root.
func (t *transfer) sendFiles(root string, globs []string) error {
	root = followLinks(root)
	send := func(name string, isRegular bool) error {
		path := filepath.Join(root, name)
		if isRegular && utf8.ValidString(name) {
			return t.sendFile(path, name, syscall.O_NOFOLLOW)
		}
		info, err := os.Lstat(path)
		if err != nil {
			return err
		}
		return t.announce(path, name, info)
	}
	info, err := os.Lstat(root)
	if err != nil {
		return err
	}
	if err = send("", info.Mode().IsRegular()); err != nil || !info.IsDir() {
		return err
	}
	walk := files.Walker{Root: root, Visit: func(name string, entry os.DirEntry) bool {
		err = send(name, entry.Type().IsRegular())
		return err == nil && !chans.IsClosed(t.client.Aborted)
	}}
	if len(globs) == 0 {
		globs = []string{"**"}
	}
	if walk.Start(globs); err == nil && chans.IsClosed(t.client.Aborted) {
		return mux.ErrAborted
	}
	if err == nil && walk.Truncated {
		return fmt.Errorf("a folder in %s could not be read", root)
	}
	return err
}

func (t *transfer) listFolder(folder string) error {
	entries, err := os.ReadDir(folder)
	for _, listed := range entries {
		if info, err := listed.Info(); err == nil {
			if err := t.announce(filepath.Join(folder, listed.Name()), listed.Name(), info); err != nil {
				return err
			}
		}
	}
	return err
}
