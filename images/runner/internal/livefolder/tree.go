package livefolder

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode/utf8"
)

const watchedEvents = syscall.IN_CREATE | syscall.IN_DELETE | syscall.IN_MODIFY | syscall.IN_ATTRIB | syscall.IN_MOVE |
	syscall.IN_CLOSE_WRITE | syscall.IN_ONLYDIR | syscall.IN_DONT_FOLLOW

// A tree has what the client was told. It looks only into the folders that the client names, so that the client's ignore
// rules need no second reader.
type tree struct {
	out     *answers
	inotify int
	folders map[string]*watchedFolder
	ignored map[string]bool
	dirty   map[string]bool

	mutex  sync.Mutex
	buffer [64 << 10]byte
	// The names that have changed, by the watch of their folder.
	events     map[int]map[string]bool
	overflowed bool
	announced  bool
}

type watchedFolder struct {
	watch    int
	versions map[string]string
}

func newTree(out *answers) (*tree, error) {
	inotify, err := syscall.InotifyInit1(syscall.IN_CLOEXEC | syscall.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	made := &tree{out: out, inotify: inotify, folders: map[string]*watchedFolder{}, ignored: map[string]bool{}}
	made.events, made.dirty = map[int]map[string]bool{}, map[string]bool{}
	go made.announce()
	return made, nil
}

// announce tells the client of the first change after each report.
func (t *tree) announce() {
	for {
		var readable syscall.FdSet
		readable.Bits[t.inotify/64] = 1 << (t.inotify % 64)
		_, _ = syscall.Select(t.inotify+1, &readable, nil, nil, nil)
		t.mutex.Lock()
		t.readEvents()
		isNews := len(t.events) > 0 && !t.announced
		t.announced = t.announced || isNews
		t.mutex.Unlock()
		if isNews {
			t.out.send(answer{Type: "dirty"})
		}
		// Meanwhile the kernel merges the events of a busy file.
		time.Sleep(10 * time.Millisecond)
	}
}

func (t *tree) readEvents() {
	for {
		size, err := syscall.Read(t.inotify, t.buffer[:])
		if err != nil {
			return
		}
		for rest := t.buffer[:size]; len(rest) > 0; {
			watch, mask := int(int32(binary.NativeEndian.Uint32(rest))), binary.NativeEndian.Uint32(rest[4:])
			end := syscall.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := string(bytes.TrimRight(rest[syscall.SizeofInotifyEvent:end], "\x00"))
			rest = rest[end:]
			t.overflowed = t.overflowed || mask&syscall.IN_Q_OVERFLOW != 0
			if t.events[watch] == nil {
				t.events[watch] = map[string]bool{}
			}
			t.events[watch][name] = true
		}
	}
}

func (t *tree) markDirty(name string) { t.dirty[name] = true }

// assume records a version that the client has put there. Otherwise a return to the one before would not be reported.
func (t *tree) assume(name, version string) {
	t.forget(name)
	if parent := t.folders[path.Dir(name)]; parent != nil && version == absent {
		delete(parent.versions, path.Base(name))
	} else if parent != nil {
		parent.versions[path.Base(name)] = version
	}
}

// report sends the state of each path that has changed, and of all that is in the folders to watch.
func (t *tree) report(watch, ignore []string) error {
	t.mutex.Lock()
	t.readEvents()
	events, overflowed := t.events, t.overflowed
	t.events, t.overflowed, t.announced = map[int]map[string]bool{}, false, false
	t.mutex.Unlock()
	for _, name := range ignore {
		t.ignored[name] = true
	}
	for place, each := range t.folders {
		for name := range events[each.watch] {
			if name != "" {
				t.markDirty(path.Join(place, name))
			}
		}
		if overflowed {
			watch = append(watch, place)
		}
	}
	var err error
	for _, name := range slices.Sorted(maps.Keys(t.dirty)) {
		err = errors.Join(err, t.refresh(name))
	}
	clear(t.dirty)
	slices.Sort(watch)
	for _, name := range watch {
		if parent := t.folders[path.Dir(name)]; name == "." || parent != nil && parent.versions[path.Base(name)] == folder {
			err = errors.Join(err, t.list(name))
		}
	}
	return err
}

func (t *tree) refresh(name string) error {
	parent := t.folders[path.Dir(name)]
	if parent == nil || !utf8.ValidString(name) || strings.HasPrefix(path.Base(name), temporaryPrefix) {
		return nil
	}
	// An ignored file may be large and busy, so it is not read. A folder of its name may not be ignored.
	if t.ignored[name] {
		if info, err := os.Lstat(name); err == nil && !info.IsDir() {
			return nil
		}
		delete(t.ignored, name)
	}
	version, info := versionAt(name)
	if version != folder {
		t.forget(name)
	}
	if base := path.Base(name); parent.versions[base] != version {
		state := answer{Type: "state", Path: name, Version: version}
		if parent.versions[base] = version; info != nil {
			state.Bytes = info.Size()
		} else if version == absent {
			delete(parent.versions, base)
		}
		t.out.send(state)
	}
	if t.folders[name] == nil {
		return nil
	}
	// Another folder may have taken the place of this one.
	return t.list(name)
}

// list watches a folder, and reports all that differs in it.
func (t *tree) list(name string) error {
	watch, err := syscall.InotifyAddWatch(t.inotify, name, watchedEvents)
	if err == syscall.ENOSPC {
		return errors.New("the sandbox has reached its limit of watched folders")
	}
	known := t.folders[name]
	if known == nil {
		known = &watchedFolder{versions: map[string]string{}}
		t.folders[name] = known
	}
	known.watch = watch
	// If the folder cannot be read, the entries that we know are looked at one by one, and none is taken for deleted.
	entries, _ := os.ReadDir(name)
	names := slices.Collect(maps.Keys(known.versions))
	for _, entry := range entries {
		if _, isKnown := known.versions[entry.Name()]; !isKnown {
			names = append(names, entry.Name())
		}
	}
	var failure error
	for _, each := range names {
		failure = errors.Join(failure, t.refresh(path.Join(name, each)))
	}
	return failure
}

// forget reports all that was in a folder as gone. Its watch stays, as the folder may only have moved.
func (t *tree) forget(name string) {
	if known := t.folders[name]; known != nil {
		delete(t.folders, name)
		for each := range known.versions {
			t.forget(path.Join(name, each))
			t.out.send(answer{Type: "state", Path: path.Join(name, each)})
		}
	}
}
