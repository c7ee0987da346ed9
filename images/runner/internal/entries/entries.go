// Package entries has the operations on single files and folders that a client can ask for without starting a process.
package entries

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"sandboxrun.dev/runner/internal/process"
)

// Linux allows this much in the names of a file's attributes, and in one value.
const maxAttributeBytes = 64 << 10

// Facts describe an entry. For a link, all but Target are those of what it leads to, if that exists.
type Facts struct {
	Path     string `json:"path"`
	Type     string `json:"type"` // file, folder or other
	Bytes    int64  `json:"bytes"`
	Mode     uint32 `json:"mode"`
	Owner    string `json:"owner"`
	Group    string `json:"group"`
	Modified int64  `json:"modified"`
	Target   string `json:"target,omitempty"`
	// Attributes are the extended ones that have the prefix, without it.
	Attributes map[string]string `json:"attributes,omitempty"`
}

// Files acts with the runner's rights. What it makes belongs to Owner, unless that is nil.
type Files struct {
	Owner           *process.User
	AttributePrefix string

	names  map[string]string
	buffer []byte
}

func (f *Files) Describe(path string) (Facts, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Facts{}, err
	}
	facts := Facts{Path: path, Type: "other"}
	if info.Mode().Type() == fs.ModeSymlink {
		if facts.Target, _ = os.Readlink(path); !filepath.IsAbs(facts.Target) {
			facts.Target = filepath.Join(filepath.Dir(path), facts.Target)
		}
		if followed, err := os.Stat(path); err == nil {
			info = followed
		}
	}
	if info.IsDir() {
		facts.Type = "folder"
	} else if info.Mode().IsRegular() {
		facts.Type = "file"
	}
	raw := info.Sys().(*syscall.Stat_t)
	facts.Bytes, facts.Mode, facts.Modified = info.Size(), raw.Mode, info.ModTime().UnixNano()
	facts.Owner, facts.Group, facts.Attributes = f.nameOf("user", raw.Uid), f.nameOf("group", raw.Gid), f.attributes(path)
	return facts, nil
}

func (f *Files) nameOf(kind string, id uint32) string {
	name := strconv.Itoa(int(id))
	key := kind + name
	if known, isKnown := f.names[key]; isKnown {
		return known
	}
	if kind == "user" {
		if found, err := user.LookupId(name); err == nil {
			name = found.Username
		}
	} else if found, err := user.LookupGroupId(name); err == nil {
		name = found.Name
	}
	if f.names == nil {
		f.names = map[string]string{}
	}
	f.names[key] = name
	return name
}

func (f *Files) attributes(path string) map[string]string {
	if f.buffer == nil {
		f.buffer = make([]byte, maxAttributeBytes)
	}
	size, _ := syscall.Listxattr(path, f.buffer)
	found := map[string]string{}
	for name := range strings.SplitSeq(string(f.buffer[:max(size, 0)]), "\x00") {
		if short, isOurs := strings.CutPrefix(name, f.AttributePrefix); isOurs && name != "" {
			if size, err := syscall.Getxattr(path, name, f.buffer); err == nil {
				found[short] = string(f.buffer[:size])
			}
		}
	}
	return found
}

// List visits what is under a folder, in the order of the names. It enters no link.
func (f *Files) List(folder string, depth int, visit func(Facts) error) error {
	listed, err := os.ReadDir(folder)
	for _, entry := range listed {
		path := filepath.Join(folder, entry.Name())
		if facts, gone := f.Describe(path); gone == nil {
			if err := visit(facts); err != nil {
				return err
			}
		}
		if entry.IsDir() && depth > 1 {
			// A folder that is gone or closed shows as empty.
			if err := f.List(path, depth-1, visit); err != nil && !errors.As(err, new(*fs.PathError)) {
				return err
			}
		}
	}
	return err
}

// MakeFolder also makes the parents. It fails with EEXIST if the folder is there, and with ENOTDIR if a file is.
func (f *Files) MakeFolder(path string) error {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return &fs.PathError{Op: "mkdir", Path: path, Err: syscall.ENOTDIR}
	}
	err := os.Mkdir(path, 0o755)
	if errors.Is(err, fs.ErrNotExist) {
		if err = f.makeParent(path); err == nil {
			err = os.Mkdir(path, 0o755)
		}
	}
	if err == nil && f.Owner != nil {
		err = os.Chown(path, f.Owner.UID, f.Owner.GID)
	}
	return err
}

func (f *Files) makeParent(path string) error {
	if _, err := os.Stat(filepath.Dir(path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := f.MakeFolder(filepath.Dir(path)); !errors.Is(err, syscall.EEXIST) {
		return err
	}
	return nil
}

func (f *Files) Move(source, target string) error {
	_, err := os.Lstat(source)
	if err == nil {
		err = f.makeParent(target)
	}
	if err == nil {
		err = os.Rename(source, target)
	}
	return err
}

// Store writes in place, so that a watcher sees a write and no rename. The attributes replace those with the prefix.
func (f *Files) Store(path string, attributes map[string]string, fill func(io.Writer) error) error {
	if err := f.makeParent(path); err != nil {
		return err
	}
	// A FIFO without a reader fails, and does not block.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NONBLOCK, 0o666)
	if err != nil {
		return err
	}
	if f.Owner != nil {
		err = file.Chown(f.Owner.UID, f.Owner.GID)
	}
	if err == nil {
		err = fill(file)
	}
	for name := range f.attributes(path) {
		_ = syscall.Removexattr(path, f.AttributePrefix+name)
	}
	for name, value := range attributes {
		if failure := syscall.Setxattr(path, f.AttributePrefix+name, []byte(value), 0); failure != nil && err == nil {
			err = &fs.PathError{Op: "setting an attribute of", Path: path, Err: failure}
		}
	}
	return errors.Join(err, file.Close())
}
