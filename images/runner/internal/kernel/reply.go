package kernel

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"

	"sandboxrun.dev/runner/internal/protocol"
)

const (
	maxValueBytes = 64 << 10
	maxFigures    = 20
	maxResults    = 100
	maxFormats    = 8
	figureType    = "image/png"
	// The flags of a reply.
	hasThreads        = 1
	allocationRefused = 2
	isPrepared        = 4
)

var (
	mimeType       = regexp.MustCompile(`^[a-z]{1,20}/[-+.a-z0-9]{1,79}$`)
	errBrokenReply = errors.New("the kernel's reply is malformed")
)

// reply is the kernel's answer to an order. The code can forge it, so all of it is bounded.
type reply struct {
	exitCode               uint8
	flags                  uint32
	cpuMs, peakMemoryBytes int64
	value                  []byte
	figures                []protocol.OutputFile
	bundles                []protocol.Bundle
	omitted                uint32
}

func scanLine(from *bufio.Reader, targets ...any) error {
	line, err := from.ReadSlice('\n')
	if err == nil {
		_, err = fmt.Sscan(string(line), targets...)
	}
	return err
}

// readContent reads size bytes, and keeps them if they fit.
func readContent(from io.Reader, size uint32, room int) ([]byte, error) {
	if int(size) > room {
		_, err := io.CopyN(io.Discard, from, int64(size))
		return nil, err
	}
	content := make([]byte, size)
	_, err := io.ReadFull(from, content)
	return content, err
}

// readReply reads a line of numbers, the cell's value, and then each format of each thing that the cell displayed.
// The figures, the plain text and the other formats may each fill the room. Job.AddOutputs then cuts them down together.
func readReply(from *bufio.Reader, room int) (r reply, err error) {
	var valueBytes, formats uint32
	if err = scanLine(from, &r.exitCode, &r.cpuMs, &r.peakMemoryBytes, &r.flags, &r.omitted, &valueBytes, &formats); err != nil {
		return r, err
	}
	if formats > maxResults*maxFormats {
		return r, errBrokenReply
	}
	r.value, err = readContent(from, valueBytes, maxValueBytes)
	for rooms := (map[string]int{figureType: room, protocol.PlainText: room, "": room}); formats > 0 && err == nil; formats-- {
		err = r.readFormat(from, rooms)
	}
	return r, err
}

func (r *reply) readFormat(from *bufio.Reader, rooms map[string]int) error {
	var index, size, sent uint32
	var name string
	if err := scanLine(from, &index, &name, &size, &sent); err != nil {
		return err
	}
	if index >= maxResults {
		return errBrokenReply
	}
	kind := name
	if _, hasOwnRoom := rooms[name]; !hasOwnRoom {
		kind = ""
	}
	content, err := readContent(from, sent, rooms[kind])
	rooms[kind] -= len(content)
	for len(r.bundles) <= int(index) {
		r.bundles = append(r.bundles, protocol.Bundle{})
	}
	bundle, omitted := &r.bundles[index], len(content) != int(size)
	if omitted {
		content = nil
	}
	switch {
	case name == figureType && len(r.figures) < maxFigures:
		bundle.Figure = len(r.figures) + 1
		name = fmt.Sprintf("figure-%d.png", bundle.Figure)
		r.figures = append(r.figures, protocol.OutputFile{Path: name, Bytes: int64(size), Content: content, Omitted: omitted})
	case name != figureType && mimeType.MatchString(name) && len(bundle.Formats) < maxFormats:
		bundle.Formats = append(bundle.Formats, protocol.Format{Type: name, Content: content, Omitted: omitted})
	}
	return err
}

func (r reply) addTo(ending *protocol.Result) {
	const largest = 1 << 48
	exitCode := int(r.exitCode)
	ending.ExitCode, ending.CPUMs, ending.PeakMemoryBytes = &exitCode, min(max(r.cpuMs, 0), largest), min(max(r.peakMemoryBytes, 0), largest)
	ending.Value, ending.Figures, ending.Results, ending.ResultsOmitted = string(r.value), r.figures, r.bundles, int(r.omitted)
	if ending.Outcome == "" {
		ending.Outcome, ending.OutOfMemory = protocol.Exited, r.flags&allocationRefused != 0
	}
}
