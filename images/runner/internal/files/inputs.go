package files

import (
	"fmt"
	"os"
	"path/filepath"

	"sandboxrun.dev/runner/internal/protocol"
)

// HomeSkeleton is where an image may ship caches that its programs expect in a writable HOME.
const HomeSkeleton = "/.sandboxrun/home"

// WriteInputs makes the working folder and the run's files, whose paths are absolute.
func WriteInputs(workingDir string, files []protocol.InputFile) error {
	if err := os.MkdirAll(workingDir, 0o755); err != nil {
		return fmt.Errorf("making the working folder: %w", err)
	}
	for _, file := range files {
		mode := os.FileMode(0o644)
		if file.Executable {
			mode = 0o755
		}
		if folder := filepath.Dir(file.Path); folder != workingDir {
			if err := os.MkdirAll(folder, 0o755); err != nil {
				return err
			}
		}
		if err := os.WriteFile(file.Path, file.Content, mode); err != nil {
			return err
		}
		// In a session the file may have been there already, with its own mode.
		if file.Executable {
			_ = os.Chmod(file.Path, mode)
		}
	}
	return nil
}

// Importable lists a folder's entries as if they were a run's files in the working folder, each folder as a package.
func Importable(folder, workingDir string) (found []protocol.InputFile) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		path := filepath.Join(workingDir, entry.Name())
		if entry.IsDir() {
			path = filepath.Join(path, "__init__.py")
		}
		found = append(found, protocol.InputFile{Path: path})
	}
	return found
}
