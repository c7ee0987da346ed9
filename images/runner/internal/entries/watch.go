package entries

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"sandboxrun.dev/runner/internal/chans"
)

const (
	maxWatchers = 32
	maxEvents   = 10_000
)

var eventKinds = map[uint32]string{
	syscall.IN_CREATE: "create", syscall.IN_MOVED_TO: "create", syscall.IN_MODIFY: "write", syscall.IN_DELETE: "remove",
	syscall.IN_MOVED_FROM: "rename", syscall.IN_ATTRIB: "chmod",
}

type Event struct {
	// Name is relative to the watched folder.
	Name  string `json:"name"`
	Kind  string `json:"kind"`
	Entry *Facts `json:"entry,omitempty"`
}

// A Watcher collects a folder's events until they are taken.
type Watcher struct {
	// Changed gets a value when there is something to take.
	Changed chan struct{}

	root      string
	recursive bool
	// describer is nil unless each event comes with its entry.
	describer *Files
	inotify   *os.File
	raw       syscall.RawConn

	mutex   sync.Mutex
	folders map[int32]string
	events  []Event
	failure error
}

// Watchers are those of one session, by their IDs.
type Watchers struct {
	mutex sync.Mutex
	known map[string]*Watcher
}

func (all *Watchers) Add(root string, recursive bool, describer *Files) (id string, err error) {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	if len(all.known) == maxWatchers {
		return "", fmt.Errorf("%d folders are being watched, which is the most", maxWatchers)
	}
	descriptor, err := syscall.InotifyInit1(syscall.IN_CLOEXEC | syscall.IN_NONBLOCK)
	if err != nil {
		return "", err
	}
	w := &Watcher{Changed: make(chan struct{}, 1), root: root, recursive: recursive, describer: describer, folders: map[int32]string{}}
	w.inotify = os.NewFile(uintptr(descriptor), "inotify")
	w.raw, _ = w.inotify.SyscallConn()
	if err := w.enter(descriptor, ".", false); err != nil {
		w.inotify.Close()
		return "", err
	}
	go func() { _ = w.raw.Read(func(descriptor uintptr) bool { w.collect(descriptor); return false }) }()
	if id = strings.ToLower(rand.Text()[:12]); all.known == nil {
		all.known = map[string]*Watcher{}
	}
	all.known[id] = w
	return id, nil
}

func (all *Watchers) Find(id string) (*Watcher, error) {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	if found := all.known[id]; found != nil {
		return found, nil
	}
	return nil, fmt.Errorf("the watcher %q: %w", id, syscall.ENOENT)
}

func (all *Watchers) Remove(id string) error {
	found, err := all.Find(id)
	if err == nil {
		all.mutex.Lock()
		delete(all.known, id)
		all.mutex.Unlock()
		found.inotify.Close()
	}
	return err
}

// enter watches a folder. What a new one holds by then has had no event, and gets one now.
func (w *Watcher) enter(inotify int, name string, isNew bool) error {
	path, mask := filepath.Join(w.root, name), uint32(syscall.IN_ONLYDIR)
	for bit := range eventKinds {
		mask |= bit
	}
	watch, err := syscall.InotifyAddWatch(inotify, path, mask)
	if err != nil {
		return &fs.PathError{Op: "watching", Path: path, Err: err}
	}
	if w.folders[int32(watch)] = name; !w.recursive {
		return nil
	}
	listed, _ := os.ReadDir(path)
	for _, entry := range listed {
		if isNew {
			w.note(filepath.Join(name, entry.Name()), "create")
		}
		if entry.IsDir() {
			_ = w.enter(inotify, filepath.Join(name, entry.Name()), isNew)
		}
	}
	return nil
}

func (w *Watcher) note(name, kind string) {
	event := Event{Name: name, Kind: kind}
	if w.describer != nil && kind != "remove" && kind != "rename" {
		if facts, err := w.describer.Describe(filepath.Join(w.root, name)); err == nil {
			event.Entry = &facts
		}
	}
	if len(w.events) < maxEvents {
		w.events = append(w.events, event)
	} else {
		w.failure = fmt.Errorf("over %d events came before they were taken, so some are lost", maxEvents)
	}
	chans.Notify(w.Changed)
}

func (w *Watcher) collect(inotify uintptr) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	var buffer [16 << 10]byte
	for {
		size, err := syscall.Read(int(inotify), buffer[:])
		if err != nil {
			return
		}
		for rest := buffer[:size]; len(rest) > 0; {
			watch, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := syscall.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			own := string(bytes.TrimRight(rest[syscall.SizeofInotifyEvent:end], "\x00"))
			name, kind := filepath.Join(w.folders[watch], own), eventKinds[mask&^syscall.IN_ISDIR]
			switch rest = rest[end:]; {
			case mask&syscall.IN_Q_OVERFLOW != 0:
				w.failure = errors.New("the kernel has dropped events")
			case mask&syscall.IN_IGNORED != 0:
				delete(w.folders, watch)
			case kind != "" && own != "":
				if w.note(name, kind); w.recursive && kind == "create" && mask&syscall.IN_ISDIR != 0 {
					_ = w.enter(int(inotify), name, true)
				}
			}
		}
	}
}

// Take returns the events of all that has happened until now.
func (w *Watcher) Take() (events []Event, err error) {
	_ = w.raw.Control(w.collect)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	events, err, w.events, w.failure = w.events, w.failure, nil, nil
	return events, err
}
