package snapshot

import (
	"io"
	"os"
	"path"
	"strings"
)

// HasSeeds tells whether the image is a template.
func HasSeeds(root string) bool {
	_, err := os.Stat(path.Join(root, SeedFolder))
	return err == nil
}

// CopySeeds fills one of the scope's folders from the template. It leaves out the files that this user may not read.
func CopySeeds(scope Scope, folder string, admit func(io.Reader) io.Reader) error {
	from := Scope{Root: scope.path(seedOf(folder)), Image: &Index{}}
	to := Scope{Root: scope.path(folder), Image: &Index{}, Omitted: map[string]bool{}}
	for name := range scope.Omitted {
		if below, found := strings.CutPrefix(name, folder+"/"); found {
			to.Omitted[below] = true
		}
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(Save(writer, from, Options{SkipsUnreadable: true})) }()
	return Restore(admit(reader), to)
}
