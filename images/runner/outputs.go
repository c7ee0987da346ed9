package main

import (
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	maxOutputFiles    = 100
	maxOutputPath     = 1024
	maxFolderEntries  = 20_000
	outputWalkTimeout = 2 * time.Second
)

// glob is what remains of a pattern at some folder, split at slashes.
type glob []string

// collector walks a folder that the code has shaped, so every dimension of the walk is bounded.
type collector struct {
	root      string
	room      int64
	deadline  time.Time
	files     []outputFile
	truncated bool
}

func collectOutputs(root string, patterns []string, room int) (files []outputFile, truncated bool) {
	if len(patterns) == 0 {
		return nil, false
	}
	var globs []glob
	for _, pattern := range patterns {
		// Shells negate a set with "!", and path.Match with "^".
		globs = append(globs, strings.Split(path.Clean(strings.ReplaceAll(pattern, "[!", "[^")), "/"))
	}
	walker := collector{root: root, room: int64(room), deadline: time.Now().Add(outputWalkTimeout)}
	walker.walk("", globs)
	return walker.files, walker.truncated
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

func (c *collector) walk(folder string, globs []glob) {
	for _, entry := range c.list(folder) {
		name := path.Join(folder, entry.Name())
		matched, below := descend(globs, entry.Name())
		if entry.IsDir() && matched {
			below = []glob{{"**"}}
		}
		switch {
		case entry.IsDir() && len(below) == 0, !entry.IsDir() && !matched:
		case len(c.files) == maxOutputFiles || time.Now().After(c.deadline):
			c.truncated = true
			return
		case len(name) > maxOutputPath:
			c.truncated = true
		case entry.IsDir():
			c.walk(name, below)
		case entry.Type().IsRegular():
			c.files = append(c.files, c.read(name))
		default:
			c.files = append(c.files, outputFile{Path: name, Omitted: true})
		}
	}
}

func (c *collector) list(folder string) []os.DirEntry {
	handle, err := os.OpenFile(path.Join(c.root, folder), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		c.truncated = true
		return nil
	}
	defer handle.Close()
	entries, err := handle.ReadDir(maxFolderEntries)
	if len(entries) == maxFolderEntries || (err != nil && err != io.EOF) {
		c.truncated = true
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// read checks the type again on the open file: on a shared claim, others may have swapped it.
func (c *collector) read(name string) outputFile {
	file := outputFile{Path: name, Omitted: true}
	handle, err := os.OpenFile(path.Join(c.root, name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return file
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return file
	}
	if file.Bytes = info.Size(); file.Bytes > c.room {
		return file
	}
	content := make([]byte, file.Bytes)
	if _, err := io.ReadFull(handle, content); err == nil {
		file.Content, file.Omitted = content, false
		c.room -= file.Bytes
	}
	return file
}
