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
	"strings"
	"syscall"
	"time"
)

// Options are what differs between the uses of a snapshot.
type Options struct {
	// Template adds the seeds, and refuses what an image cannot hold.
	Template bool
	// SkipsUnreadable leaves out other users' private files. The scope's folders are never cut short.
	SkipsUnreadable bool
	// MaxBytes bounds the room that the files take once restored, where a sparse one has its whole size. Zero is no bound.
	MaxBytes int64
}

type inodeKey struct{ device, inode uint64 }

type saver struct {
	Scope
	Options
	archive *tar.Writer
	buffer  []byte
	entries int
	bytes   int64
	// unwritten has the folders on the way here that have not changed. They are written if something in them has.
	unwritten  []*tar.Header
	firstNames map[inodeKey]string
}

// Save writes a snapshot. Files may change meanwhile: each is then saved as it is met.
func Save(target io.Writer, scope Scope, options Options) error {
	var sum tally
	buffered := bufio.NewWriterSize(target, chunkBytes)
	s := &saver{
		Scope: scope, Options: options, archive: tar.NewWriter(io.MultiWriter(&sum, buffered)),
		buffer: make([]byte, chunkBytes), firstNames: map[inodeKey]string{},
	}
	if options.Template {
		seeds := &tar.Header{Typeflag: tar.TypeDir, Name: SeedFolder, Mode: 0o755}
		if err := errors.Join(s.write(seeds), s.write(marker(SeedFolder, opaqueName))); err != nil {
			return err
		}
	}
	if err := s.saveChildren("."); err != nil {
		return err
	}
	if err := s.archive.Close(); err != nil {
		return err
	}
	_, _ = buffered.Write(sum.seal())
	return buffered.Flush()
}

func marker(folder, name string) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeReg, Name: path.Join(folder, name)}
}

func (s *saver) write(header *tar.Header) error {
	headers := append(s.unwritten, header)
	s.unwritten = nil
	for _, each := range headers {
		if s.entries++; s.entries > MaxEntries {
			return errTooManyEntries
		}
		if s.bytes += (each.Size + pageBytes - 1) &^ (pageBytes - 1); s.MaxBytes > 0 && s.bytes > s.MaxBytes {
			return errTooLarge
		}
		// Only this format has times finer than a second.
		each.Format = tar.FormatPAX
		if err := s.archive.WriteHeader(each); err != nil {
			return err
		}
	}
	return nil
}

func (s *saver) saveChildren(folder string) error {
	children, err := readFolder(s.path(folder), s.buffer)
	if err != nil {
		return s.excuse(folder, err)
	}
	var before []child
	_, isWhole := s.folderOf(folder)
	if s.Image != nil && !isWhole {
		before = s.Image.folders[folder]
	}
	for _, old := range before {
		if _, stays := find(children, old.name); !stays && !s.Omitted[path.Join(folder, old.name)] {
			if err := s.write(marker(folder, whiteoutPrefix+old.name)); err != nil {
				return err
			}
		}
	}
	for _, each := range children {
		name := path.Join(folder, each.name)
		if !s.Omitted[name] && (s.Image != nil || isWhole || s.leadsToFolder(name)) {
			old, _ := find(before, each.name)
			if err := s.saveEntry(name, old != each); err != nil {
				return err
			}
		}
	}
	return nil
}

// excuse drops the error for a file that has gone since its folder was listed, or that may be skipped.
func (s *saver) excuse(name string, err error) error {
	_, isWhole := s.folderOf(name)
	if errors.Is(err, fs.ErrNotExist) || (errors.Is(err, fs.ErrPermission) && s.SkipsUnreadable && !isWhole) {
		return nil
	}
	return err
}

// saveEntry leaves out sockets and devices.
func (s *saver) saveEntry(name string, isNew bool) (err error) {
	var status syscall.Stat_t
	if err := syscall.Lstat(s.path(name), &status); err != nil {
		return s.excuse(name, &os.PathError{Op: "reading", Path: s.path(name), Err: err})
	}
	_, isWhole := s.folderOf(name)
	hasChanged, kind := isNew || isWhole || status.Ctim.Nano() >= s.Image.since, status.Mode&syscall.S_IFMT
	if !hasChanged && kind != syscall.S_IFDIR {
		return nil
	}
	header := &tar.Header{
		Name: name, Mode: int64(status.Mode & 0o7777), Uid: int(status.Uid), Gid: int(status.Gid), ModTime: time.Unix(status.Mtim.Unix()),
	}
	if strings.HasPrefix(path.Base(name), whiteoutPrefix) {
		if s.Template {
			return fmt.Errorf("an image cannot hold %s, as its name begins with %s", s.path(name), whiteoutPrefix)
		}
		header.PAXRecords = map[string]string{literalRecord: "1"}
	}
	if key := (inodeKey{status.Dev, status.Ino}); kind == syscall.S_IFREG && status.Nlink > 1 && s.firstNames[key] != "" {
		header.Typeflag, header.Linkname = tar.TypeLink, s.firstNames[key]
		return s.writeWithSeed(header)
	}
	switch kind {
	case syscall.S_IFDIR:
		defer s.unlock(name, &status, 0o500)()
		return s.saveFolder(header, hasChanged)
	case syscall.S_IFREG:
		defer s.unlock(name, &status, 0o400)()
		return s.saveFile(header, &status)
	case syscall.S_IFLNK:
		if header.Linkname, err = os.Readlink(s.path(name)); err != nil {
			return s.excuse(name, err)
		}
		header.Typeflag = tar.TypeSymlink
	case syscall.S_IFIFO:
		header.Typeflag = tar.TypeFifo
	default:
		return nil
	}
	return s.writeWithSeed(header)
}

var isRoot = os.Getuid() == 0

// unlock lets a runner that is not root read a file whose owner has taken that right away.
func (s *saver) unlock(name string, status *syscall.Stat_t, needed uint32) (lock func()) {
	if mode := status.Mode & 0o7777; mode&needed != needed && !isRoot && syscall.Chmod(s.path(name), mode|needed) == nil {
		return func() { _ = syscall.Chmod(s.path(name), mode) }
	}
	return func() {}
}

func (s *saver) saveFolder(header *tar.Header, hasChanged bool) (err error) {
	if header.Typeflag = tar.TypeDir; hasChanged {
		err = s.writeWithSeed(header)
	} else {
		s.unwritten = append(s.unwritten, header)
	}
	if folder, _ := s.folderOf(header.Name); err == nil && folder == header.Name {
		err = s.write(marker(folder, opaqueName))
	}
	if err == nil {
		err = s.saveChildren(header.Name)
	}
	if count := len(s.unwritten); count > 0 {
		s.unwritten = s.unwritten[:count-1]
	}
	return err
}

// saveFile writes as many bytes as the file had when it was met, since the header comes first.
func (s *saver) saveFile(header *tar.Header, status *syscall.Stat_t) error {
	descriptor, err := syscall.Open(s.path(header.Name), syscall.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return s.excuse(header.Name, &os.PathError{Op: "reading", Path: s.path(header.Name), Err: err})
	}
	defer syscall.Close(descriptor)
	if status.Nlink > 1 {
		s.firstNames[inodeKey{status.Dev, status.Ino}] = header.Name
	}
	header.Typeflag, header.Size = tar.TypeReg, status.Size
	err = s.write(header)
	for left := header.Size; err == nil && left > 0; {
		chunk := s.buffer[:min(left, chunkBytes)]
		count, readErr := syscall.Read(descriptor, chunk)
		if readErr != nil && readErr != syscall.EINTR {
			return &os.PathError{Op: "reading", Path: s.path(header.Name), Err: readErr}
		} else if count == 0 {
			clear(chunk)
			count = len(chunk)
		}
		count, err = s.archive.Write(chunk[:max(count, 0)])
		left -= int64(count)
	}
	if err != nil {
		return err
	}
	return s.writeSeed(*header)
}

func (s *saver) writeWithSeed(header *tar.Header) error {
	if err := s.write(header); err != nil {
		return err
	}
	return s.writeSeed(*header)
}

// writeSeed gives an entry of a template's folders its second name. A file's is a hard link, which takes no room.
func (s *saver) writeSeed(header tar.Header) error {
	folder, isWhole := s.folderOf(header.Name)
	if !s.Template || !isWhole {
		return nil
	}
	if header.Typeflag == tar.TypeReg {
		header.Typeflag, header.Linkname, header.Size = tar.TypeLink, header.Name, 0
	}
	header.Name = seedOf(folder) + header.Name[len(folder):]
	return s.write(&header)
}
