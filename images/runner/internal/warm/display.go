package warm

import (
	_ "embed"
	"fmt"
	"io"

	"sandboxrun.dev/runner/internal/protocol"
)

//go:embed display.py
var displaySource string

const (
	maxValueBytes = 64 << 10
	maxFigures    = 20
)

// readDisplay reads a cell's value, and then its figures while they fit.
func readDisplay(ending *protocol.Result, from io.Reader, sizes []int64, room int64) error {
	for index, size := range sizes {
		limit := room
		if index == 0 {
			limit = maxValueBytes
		}
		if index > maxFigures {
			return fmt.Errorf("%d figures", len(sizes)-1)
		}
		part := protocol.OutputFile{Path: fmt.Sprintf("figure-%d.png", index), Bytes: size, Omitted: size > limit}
		var err error
		if part.Omitted {
			_, err = io.CopyN(io.Discard, from, size)
		} else {
			part.Content = make([]byte, size)
			_, err = io.ReadFull(from, part.Content)
		}
		if err != nil {
			return err
		}
		if index == 0 {
			ending.Value = string(part.Content)
		} else {
			ending.Figures, room = append(ending.Figures, part), room-int64(len(part.Content))
		}
	}
	return nil
}
