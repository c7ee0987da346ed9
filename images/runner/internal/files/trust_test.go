package files

import (
	"os"
	"path/filepath"
	"testing"

	"sandboxrun.dev/runner/internal/protocol"
)

func TestAnImagesOwnRootsOutrankThePublicOnes(t *testing.T) {
	t.Setenv("SSL_CERT_FILE", "")
	folder := t.TempDir()
	own := filepath.Join(folder, "own")
	given := &protocol.Trust{Path: filepath.Join(folder, "all"), Authorities: "ours", PublicRoots: "public"}
	for _, want := range []string{"ours\npublic", "ours\nimage"} {
		if err := installTrustFrom(given, []string{own}); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(given.Path); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if err := os.WriteFile(own, []byte("image"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
