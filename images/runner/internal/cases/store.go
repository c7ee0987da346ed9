package cases

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"

	"sandboxrun.dev/runner/internal/protocol"
)

// The cases of one program come together, so few compiled programs need to be kept.
const mostPrograms = 4

// entry is what a setup or a compiler has left: a folder of files, or a failure.
type entry struct {
	key, folder string
	// isPinned is true of a setup's files, which nothing could make again.
	isPinned bool
	failure  *protocol.Result
	errors   []byte
}

// store keeps entries in the sandbox's /tmp, which no case sees. The one that was used last comes last.
type store struct {
	entries []*entry
}

func keyOf(parts ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(protocol.Marshal(parts)))
}

func (s *store) find(key string) *entry {
	index := slices.IndexFunc(s.entries, func(each *entry) bool { return each.key == key })
	if index < 0 {
		return nil
	}
	found := s.entries[index]
	s.entries = slices.Delete(s.entries, index, index+1)
	// A session's other code can delete the folder.
	if _, err := os.Stat(found.folder); err != nil && found.failure == nil {
		return nil
	}
	s.entries = append(s.entries, found)
	return found
}

func (s *store) add(added *entry) {
	if s.find(added.key) != nil {
		s.drop(len(s.entries) - 1)
	}
	s.entries = append(s.entries, added)
	if programs := slices.DeleteFunc(slices.Clone(s.entries), (*entry).pinned); len(programs) > mostPrograms {
		s.drop(slices.Index(s.entries, programs[0]))
	}
}

func (e *entry) pinned() bool { return e.isPinned }

// save copies a case's working folder, which must have no process left, and adds the entry.
func (s *store) save(added *entry, source string) (err error) {
	if added.folder, err = os.MkdirTemp("", ".sandboxrun-shared-"); err != nil {
		return err
	}
	for err = os.CopyFS(added.folder, os.DirFS(source)); err != nil; err = os.CopyFS(added.folder, os.DirFS(source)) {
		os.RemoveAll(added.folder)
		// Scratch may be full of earlier programs.
		oldest := slices.IndexFunc(s.entries, func(each *entry) bool { return !each.isPinned })
		if oldest < 0 {
			return fmt.Errorf("keeping its files for the cases: %w", err)
		}
		s.drop(oldest)
	}
	s.add(added)
	return nil
}

func (s *store) drop(index int) {
	os.RemoveAll(s.entries[index].folder)
	s.entries = slices.Delete(s.entries, index, index+1)
}
