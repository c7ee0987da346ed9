package livefolder

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// A version names what is at a path. That of a file is "file:" or "program:" and its hash, and that of a link is "link:"
// and its target.
const (
	absent       = ""
	folder       = "folder"
	unsyncable   = "other"
	maxFileBytes = 256 << 20
	// R_OK and X_OK.
	mayList = 5
)

var copyBuffer = make([]byte, 192<<10)

// A stamp changes whenever its file does.
type stamp struct {
	inode             uint64
	size              int64
	modified, changed syscall.Timespec
}

func stampOf(info fs.FileInfo) stamp {
	raw := info.Sys().(*syscall.Stat_t)
	return stamp{raw.Ino, raw.Size, raw.Mtim, raw.Ctim}
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func openFile(path string) (*os.File, error) {
	// os.OpenFile would try to add the file to the poller, at several system calls.
	descriptor, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), path), nil
}

// versionAt also returns the facts from before the file was read. They are nil if there is nothing.
func versionAt(path string) (string, fs.FileInfo) {
	info, err := os.Lstat(path)
	switch {
	case isMissing(err):
		return absent, nil
	case err != nil:
		return unsyncable, nil
	case info.IsDir():
		if syscall.Access(path, mayList) == nil {
			return folder, info
		}
	case info.Mode().Type() == fs.ModeSymlink:
		if target, err := os.Readlink(path); err == nil {
			return "link:" + target, info
		}
	case info.Mode().IsRegular() && info.Size() <= maxFileBytes:
		hash := sha256.New()
		if err := copyFile(hash, path); isMissing(err) {
			return absent, nil
		} else if err == nil && info.Mode()&0o100 != 0 {
			return "program:" + hex.EncodeToString(hash.Sum(nil)), info
		} else if err == nil {
			return "file:" + hex.EncodeToString(hash.Sum(nil)), info
		}
	}
	return unsyncable, info
}

func copyFile(target io.Writer, path string) error {
	file, err := openFile(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyBuffer(target, io.LimitReader(file, maxFileBytes), copyBuffer)
	return err
}
