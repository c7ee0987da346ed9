package snapshot

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"sandboxrun.dev/runner/internal/files"
)

// Few names, so that the operations often meet each other's files.
var names = []string{"a", "b", "c", ".wh.a", "\xff é\n", strings.Repeat("long", 40)}

func randomPath(random *rand.Rand, root string) string {
	parts := []string{root, []string{"etc", "usr", "workspace"}[random.IntN(3)]}
	for range random.IntN(4) {
		parts = append(parts, names[min(random.IntN(len(names)), random.IntN(len(names)))])
	}
	// Nothing goes through a link, which could lead out of the test's folder.
	for length := 2; length < len(parts); length++ {
		if info, err := os.Lstat(filepath.Join(parts[:length]...)); err != nil || !info.IsDir() {
			return filepath.Join(parts[:length]...)
		}
	}
	return filepath.Join(parts...)
}

// operate does one thing to a tree. Many fail, as they would for a user.
func operate(random *rand.Rand, root string) {
	first, second := randomPath(random, root), randomPath(random, root)
	content, mode := bytes.Repeat([]byte{byte(random.IntN(256))}, random.IntN(700)), uint32(random.IntN(0o10000))
	info, _ := os.Lstat(first)
	if first == root+"/workspace" || second == root+"/workspace" {
		return
	}
	switch choice := random.IntN(13); {
	case choice < 3:
		_ = os.Mkdir(first, 0o755)
	case choice < 5 && (info == nil || info.Mode().IsRegular()):
		_ = os.WriteFile(first, content, 0o644)
	case choice == 5:
		_ = os.RemoveAll(first)
	case choice == 6:
		_ = syscall.Rename(first, second)
	case choice == 7 && info != nil && !files.IsWithin(first, second):
		_, _ = os.RemoveAll(second), syscall.Rename(first, second)
	case choice == 8:
		_ = os.Symlink("../"+names[random.IntN(len(names))], first)
	case choice == 9 && info != nil && info.Mode().IsRegular():
		_ = os.Link(first, second)
	case choice == 10 && info != nil && info.Mode()&fs.ModeSymlink == 0:
		_ = syscall.Chmod(first, mode|0o700)
	case choice == 11:
		_ = os.Lchown(first, random.IntN(3000), random.IntN(3000))
	case choice == 12:
		_ = syscall.Mkfifo(first, 0o640)
	}
	// A user can hide a change from mtime, but not from ctime.
	if modified := random.Int64N(2e18); random.IntN(2) == 0 {
		files.SetTime(0, first, &modified)
	}
}

// makeImage gives the same tree for the same seed.
func makeImage(t *testing.T, seed uint64) string {
	root, random := t.TempDir(), rand.New(rand.NewPCG(seed, 1))
	for _, folder := range []string{"etc", "usr", "workspace"} {
		_ = os.Mkdir(filepath.Join(root, folder), 0o755)
	}
	for range 150 {
		operate(random, root)
	}
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		files.SetTime(0, path, new(int64))
		return nil
	})
	return root
}

// describe has a line for each file, with all that a snapshot keeps.
func describe(root string) (lines []string) {
	firstNames := map[uint64]string{}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		var status syscall.Stat_t
		var content []byte
		_ = syscall.Lstat(path, &status)
		if entry.Type().IsRegular() {
			content, _ = os.ReadFile(path)
		}
		target, _ := os.Readlink(path)
		if firstNames[status.Ino] == "" {
			firstNames[status.Ino] = path[len(root):]
		}
		if path != root {
			lines = append(lines, fmt.Sprintf("%q %o %d:%d %d %q %q %x", path[len(root):], status.Mode, status.Uid, status.Gid,
				status.Mtim.Nano(), firstNames[status.Ino], target, content))
		}
		return nil
	})
	return lines
}

func scopeOf(t *testing.T, root string) Scope {
	// The clock of a file system ticks coarsely.
	time.Sleep(5 * time.Millisecond)
	index, err := TakeIndex(root, nil)
	if err != nil {
		t.Fatal(err)
	}
	return Scope{Root: root, Image: index, Folders: []string{"workspace"}}
}

func saved(t *testing.T, scope Scope, options Options) []byte {
	var snapshot bytes.Buffer
	if err := Save(&snapshot, scope, options); err != nil {
		t.Fatal(err)
	}
	return snapshot.Bytes()
}

func TestAnyOperationsThenASnapshotAndARestoreGiveTheSameTree(t *testing.T) {
	for seed := range uint64(120) {
		scope, random := scopeOf(t, makeImage(t, seed)), rand.New(rand.NewPCG(seed, 2))
		// The second round saves what the first has restored, as a second suspend does.
		for round := range 2 {
			for range random.IntN(120) {
				operate(random, scope.Root)
			}
			next := scopeOf(t, makeImage(t, seed))
			if err := Restore(bytes.NewReader(saved(t, scope, Options{})), next); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			want, got := describe(scope.Root), describe(next.Root)
			for index := range max(len(want), len(got)) {
				if index >= min(len(want), len(got)) || want[index] != got[index] {
					t.Fatalf("seed %d, round %d:\nwant %.250s\ngot  %.250s", seed, round, want[index:], got[index:])
				}
			}
			scope = next
		}
	}
}

func write(root string, contents ...string) {
	for _, name := range contents {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755)
		_ = os.WriteFile(filepath.Join(root, name), []byte(name), 0o644)
	}
}

func namesIn(snapshot []byte) (found []string) {
	archive := tar.NewReader(bytes.NewReader(snapshot))
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		found = append(found, header.Name)
	}
	return found
}

func TestOnlyChangesAreSavedAndATemplateHasSeeds(t *testing.T) {
	root := t.TempDir()
	write(root, "etc/same", "etc/gone", "usr/lib/same", "usr/lib/deep/changed", "workspace/old", "mount/a")
	scope := scopeOf(t, root)
	scope.Omitted = map[string]bool{"mount": true}
	write(root, "usr/lib/deep/changed", "mount/b")
	os.Remove(root + "/etc/gone")
	changes := []string{"etc", "etc/.wh.gone", "usr", "usr/lib", "usr/lib/deep", "usr/lib/deep/changed"}
	if got := namesIn(saved(t, scope, Options{})); !slices.Equal(got, append(changes, "workspace", "workspace/.wh..wh..opq", "workspace/old")) {
		t.Errorf("got %q", got)
	}
	if got := namesIn(saved(t, scope, Options{Template: true})); !slices.Contains(got, SeedFolder+"/workspace/old") {
		t.Errorf("got %q", got)
	}
	if write(root, "etc/.wh.same"); Save(io.Discard, scope, Options{Template: true}) == nil {
		t.Error("a template took a file that would delete another")
	}
}

func TestEveryCutAndEveryFlippedByteIsRefused(t *testing.T) {
	root := t.TempDir()
	write(root, "workspace/a", "workspace/b/c")
	scope := Scope{Root: root, Folders: []string{"workspace"}}
	whole := saved(t, scope, Options{})
	for place := 0; place < len(whole); place += 32 {
		flipped := bytes.Clone(whole)
		flipped[place] ^= 1
		for _, damaged := range [][]byte{whole[:place], flipped, append(bytes.Clone(whole), 0)} {
			if Restore(bytes.NewReader(damaged), scope) == nil {
				t.Fatalf("damage at %d went unnoticed", place)
			}
		}
	}
	if err := Restore(bytes.NewReader(whole), scope); err != nil {
		t.Error(err)
	}
}

func forged(target io.Writer, count int, header func(int) *tar.Header) {
	var sum tally
	archive := tar.NewWriter(io.MultiWriter(target, &sum))
	for index := range count {
		if archive.WriteHeader(header(index)) != nil {
			return
		}
	}
	archive.Close()
	target.Write(sum.seal())
}

func TestAForgedSnapshotStaysInItsScope(t *testing.T) {
	outer := t.TempDir()
	root := outer + "/root"
	write(outer, "victim", "root/workspace/mount/victim", "root/etc/victim")
	folder := &tar.Header{Typeflag: tar.TypeDir, Name: "workspace", Mode: 0o755}
	file := func(name string) *tar.Header { return &tar.Header{Typeflag: tar.TypeReg, Name: name} }
	link := &tar.Header{Typeflag: tar.TypeSymlink, Name: "workspace/link", Linkname: outer}
	mount := &tar.Header{Typeflag: tar.TypeDir, Name: "workspace/mount"}
	for name, each := range map[string]struct {
		headers []*tar.Header
		want    error
	}{
		"a parent step":            {[]*tar.Header{file("../victim")}, ErrDamaged},
		"an absolute name":         {[]*tar.Header{file(outer + "/victim")}, ErrDamaged},
		"through a link":           {[]*tar.Header{folder, link, file("workspace/link/victim")}, ErrDamaged},
		"deleting the parent":      {[]*tar.Header{folder, file("workspace/.wh...")}, ErrDamaged},
		"a device":                 {[]*tar.Header{folder, {Typeflag: tar.TypeChar, Name: "workspace/mem"}}, ErrDamaged},
		"a hard link out":          {[]*tar.Header{folder, {Typeflag: tar.TypeLink, Name: "workspace/a", Linkname: "../victim"}}, ErrDamaged},
		"a hard link to the image": {[]*tar.Header{folder, {Typeflag: tar.TypeLink, Name: "workspace/a", Linkname: "etc/victim"}}, ErrDamaged},
		"a hard link via a link":   {[]*tar.Header{folder, link, {Typeflag: tar.TypeLink, Name: "workspace/a", Linkname: "workspace/link/victim"}}, ErrDamaged},
		"a hard link into a mount": {[]*tar.Header{folder, {Typeflag: tar.TypeLink, Name: "workspace/a", Linkname: "workspace/mount/victim"}}, ErrDamaged},
		"outside the two folders":  {[]*tar.Header{file(".wh.etc")}, errNeedsRoot},
		"into a mount":             {[]*tar.Header{folder, file("workspace/" + opaqueName), file("workspace/.wh.mount"), mount, file("workspace/mount/victim")}, nil},
	} {
		var snapshot bytes.Buffer
		forged(&snapshot, len(each.headers), func(index int) *tar.Header { return each.headers[index] })
		scope := Scope{Root: root, Folders: []string{"workspace"}, Omitted: map[string]bool{"workspace/mount": true}}
		if err := Restore(&snapshot, scope); !errors.Is(err, each.want) {
			t.Errorf("%s: got %v", name, err)
		}
		for _, victim := range []string{"victim", "root/workspace/mount/victim", "root/etc/victim"} {
			if content, _ := os.ReadFile(filepath.Join(outer, victim)); string(content) != victim {
				t.Fatalf("%s: %s is now %q", name, victim, content)
			}
		}
	}
}

func TestTheBoundCountsWholePages(t *testing.T) {
	root := t.TempDir()
	write(root, "workspace/a", "workspace/b")
	for bound, want := range map[int64]error{2 * pageBytes: nil, 2*pageBytes - 1: errTooLarge} {
		if err := Save(io.Discard, Scope{Root: root, Folders: []string{"workspace"}}, Options{MaxBytes: bound}); err != want {
			t.Errorf("%d: got %v", bound, err)
		}
	}
}

func TestTheNumberOfEntriesIsBounded(t *testing.T) {
	reader, writer := io.Pipe()
	defer reader.Close()
	go forged(writer, MaxEntries+1, func(int) *tar.Header { return &tar.Header{Typeflag: tar.TypeReg, Name: "mount"} })
	if err := Restore(reader, Scope{Root: t.TempDir(), Omitted: map[string]bool{"mount": true}}); err != errTooManyEntries {
		t.Error(err)
	}
}
