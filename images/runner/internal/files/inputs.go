package files

import (
	"fmt"
	"os"
	"path/filepath"

	"sandboxrun.dev/runner/internal/protocol"
)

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
