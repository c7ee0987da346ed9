package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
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

func (op *operation) announce(name string, info fs.FileInfo) error {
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
	payload, _ := json.Marshal(described)
	return op.send(kindEntry, payload)
}

func (op *operation) sendFile(path, name string, flags int) error {
	file, info, err := openRegular(path, flags)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := op.announce(name, info); err != nil {
		return err
	}
	buffer := make([]byte, min(chunkSize, max(info.Size(), 4096)))
	for !isClosed(op.aborted) {
		count, err := file.Read(buffer)
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
		if err := op.send(kindOut, buffer[:count]); err != nil {
			return err
		}
	}
	return errAborted
}

// sendFiles sends a file or a folder, or with globs what they match in a folder.
func (op *operation) sendFiles(root string) error {
	send := func(name string) error {
		path := filepath.Join(root, name)
		info, err := os.Lstat(path)
		if err != nil {
			return err
		}
		if info.Mode().IsRegular() && utf8.ValidString(name) {
			return op.sendFile(path, name, syscall.O_NOFOLLOW)
		}
		return op.announce(name, info)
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
		return err == nil && !isClosed(op.aborted)
	}}
	if len(op.Globs) == 0 {
		op.Globs = []string{"**"}
	}
	if files.start(op.Globs); err == nil && files.truncated {
		return fmt.Errorf("a folder in %s could not be read", root)
	}
	return err
}

func (op *operation) listFolder(folder string) error {
	entries, err := os.ReadDir(folder)
	for _, listed := range entries {
		if info, err := listed.Info(); err == nil {
			if err := op.announce(listed.Name(), info); err != nil {
				return err
			}
		}
	}
	return err
}

// receiveFiles puts the upload at a path, or as cp does inside it, if that is a folder and the upload has a name.
func (op *operation) receiveFiles(root string) error {
	if info, err := os.Stat(root); (err == nil && info.IsDir()) || strings.HasSuffix(op.Path, "/") {
		root = filepath.Join(root, op.Name)
	}
	received, err := op.next()
	for err == nil && received.kind == kindEntry {
		var announced entry
		if err := json.Unmarshal(received.payload, &announced); err != nil {
			return err
		}
		received, err = op.receiveEntry(filepath.Join(root, announced.Path), announced)
	}
	return err
}

// receiveEntry returns the frame that follows the entry. A file gets its name only once it is whole.
func (op *operation) receiveEntry(path string, announced entry) (frame, error) {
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
		return op.next()
	}
	file, err := os.CreateTemp(folder, ".upload-")
	if err != nil {
		return frame{}, blame(path, err)
	}
	received, err := op.next()
	for err == nil && received.kind == kindInput {
		if _, err = file.Write(received.payload); err == nil {
			received.recycle()
			received, err = op.next()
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
