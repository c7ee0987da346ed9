// Package livefolder is the sandbox's side of a live folder. It reports what changes, and makes the changes that the
// client asks for. The client decides everything, and trusts nothing of this program's.
package livefolder

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// A request is one line of JSON. The content of a `put` comes first, in requests of the operation `data`.
type request struct {
	Operation string   `json:"operation"`
	Path      string   `json:"path"`
	Expected  string   `json:"expected"`
	Version   string   `json:"version"`
	Target    string   `json:"target"`
	Data      []byte   `json:"data"`
	Watch     []string `json:"watch"`
	Ignore    []string `json:"ignore"`
}

// An answer is a `state` of a path, `data`, or the `done` that ends a request. `dirty` comes unasked, after a change.
type answer struct {
	Type    string `json:"type"`
	Path    string `json:"path,omitempty"`
	Version string `json:"version,omitempty"`
	Bytes   int64  `json:"bytes,omitempty"`
	Data    []byte `json:"data,omitempty"`
	// Stale means that the path was not as the client expected.
	Stale bool   `json:"stale,omitempty"`
	Error string `json:"error,omitempty"`
}

type answers struct {
	mutex  sync.Mutex
	writer *bufio.Writer
}

func (a *answers) send(message answer) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	_ = json.NewEncoder(a.writer).Encode(message)
	if message.Type == "done" || message.Type == "dirty" {
		_ = a.writer.Flush()
	}
}

// Serve answers requests from stdin until that ends.
func Serve(args []string) error {
	if len(args) != 1 {
		return errors.New("want one argument, the folder")
	}
	if err := os.MkdirAll(args[0], 0o777); err != nil {
		return err
	}
	if err := os.Chdir(args[0]); err != nil {
		return err
	}
	out := &answers{writer: bufio.NewWriterSize(os.Stdout, 32<<10)}
	known, err := newTree(out)
	if err != nil {
		return err
	}
	incoming := newUpload()
	defer incoming.discard()
	for decoder := json.NewDecoder(bufio.NewReaderSize(os.Stdin, 256<<10)); ; {
		var asked request
		if err := decoder.Decode(&asked); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		switch asked.Operation {
		case "data":
			incoming.add(asked.Data)
			continue
		case "changes":
			err = known.report(asked.Watch, asked.Ignore)
		case "get":
			err = sendContent(asked.Path, out)
		case "put":
			err = put(asked, incoming)
			incoming.discard()
		case "move":
			err = move(asked)
		default:
			return fmt.Errorf("unknown operation %q", asked.Operation)
		}
		done := answer{Type: "done", Stale: errors.Is(err, errStale)}
		if err != nil && !done.Stale {
			done.Error = err.Error()
		}
		if asked.Operation == "put" && err == nil {
			known.assume(asked.Path, asked.Version)
		}
		if err != nil && asked.Path != "" {
			known.markDirty(asked.Path)
		}
		out.send(done)
	}
}
