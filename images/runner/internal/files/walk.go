// Package files reads and writes the sandbox's files: a run's inputs and outputs, and the trusted certificates.
package files

import (
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"
)

// glob is what remains of a pattern at some folder, split at slashes.
type glob []string

// Walker visits the paths in a folder that match some globs. It follows no link, because untrusted code made the
// folder.
type Walker struct {
	Root string
	// The walk stops at these bounds. Zero means no bound.
	deadline               time.Time
	folderEntries, longest int
	// Visit returns false to end the walk.
	Visit              func(name string, entry os.DirEntry) bool
	Truncated, stopped bool
}

func (w *Walker) Start(patterns []string) {
	var globs []glob
	for _, pattern := range patterns {
		// Shells negate a set with "!", and path.Match with "^".
		globs = append(globs, strings.Split(path.Clean(strings.ReplaceAll(pattern, "[!", "[^")), "/"))
	}
	if len(globs) > 0 {
		w.walk("", globs)
	}
}

// descend tells whether a name completes one of the globs, and which go on below it.
func descend(globs []glob, name string) (matched bool, below []glob) {
	keep := func(rest glob) {
		if !slices.ContainsFunc(below, func(known glob) bool { return slices.Equal(known, rest) }) {
			below = append(below, rest)
		}
	}
	for _, rest := range globs {
		for len(rest) > 0 && rest[0] == "**" {
			keep(rest)
			rest = rest[1:]
		}
		if len(rest) == 0 {
			matched = true
		} else if fits, _ := path.Match(rest[0], name); fits || rest[0] == name {
			if len(rest) == 1 {
				matched = true
			} else {
				keep(rest[1:])
			}
		}
	}
	return matched, below
}

func (w *Walker) walk(folder string, globs []glob) {
	for _, entry := range w.list(folder) {
		name := path.Join(folder, entry.Name())
		matched, below := descend(globs, entry.Name())
		if entry.IsDir() && matched {
			below = []glob{{"**"}}
		}
		switch {
		case w.stopped:
			return
		case !matched && (!entry.IsDir() || len(below) == 0):
		case w.longest > 0 && len(name) > w.longest:
			w.Truncated = true
		case !w.deadline.IsZero() && time.Now().After(w.deadline), matched && !w.Visit(name, entry):
			w.Truncated, w.stopped = true, true
		case entry.IsDir():
			w.walk(name, below)
		}
	}
}

func (w *Walker) list(folder string) []os.DirEntry {
	handle, err := os.OpenFile(path.Join(w.Root, folder), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		w.Truncated = true
		return nil
	}
	defer handle.Close()
	entries, err := handle.ReadDir(w.folderEntries)
	if (w.folderEntries > 0 && len(entries) == w.folderEntries) || (err != nil && err != io.EOF) {
		w.Truncated = true
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// OpenRegular opens a regular file. It checks the type after opening, because the code may have swapped the file since
// it was listed.
func OpenRegular(name string, flags int) (*os.File, os.FileInfo, error) {
	handle, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|flags, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := handle.Stat()
	if err != nil || !info.Mode().IsRegular() {
		handle.Close()
		if err == nil && info.IsDir() {
			return nil, nil, fmt.Errorf("%s is not a regular file: %w", name, syscall.EISDIR)
		}
		return nil, nil, fmt.Errorf("%s is not a regular file", name)
	}
	return handle, info, nil
}
