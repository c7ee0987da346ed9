package entries

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func empty(io.Writer) error { return nil }

func TestAListEntersNoLinkAndStopsAtItsDepth(t *testing.T) {
	root, files := t.TempDir(), &Files{}
	must(t, files.Store(root+"/a/b/c", nil, empty))
	must(t, os.Symlink(".", root+"/loop"))
	var found []string
	must(t, files.List(root, 2, func(facts Facts) error {
		found = append(found, facts.Path[len(root):]+" "+facts.Type)
		return nil
	}))
	if !slices.Equal(found, []string{"/a folder", "/a/b folder", "/loop folder"}) {
		t.Errorf("got %q", found)
	}
}

func TestEachFailureHasItsNumber(t *testing.T) {
	root, files := t.TempDir(), &Files{}
	must(t, files.Store(root+"/file", nil, empty))
	must(t, syscall.Mkfifo(root+"/fifo", 0o600))
	for number, err := range map[syscall.Errno]error{
		syscall.EEXIST: files.MakeFolder(root), syscall.ENOTDIR: files.MakeFolder(root + "/file"),
		syscall.EISDIR: files.Store(root, nil, empty), syscall.ENXIO: files.Store(root+"/fifo", nil, empty),
		syscall.ENOENT: files.Move(root+"/absent", root+"/new/name"),
	} {
		if !errors.Is(err, number) {
			t.Errorf("got %v, want %v", err, number)
		}
	}
}

func watch(t *testing.T, root string) *Watcher {
	var all Watchers
	id, err := all.Add(root, true, nil)
	must(t, err)
	t.Cleanup(func() { must(t, all.Remove(id)) })
	watcher, err := all.Find(id)
	must(t, err)
	return watcher
}

func TestARecursiveWatcherSeesWhatANewFolderAlreadyHolds(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	watcher := watch(t, root)
	must(t, (&Files{}).Store(outside+"/new/deep/file", nil, empty))
	must(t, os.Rename(outside+"/new", root+"/new"))
	events, err := watcher.Take()
	if must(t, err); !slices.Contains(events, Event{Name: "new/deep/file", Kind: "create"}) {
		t.Errorf("got %v", events)
	}
	must(t, os.Remove(root+"/new/deep/file"))
	if events, _ = watcher.Take(); !slices.Equal(events, []Event{{Name: "new/deep/file", Kind: "remove"}}) {
		t.Errorf("got %v", events)
	}
}

func TestLostEventsAreReported(t *testing.T) {
	root := t.TempDir()
	watcher := watch(t, root)
	for index := range maxEvents + 1 {
		must(t, os.WriteFile(filepath.Join(root, strconv.Itoa(index)), nil, 0o600))
	}
	if events, err := watcher.Take(); err == nil || len(events) > maxEvents {
		t.Errorf("got %d events and %v", len(events), err)
	}
}
