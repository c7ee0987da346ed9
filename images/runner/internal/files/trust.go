package files

import (
	"fmt"
	"os"
	"slices"

	"sandboxrun.dev/runner/internal/protocol"
)

// TrustFile is where the operator has the trusted certificates written. It exists in network mode Proxy.
const TrustFile = "/tmp/.sandboxrun-ca.pem"

// systemBundles are the paths at which Linux distributions keep their root certificates.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// InstallTrust writes the file of trusted certificates. It does nothing for nil.
func InstallTrust(t *protocol.Trust) error { return installTrustFrom(t, systemBundles) }

// installTrustFrom writes the proxy's authorities together with the image's roots, or with the public roots if the
// image has none. The file replaces a program's default roots, and most hosts are tunnelled with their own
// certificates.
func installTrustFrom(t *protocol.Trust, bundles []string) error {
	if t == nil {
		return nil
	}
	roots := []byte(t.PublicRoots)
	for _, path := range slices.Concat([]string{os.Getenv("SSL_CERT_FILE")}, bundles) {
		if own, err := os.ReadFile(path); err == nil && len(own) > 0 {
			roots = own
			break
		}
	}
	if err := os.WriteFile(t.Path, slices.Concat([]byte(t.Authorities+"\n"), roots), 0o644); err != nil {
		return fmt.Errorf("writing the trusted certificates: %w", err)
	}
	return nil
}
