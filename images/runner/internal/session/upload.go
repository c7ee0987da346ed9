package session

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/job"
	"sandboxrun.dev/runner/internal/protocol"
)

// Linux's limit on the links that one path may pass through.
const maxLinkHops = 40

// upload stores the entries that a client sends. It calls the kernel directly, because each call costs under gVisor and
// package os makes several more for each file.
type upload struct {
	*transfer
	host *job.Host
	// lastFolder is known to exist.
	lastFolder string
	// The folders that this upload has made get their modes and times last, as their content would undo those.
	made []madeFolder
}

type madeFolder struct {
	path  string
	entry protocol.Entry
}

// receiveFiles stores an upload at root. Like cp, it stores a named upload inside root if that is a folder.
func (t *transfer) receiveFiles(root, name string, intoFolder bool, host *job.Host) error {
	if info, err := os.Stat(root); (err == nil && info.IsDir()) || intoFolder {
		root = filepath.Join(root, name)
	}
	u := &upload{transfer: t, host: host}
	received, err := t.next()
	for err == nil && received.Kind == protocol.KindEntry {
		var announced protocol.Entry
		if err := json.Unmarshal(received.Payload, &announced); err != nil {
			return err
		}
		path := filepath.Join(root, announced.Path)
		received, err = u.receiveEntry(path, announced)
		err = withClientPath(path, err)
	}
	for _, folder := range slices.Backward(u.made) {
		if folder.entry.Mode != nil {
			// The owner keeps all rights, or the folder could be neither filled again nor deleted.
			_ = syscall.Chmod(folder.path, *folder.entry.Mode&0o777|0o700)
		}
		files.SetTime(0, folder.path, folder.entry.Modified)
	}
	return err
}

// receiveEntry stores one entry, and returns the frame after it.
func (u *upload) receiveEntry(path string, announced protocol.Entry) (protocol.Frame, error) {
	if announced.Path == "" && announced.Type == "file" {
		path = followLinks(path)
	}
	err := u.host.AdmitWrite(0)
	if folder := filepath.Dir(path); err == nil && folder != u.lastFolder {
		u.lastFolder, err = folder, os.MkdirAll(folder, 0o755)
	}
	switch {
	case err != nil:
	case announced.Type == "file":
		return u.receiveFile(path, announced)
	case announced.Type == "folder":
		if u.lastFolder = path; syscall.Mkdir(path, 0o755) == nil {
			u.made = append(u.made, madeFolder{path, announced})
		} else {
			err = os.MkdirAll(path, 0o755)
		}
	case announced.Type == "link":
		_ = syscall.Unlink(path)
		if err = syscall.Symlink(announced.Target, path); err == nil {
			files.SetTime(0, path, announced.Modified)
		}
	}
	if err != nil {
		return protocol.Frame{}, err
	}
	return u.next()
}

// followLinks gives the file that opening a path would reach, which need not exist yet.
func followLinks(path string) string {
	for range maxLinkHops {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil && !filepath.IsAbs(target) {
			target = filepath.Join(folder, target)
		}
		path = target
	}
	return path
}

// modeFor gives a file its source's mode. Without one, a file that exists keeps its own, as it does when it is opened.
func modeFor(announced protocol.Entry, existing *syscall.Stat_t) uint32 {
	if announced.Mode != nil {
		return *announced.Mode & 0o777
	}
	mode := uint32(0o644)
	if existing != nil {
		mode = existing.Mode & 0o777
	}
	if announced.Executable {
		mode |= mode & 0o444 >> 2
	}
	return mode
}

// receiveFile leaves no partial file. One that needs several writes, or that replaces another, gets its name only once
// it is whole.
func (u *upload) receiveFile(path string, announced protocol.Entry) (protocol.Frame, error) {
	var ahead []protocol.Frame
	// Only a tree has so many files that the renames matter. They take as long as all the rest.
	for announced.Path != "" && len(ahead) < 2 {
		received, err := u.next()
		if err != nil {
			return received, err
		}
		if received.Kind != protocol.KindInput {
			if err := u.createWhole(path, announced, ahead); err != syscall.EEXIST {
				return received, err
			}
			return u.replace(path, announced, append(ahead, received))
		}
		ahead = append(ahead, received)
	}
	return u.replace(path, announced, ahead)
}

func (u *upload) createWhole(path string, announced protocol.Entry, content []protocol.Frame) error {
	descriptor, err := create(path, modeFor(announced, nil))
	if err != nil {
		return err
	}
	if len(content) > 0 {
		err = u.write(descriptor, content[0])
	}
	files.SetTime(descriptor, "", announced.Modified)
	if err = errors.Join(err, syscall.Close(descriptor)); err != nil {
		_ = syscall.Unlink(path)
	}
	return err
}

func create(path string, mode uint32) (int, error) {
	descriptor, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, mode)
	if err == nil && mode&umask != 0 {
		_ = syscall.Fchmod(descriptor, mode)
	}
	return descriptor, err
}

// replace writes a file under another name first. Its content begins with the frames that were read ahead.
func (u *upload) replace(path string, announced protocol.Entry, ahead []protocol.Frame) (received protocol.Frame, err error) {
	var existing *syscall.Stat_t
	if announced.Path == "" || announced.Mode == nil {
		if existing = new(syscall.Stat_t); syscall.Lstat(path, existing) != nil {
			existing = nil
		} else if kind := existing.Mode & syscall.S_IFMT; kind == syscall.S_IFDIR {
			return received, syscall.EISDIR
		} else if kind == syscall.S_IFLNK && announced.Path != "" {
			existing = nil
		} else if kind != syscall.S_IFREG {
			return received, fmt.Errorf("%s is not a regular file", path)
		}
	}
	mode, partial := modeFor(announced, existing), filepath.Join(filepath.Dir(path), ".upload-"+rand.Text()[:12])
	descriptor, err := create(partial, mode)
	if err != nil {
		return received, err
	}
	received, err = u.receiveContent(descriptor, ahead)
	// A rename would part the file from its hard links.
	inPlace := existing != nil && existing.Nlink > 1
	if err == nil && inPlace {
		err = copyInto(path, partial, mode)
	}
	if err = errors.Join(err, syscall.Close(descriptor)); err == nil && !inPlace {
		err = syscall.Rename(partial, path)
	}
	if err != nil || inPlace {
		_ = syscall.Unlink(partial)
	}
	if err == nil {
		files.SetTime(0, path, announced.Modified)
	}
	return received, err
}

var umask = func() uint32 {
	mask := syscall.Umask(0)
	syscall.Umask(mask)
	return uint32(mask)
}()

func (u *upload) receiveContent(descriptor int, ahead []protocol.Frame) (received protocol.Frame, err error) {
	for err == nil {
		if len(ahead) > 0 {
			received, ahead = ahead[0], ahead[1:]
		} else {
			received, err = u.next()
		}
		if err != nil || received.Kind != protocol.KindInput {
			break
		}
		err = u.write(descriptor, received)
	}
	return received, err
}

func (u *upload) write(descriptor int, content protocol.Frame) error {
	defer content.Recycle()
	err := u.host.AdmitWrite(len(content.Payload))
	for rest := content.Payload; err == nil && len(rest) > 0; {
		var count int
		if count, err = syscall.Write(descriptor, rest); err == syscall.EINTR {
			err = nil
		}
		rest = rest[max(count, 0):]
	}
	return err
}

func copyInto(path, partial string, mode uint32) error {
	source, err := os.Open(partial)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(os.FileMode(mode)), target.Close())
}

// withClientPath makes an error name the client's path instead of the temporary file.
func withClientPath(path string, err error) error {
	var errno syscall.Errno
	if errors.As(err, &errno) {
		return fmt.Errorf("writing %s: %w", path, errno)
	}
	return err
}
