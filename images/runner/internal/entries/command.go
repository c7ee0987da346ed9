package entries

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// Copy is `runner file read PATH` and `runner file write PATH`. Run as a command, it has that command's user and rights,
// and needs no program of the image's. It exits with the error's number.
func Copy(args []string) error {
	if len(args) != 2 || (args[0] != "read" && args[0] != "write") {
		return errors.New("want read or write, and a path")
	}
	err := copyFile(args[0] == "write", args[1])
	if number := syscall.Errno(0); errors.As(err, &number) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(int(number))
	}
	return err
}

func copyFile(writes bool, path string) error {
	flags := os.O_RDONLY
	if writes {
		flags = os.O_WRONLY | os.O_CREATE | os.O_TRUNC
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return err
	}
	target, source := os.Stdout, file
	if writes {
		target, source = file, os.Stdin
	}
	// The wrappers keep io.Copy from splice, as in the bridge.
	_, err = io.CopyBuffer(struct{ io.Writer }{target}, struct{ io.Reader }{source}, make([]byte, 256<<10))
	return errors.Join(err, file.Close())
}
