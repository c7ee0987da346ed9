package session

import (
	"encoding/json"
	"errors"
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

// Go starts a thread for each call that blocks in the file system, and the runner's threads count against the
// sandbox's limits. So only this many transfers work at once.
const transferSlots = 2

// transfer moves files to or from a client. It holds a slot, except while it waits for the client.
type transfer struct {
	client *mux.Stream
	slots  chan struct{}
}

func beginTransfer(client *mux.Stream, slots chan struct{}) *transfer {
	t := &transfer{client, slots}
	t.takeSlot()
	return t
}

func (t *transfer) end()         { t.releaseSlot() }
func (t *transfer) takeSlot()    { t.slots <- struct{}{} }
func (t *transfer) releaseSlot() { <-t.slots }

func (t *transfer) next() (protocol.Frame, error) {
	t.releaseSlot()
	defer t.takeSlot()
	return t.client.Next()
}

func (t *transfer) announce(name string, info fs.FileInfo) error {
	described := protocol.Entry{Path: name, Type: "other"}
	switch mode := info.Mode(); {
	case !utf8.ValidString(name): // JSON would change it.
	case mode.IsRegular():
		described = protocol.Entry{Path: name, Type: "file", Bytes: info.Size(), Executable: mode&0o100 != 0}
	case mode.IsDir():
		described.Type = "folder"
	case mode&fs.ModeSymlink != 0:
		described.Type = "link"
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
	if err := t.announce(name, info); err != nil {
		return err
	}
	t.releaseSlot()
	defer t.takeSlot()
	return t.client.SendAll(file, int(min(protocol.ChunkSize, max(info.Size(), 4096))))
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
	walk := files.Walker{Root: root, Visit: func(name string, _ os.DirEntry) bool {
		err = send(name)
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
			if err := t.announce(listed.Name(), info); err != nil {
				return err
			}
		}
	}
	return err
}

// receiveFiles stores an upload at root. Like cp, it stores a named upload inside root if that is a folder.
func (t *transfer) receiveFiles(root, name string, intoFolder bool) error {
	if info, err := os.Stat(root); (err == nil && info.IsDir()) || intoFolder {
		root = filepath.Join(root, name)
	}
	received, err := t.next()
	for err == nil && received.Kind == protocol.KindEntry {
		var announced protocol.Entry
		if err := json.Unmarshal(received.Payload, &announced); err != nil {
			return err
		}
		received, err = t.receiveEntry(filepath.Join(root, announced.Path), announced)
	}
	return err
}

// receiveEntry stores one entry, and returns the frame after it. A file gets its name only once it is whole.
func (t *transfer) receiveEntry(path string, announced protocol.Entry) (protocol.Frame, error) {
	folder := filepath.Dir(path)
	if announced.Type == "folder" {
		folder = path
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return protocol.Frame{}, err
	}
	if announced.Type == "link" {
		_ = syscall.Unlink(path)
		if err := os.Symlink(announced.Target, path); err != nil {
			return protocol.Frame{}, err
		}
	}
	if announced.Type != "file" {
		return t.next()
	}
	file, err := os.CreateTemp(folder, ".upload-")
	if err != nil {
		return protocol.Frame{}, withClientPath(path, err)
	}
	received, err := t.next()
	for err == nil && received.Kind == protocol.KindInput {
		if _, err = file.Write(received.Payload); err == nil {
			received.Recycle()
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
	return received, withClientPath(path, err)
}

// withClientPath makes an error name the client's path instead of the temporary file.
func withClientPath(path string, err error) error {
	var errno syscall.Errno
	if errors.As(err, &errno) {
		return fmt.Errorf("writing %s: %w", path, errno)
	}
	return err
}
