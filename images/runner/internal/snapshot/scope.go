// Package snapshot writes what a sandbox's files have that its image lacks as an OCI layer, and reads that back.
//
// A snapshot is a tar archive, followed by a seal. Each folder comes before its content, and depth first.
package snapshot

import (
	"errors"
	"path"
	"slices"

	"sandboxrun.dev/runner/internal/files"
)

const (
	MaxEntries = 1_000_000
	// In an OCI layer, this prefix marks a deleted name, and this name a folder whose earlier content is deleted.
	whiteoutPrefix, opaqueName = ".wh.", ".wh..wh..opq"
	// This PAX record marks a file that merely has such a name.
	literalRecord = "SANDBOXRUN.literal"
	// SeedFolder has a template's second names for the files that a sandbox's mounts hide.
	SeedFolder = ".sandboxrun-seeds"
	chunkBytes = 256 << 10
	pageBytes  = 4 << 10
)

var (
	errTooManyEntries = errors.New("a snapshot holds at most 1,000,000 files and folders")
	errTooLarge       = errors.New("the changed files are larger than resources.disk")
)

// Scope is the files that a snapshot is about. Its names are relative to Root.
type Scope struct {
	Root string
	// Folders are saved whole, and are emptied before they are restored.
	Folders []string
	// Image is what all else is compared with. Without it, all else is out of scope.
	Image *Index
	// Omitted has the names that are neither saved nor restored, with all that is below them.
	Omitted map[string]bool
}

func (s Scope) path(name string) string { return path.Join(s.Root, name) }

func (s Scope) folderOf(name string) (folder string, found bool) {
	index := slices.IndexFunc(s.Folders, func(folder string) bool { return files.IsWithin(name, folder) })
	if index < 0 {
		return "", false
	}
	return s.Folders[index], true
}

func (s Scope) leadsToFolder(name string) bool {
	return slices.ContainsFunc(s.Folders, func(folder string) bool { return files.IsWithin(folder, name) })
}

func seedOf(folder string) string { return path.Join(SeedFolder, path.Base(folder)) }
