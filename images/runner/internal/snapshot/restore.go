package snapshot

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sandboxrun.dev/runner/internal/files"
)

var errNeedsRoot = errors.New("the snapshot has files outside /workspace and HOME, which needs privileges: Root")

// openFolder is a folder whose content is being restored. That would undo its time, so its attributes come last.
type openFolder struct {
	*tar.Header
	isOmitted bool
}

type restorer struct {
	Scope
	archive *tar.Reader
	buffer  []byte
	open    []openFolder
	// locked has the folders that their owner may not enter. A later hard link may lead into one.
	locked []*tar.Header
}

// Restore unpacks a snapshot, which may be forged. It follows no link. It notices damage only at the end, so after an
// error the sandbox must not be used.
func Restore(source io.Reader, scope Scope) error {
	var sum tally
	buffered := bufio.NewReaderSize(source, 32<<10)
	r := &restorer{Scope: scope, archive: tar.NewReader(io.TeeReader(buffered, &sum)), buffer: make([]byte, chunkBytes)}
	for entries := 0; entries <= MaxEntries; entries++ {
		header, err := r.archive.Next()
		if err == io.EOF {
			return errors.Join(sum.verify(buffered), r.finish())
		}
		if err == nil {
			err = r.restoreEntry(header)
		}
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, tar.ErrHeader) {
			return ErrDamaged
		} else if err != nil {
			return err
		}
	}
	return errTooManyEntries
}

// EmptyFolders removes what a failed restore has left in the scope's folders.
func EmptyFolders(scope Scope) {
	r := &restorer{Scope: scope, buffer: make([]byte, chunkBytes)}
	for _, folder := range scope.Folders {
		_ = r.empty(folder)
	}
}

func (r *restorer) finish() error {
	err := r.closeDownTo(".")
	for _, header := range r.locked {
		err = errors.Join(err, syscall.Chmod(r.path(header.Name), uint32(header.Mode)))
	}
	return err
}

// closeDownTo finishes the open folders below one, which must be open itself. So no entry lies behind a link.
func (r *restorer) closeDownTo(parent string) error {
	depth := slices.IndexFunc(r.open, func(each openFolder) bool { return each.Name == parent }) + 1
	if depth == 0 && parent != "." {
		return ErrDamaged
	}
	for _, each := range slices.Backward(r.open[depth:]) {
		if each.isOmitted {
			continue
		}
		if !isRoot && each.Mode&0o100 == 0 {
			locked := *each.Header
			r.locked, each.Mode = append(r.locked, &locked), each.Mode|0o100
		}
		// The scope's own folders, and those above them, may belong to root.
		if err := r.setAttributes(each.Header); err != nil && !r.leadsToFolder(each.Name) {
			return err
		}
	}
	r.open = r.open[:depth]
	return nil
}

func isPlain(name string) bool {
	return name != "." && name == path.Clean("/" + name)[1:] && name != ""
}

func (r *restorer) restoreEntry(header *tar.Header) error {
	header.Name, header.Mode = strings.TrimSuffix(header.Name, "/"), header.Mode&0o7777
	parent, base := path.Dir(header.Name), path.Base(header.Name)
	if !isPlain(header.Name) {
		return ErrDamaged
	}
	if err := r.closeDownTo(parent); err != nil {
		return err
	}
	isOmitted := r.Omitted[header.Name] || (len(r.open) > 0 && r.open[len(r.open)-1].isOmitted)
	if header.Typeflag == tar.TypeDir {
		r.open = append(r.open, openFolder{header, isOmitted})
	}
	_, isWhole := r.folderOf(header.Name)
	deleted, isWhiteout := strings.CutPrefix(base, whiteoutPrefix)
	switch {
	case isOmitted:
		return nil
	case r.Image == nil && !isWhole && !r.leadsToFolder(header.Name):
		return errNeedsRoot
	case !isWhiteout || header.PAXRecords[literalRecord] != "":
		return r.create(header)
	case header.Typeflag != tar.TypeReg || !isPlain(deleted):
		return ErrDamaged
	case base == opaqueName:
		return r.empty(parent)
	}
	return r.remove(path.Join(parent, deleted))
}

// create replaces what has the entry's name, except that a folder stays.
func (r *restorer) create(header *tar.Header) error {
	err := r.createNew(header)
	if err == syscall.EEXIST {
		if info, _ := os.Lstat(r.path(header.Name)); info != nil && info.IsDir() && header.Typeflag == tar.TypeDir {
			return nil
		}
		if err = r.remove(header.Name); err == nil {
			err = r.createNew(header)
		}
	}
	// A hard link gets them too, as gVisor's overlay gives a file to whoever links it.
	if err == nil && header.Typeflag != tar.TypeDir {
		err = r.setAttributes(header)
	}
	if errno, failed := err.(syscall.Errno); failed {
		return fmt.Errorf("writing %s: %w", r.path(header.Name), errno)
	}
	return err
}

func (r *restorer) createNew(header *tar.Header) error {
	target := r.path(header.Name)
	switch header.Typeflag {
	case tar.TypeDir:
		return syscall.Mkdir(target, 0o700)
	case tar.TypeSymlink:
		return syscall.Symlink(header.Linkname, target)
	case tar.TypeFifo:
		return syscall.Mkfifo(target, 0o600)
	case tar.TypeLink:
		return r.link(header)
	case tar.TypeReg:
		descriptor, err := syscall.Open(target, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(descriptorWriter(descriptor), r.archive, r.buffer)
		if closeErr := syscall.Close(descriptor); err == nil {
			return closeErr
		}
		return err
	}
	return ErrDamaged
}

// holds is true of a name in the scope that leads through no link.
func (r *restorer) holds(name string) bool {
	if _, isWhole := r.folderOf(name); !isPlain(name) || (r.Image == nil && !isWhole) {
		return false
	}
	for outer := name; outer != "."; outer = path.Dir(outer) {
		if r.Omitted[outer] {
			return false
		}
	}
	folder := r.path(path.Dir(name))
	real, err := filepath.EvalSymlinks(folder)
	return err == nil && real == folder
}

// link makes a copy where the two names lie on different volumes here.
func (r *restorer) link(header *tar.Header) error {
	if !r.holds(header.Linkname) {
		return ErrDamaged
	}
	if info, err := os.Lstat(r.path(header.Linkname)); err == nil && !info.Mode().IsRegular() {
		return ErrDamaged
	}
	err := syscall.Link(r.path(header.Linkname), r.path(header.Name))
	if err != syscall.EXDEV {
		return err
	}
	source, _, err := files.OpenRegular(r.path(header.Linkname), syscall.O_NOFOLLOW)
	if err != nil {
		return err
	}
	defer source.Close()
	descriptor, err := syscall.Open(r.path(header.Name), syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(descriptorWriter(descriptor), source)
	return errors.Join(err, syscall.Close(descriptor))
}

// descriptorWriter spares the calls that package os makes for each file that it opens.
type descriptorWriter int

func (w descriptorWriter) Write(data []byte) (written int, err error) {
	for written < len(data) && (err == nil || err == syscall.EINTR) {
		var count int
		count, err = syscall.Write(int(w), data[written:])
		written += max(count, 0)
	}
	return written, err
}

// setAttributes sets the owner first, since that clears the set-uid bit.
func (r *restorer) setAttributes(header *tar.Header) (err error) {
	target, modified := r.path(header.Name), header.ModTime.UnixNano()
	if isRoot {
		err = syscall.Lchown(target, header.Uid, header.Gid)
	}
	if err == nil && header.Typeflag != tar.TypeSymlink {
		err = syscall.Chmod(target, uint32(header.Mode))
	}
	files.SetTime(0, target, &modified)
	return err
}

func (r *restorer) empty(folder string) error {
	children, err := readFolder(r.path(folder), r.buffer)
	for _, each := range children {
		err = errors.Join(err, r.remove(path.Join(folder, each.name)))
	}
	return err
}

// remove spares what is omitted, and so the folders above that.
func (r *restorer) remove(name string) error {
	info, err := os.Lstat(r.path(name))
	if r.Omitted[name] || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && info.IsDir() {
		_ = syscall.Chmod(r.path(name), 0o755)
		err = r.empty(name)
	}
	if err == nil {
		if err = os.Remove(r.path(name)); errors.Is(err, syscall.ENOTEMPTY) {
			return nil
		}
	}
	return err
}
