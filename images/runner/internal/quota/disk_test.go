package quota

import (
	"os"
	"testing"
	"time"
)

// Kata and runc have no overlay of gVisor's, so there the gauge walks.
func TestTheWalkCountsWhatWasWrittenOutsideTheMounts(t *testing.T) {
	root, mebibyte := t.TempDir(), make([]byte, 1<<20)
	_ = os.Mkdir(root+"/mount", 0o755)
	_ = os.WriteFile(root+"/of-the-image", mebibyte, 0o644)
	time.Sleep(50 * time.Millisecond)
	gauge := NewDiskGauge(root, func(path string) bool { return path == root+"/mount" })
	for _, name := range []string{"a", "b", "mount/c"} {
		_ = os.WriteFile(root+"/"+name, mebibyte, 0o644)
	}
	_ = os.Link(root+"/a", root+"/again")
	if used := gauge(); used < 2<<20 || used > 2<<20+64<<10 {
		t.Errorf("got %d", used)
	}
}
