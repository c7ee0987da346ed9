package livefolder

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Neither side syncs such a name.
const temporaryPrefix = ".sandboxrun-sync-"

var errStale = errors.New("the path has changed")

// An upload is the content of the next `put`.
type upload struct {
	name string
	file *os.File
	hash hash.Hash
	err  error
}

// newUpload also removes what a killed predecessor has left.
func newUpload() *upload {
	left, _ := filepath.Glob(temporaryPrefix + "*")
	for _, name := range left {
		_ = os.Remove(name)
	}
	return &upload{name: temporaryPrefix + rand.Text(), hash: sha256.New()}
}

func (u *upload) add(data []byte) {
	if u.file == nil && u.err == nil {
		u.file, u.err = os.OpenFile(u.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	}
	if u.err == nil {
		u.hash.Write(data)
		_, u.err = u.file.Write(data)
	}
}

func (u *upload) discard() {
	if u.file != nil {
		u.file.Close()
		_ = os.Remove(u.name)
	}
	u.file, u.err = nil, nil
	u.hash.Reset()
}

// finish checks the content, and gives it the mode of the file that it replaces.
func (u *upload) finish(version string, replaced fs.FileInfo) error {
	kind, digest, _ := strings.Cut(version, ":")
	if u.add(nil); u.err != nil {
		return u.err
	}
	if hex.EncodeToString(u.hash.Sum(nil)) != digest {
		return errStale
	}
	mode := fs.FileMode(0o644)
	if replaced != nil && replaced.Mode().IsRegular() {
		mode = replaced.Mode().Perm() &^ 0o111
	}
	if kind == "program" {
		mode |= 0o100 | mode&0o044>>2
	}
	return u.file.Chmod(mode)
}

// put gives a path another version, unless it has changed since the client saw it.
func put(asked request, content *upload) error {
	current, before := versionAt(asked.Path)
	if current != asked.Expected {
		return errStale
	}
	target, isLink := strings.CutPrefix(asked.Version, "link:")
	isFile := !isLink && asked.Version != absent && asked.Version != folder
	if isFile {
		if err := content.finish(asked.Version, before); err != nil {
			return err
		}
	}
	if before != nil && !isUnchanged(asked.Path, before) {
		return errStale
	}
	if before != nil && (!isFile || before.IsDir()) {
		if err := os.Remove(asked.Path); errors.Is(err, syscall.ENOTEMPTY) {
			return errStale
		} else if err != nil {
			return err
		}
	}
	var err error
	switch {
	case isFile && before != nil:
		err = os.Rename(content.name, asked.Path)
	case isFile:
		err = renameToFree(content.name, asked.Path)
	case isLink:
		err = os.Symlink(target, asked.Path)
	case asked.Version == folder:
		err = os.Mkdir(asked.Path, 0o777)
	}
	if errors.Is(err, fs.ErrExist) || isMissing(err) {
		return errStale
	}
	return err
}

func isUnchanged(name string, before fs.FileInfo) bool {
	now, err := os.Lstat(name)
	return err == nil && stampOf(now) == stampOf(before)
}

// renameToFree looks first, since not every file system of gVisor's can refuse a rename onto a name that is taken.
func renameToFree(source, target string) error {
	if _, err := os.Lstat(target); err == nil {
		return fs.ErrExist
	}
	return os.Rename(source, target)
}

// move takes the sandbox's version of a conflict out of the way.
func move(asked request) error {
	if current, _ := versionAt(asked.Path); current != asked.Expected {
		return errStale
	}
	return renameToFree(asked.Path, asked.Target)
}

type dataAnswers struct{ out *answers }

func (d dataAnswers) Write(data []byte) (int, error) {
	d.out.send(answer{Type: "data", Data: data})
	return len(data), nil
}

// sendContent leaves it to the client to check the hash.
func sendContent(name string, out *answers) error {
	if copyFile(dataAnswers{out}, name) != nil {
		return errStale
	}
	return nil
}
