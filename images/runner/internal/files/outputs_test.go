package files

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sandboxrun.dev/runner/internal/protocol"
)

func TestGlobs(t *testing.T) {
	root := t.TempDir()
	var inputs []protocol.InputFile
	for _, name := range []string{"a.png", "b.txt", "out/c.png", "out/deep/d.png", "x[1].csv"} {
		inputs = append(inputs, protocol.InputFile{Path: filepath.Join(root, name), Content: []byte("12")})
	}
	if err := WriteInputs(root, inputs); err != nil {
		t.Fatal(err)
	}
	for patterns, want := range map[string]string{
		"*.png":          "a.png",
		"./*.png a.*":    "a.png",
		"**/*.png":       "a.png out/c.png out/deep/d.png",
		"out/**/d.png":   "out/deep/d.png",
		"out/":           "out/c.png out/deep/d.png",
		"*/*.png":        "out/c.png",
		"[!a].*":         "b.txt",
		"x[1].csv":       "x[1].csv",
		"**/**/**/c.png": "out/c.png",
		"nothing [":      "",
	} {
		found, truncated := CollectOutputs(root, strings.Fields(patterns), 100, nil)
		var paths []string
		for _, file := range found {
			paths = append(paths, file.Path)
		}
		if truncated || !slices.Equal(paths, strings.Fields(want)) {
			t.Errorf("%s: got %v, truncated %v", patterns, paths, truncated)
		}
	}
	found, _ := CollectOutputs(root, []string{"a.png", "b.txt"}, 3, nil)
	if found[0].Omitted || !found[1].Omitted || found[1].Bytes != 2 {
		t.Errorf("with room for one: %+v", found)
	}
	before := TakeSnapshot(root, []string{"**"})
	_ = WriteInputs(root, []protocol.InputFile{{Path: filepath.Join(root, "b.txt"), Content: []byte("34")}})
	if found, _ = CollectOutputs(root, []string{"**"}, 100, before); len(found) != 1 || string(found[0].Content) != "34" {
		t.Errorf("after one change: %+v", found)
	}
}
