package main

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

// walker visits what matches some globs in a folder that the code has shaped. It follows no link.
type walker struct {
	root string
	// Bounds, where they are not zero.
	deadline               time.Time
	folderEntries, longest int
	// False ends the walk.
	visit              func(name string, entry os.DirEntry) bool
	truncated, stopped bool
}

func (w *walker) start(patterns []string) {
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

func (w *walker) walk(folder string, globs []glob) {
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
			w.truncated = true
		case !w.deadline.IsZero() && time.Now().After(w.deadline), matched && !w.visit(name, entry):
			w.truncated, w.stopped = true, true
		case entry.IsDir():
			w.walk(name, below)
		}
	}
}

func (w *walker) list(folder string) []os.DirEntry {
	handle, err := os.OpenFile(path.Join(w.root, folder), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		w.truncated = true
		return nil
	}
	defer handle.Close()
	entries, err := handle.ReadDir(w.folderEntries)
	if (w.folderEntries > 0 && len(entries) == w.folderEntries) || (err != nil && err != io.EOF) {
		w.truncated = true
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// openRegular checks the type on the open file: others may have swapped it since it was listed.
func openRegular(name string, flags int) (*os.File, os.FileInfo, error) {
	handle, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|flags, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := handle.Stat()
	if err != nil || !info.Mode().IsRegular() {
		handle.Close()
		return nil, nil, fmt.Errorf("%s is not a regular file", name)
	}
	return handle, info, nil
}
