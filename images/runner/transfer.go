package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"unicode/utf8"
)

// entry announces a file, whose content follows until the next entry or the end.
type entry struct {
	// Under the root of the transfer. Empty for the root itself.
	Path       string `json:"path"`
	Type       string `json:"type"` // file, folder, link or other
	Bytes      int64  `json:"bytes"`
	Executable bool   `json:"executable,omitempty"`
	Target     string `json:"target,omitempty"`
}

// Go starts a thread for each call that blocks in the file system, and the runner's threads count against the
// sandbox's limits. So only this many transfers work at once.
const transferSlots = 2

// transfer moves files to or from a client. It holds a slot, except while it waits for the client.
type transfer struct {
	client *stream
	slots  chan struct{}
}

func beginTransfer(client *stream, slots chan struct{}) *transfer {
	t := &transfer{client, slots}
	t.takeSlot()
	return t
}

func (t *transfer) end()         { t.releaseSlot() }
func (t *transfer) takeSlot()    { t.slots <- struct{}{} }
func (t *transfer) releaseSlot() { <-t.slots }

func (t *transfer) next() (frame, error) {
	t.releaseSlot()
	defer t.takeSlot()
	return t.client.next()
}

func (t *transfer) announce(name string, info fs.FileInfo) error {
	described := entry{Path: name, Type: "other"}
	switch mode := info.Mode(); {
	case !utf8.ValidString(name): // JSON would change it.
	case mode.IsRegular():
		described = entry{Path: name, Type: "file", Bytes: info.Size(), Executable: mode&0o100 != 0}
	case mode.IsDir():
		described.Type = "folder"
	case mode&fs.ModeSymlink != 0:
		described.Type = "link"
	}
	t.releaseSlot()
	defer t.takeSlot()
	return t.client.send(kindEntry, marshal(described))
}

func (t *transfer) sendFile(path, name string, flags int) error {
	file, info, err := openRegular(path, flags)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := t.announce(name, info); err != nil {
		return err
	}
	t.releaseSlot()
	defer t.takeSlot()
	return t.client.sendAll(file, int(min(chunkSize, max(info.Size(), 4096))))
}

// sendFiles sends a file or a folder, or with globs what they match in a folder.
func (t *transfer) sendFiles(root string, globs []string) error {
	send := func(name string) error {
		path := filepath.Join(root, name)
		info, err := os.Lstat(path)
		if err != nil {
			return err
		}
		if info.Mode().IsRegular() && utf8.ValidString(name) {
			return t.sendFile(path, name, syscall.O_NOFOLLOW)
		}
		return t.announce(name, info)
	}
	info, err := os.Lstat(root)
	if err != nil {
		return err
	}
	if err = send(""); err != nil || !info.IsDir() {
		return err
	}
	files := walker{root: root, visit: func(name string, _ os.DirEntry) bool {
		err = send(name)
		return err == nil && !isClosed(t.client.aborted)
	}}
	if len(globs) == 0 {
		globs = []string{"**"}
	}
	if files.start(globs); err == nil && isClosed(t.client.aborted) {
		return errAborted
	}
	if err == nil && files.truncated {
		return fmt.Errorf("a folder in %s could not be read", root)
	}
	return err
}

func (t *transfer) listFolder(folder string) error {
	entries, err := os.ReadDir(folder)
	for _, listed := range entries {
		if info, err := listed.Info(); err == nil {
			if err := t.announce(listed.Name(), info); err != nil {
				return err
			}
		}
	}
	return err
}

// receiveFiles puts the upload at a path, or as cp does inside it, if that is a folder and the upload has a name.
func (t *transfer) receiveFiles(root, name string, intoFolder bool) error {
	if info, err := os.Stat(root); (err == nil && info.IsDir()) || intoFolder {
		root = filepath.Join(root, name)
	}
	received, err := t.next()
	for err == nil && received.kind == kindEntry {
		var announced entry
		if err := json.Unmarshal(received.payload, &announced); err != nil {
			return err
		}
		received, err = t.receiveEntry(filepath.Join(root, announced.Path), announced)
	}
	return err
}

// receiveEntry returns the frame that follows the entry. A file gets its name only once it is whole.
func (t *transfer) receiveEntry(path string, announced entry) (frame, error) {
	folder := filepath.Dir(path)
	if announced.Type == "folder" {
		folder = path
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return frame{}, err
	}
	if announced.Type == "link" {
		_ = syscall.Unlink(path)
		if err := os.Symlink(announced.Target, path); err != nil {
			return frame{}, err
		}
	}
	if announced.Type != "file" {
		return t.next()
	}
	file, err := os.CreateTemp(folder, ".upload-")
	if err != nil {
		return frame{}, blame(path, err)
	}
	received, err := t.next()
	for err == nil && received.kind == kindInput {
		if _, err = file.Write(received.payload); err == nil {
			received.recycle()
			received, err = t.next()
		}
	}
	mode := os.FileMode(0o644)
	if announced.Executable {
		mode = 0o755
	}
	if err = errors.Join(err, file.Chmod(mode), file.Close()); err == nil {
		err = syscall.Rename(file.Name(), path)
	}
	if err != nil {
		os.Remove(file.Name())
	}
	return received, blame(path, err)
}

// blame names the file that the client knows, and not our temporary one.
func blame(path string, err error) error {
	var errno syscall.Errno
	if errors.As(err, &errno) {
		return fmt.Errorf("writing %s: %w", path, errno)
	}
	return err
}
