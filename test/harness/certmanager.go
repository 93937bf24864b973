package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// CertManagerFile returns the path of a file in the folder that LINKERD_TEST_CERT_MANAGER names, or skips the test, even under CI.
func CertManagerFile(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("LINKERD_TEST_CERT_MANAGER")
	if dir == "" {
		skip(t, "no cert-manager; set LINKERD_TEST_CERT_MANAGER to a folder with its manifest and images")
	}
	_, err := os.Stat(dir)
	must(t, err)
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		skip(t, "LINKERD_TEST_CERT_MANAGER has no "+name)
	}
	return path
}

// InstallCertManager runs the real cert-manager on the node, and waits until its webhook admits objects.
func (c *Cluster) InstallCertManager(t testing.TB) {
	t.Helper()
	manifest := CertManagerFile(t, "cert-manager.yaml")
	archives, err := filepath.Glob(filepath.Join(filepath.Dir(manifest), "*.tar"))
	must(t, err)
	for _, archive := range archives {
		c.LoadArchive(t, archive)
	}
	c.own.Kubectl(t, "apply", "--server-side", "-f", manifest).OK()
	c.own.Kubectl(t, "-n", "cert-manager", "rollout", "status", "deployment", "--timeout", "4m").OK()
	const issuer = `{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: trial, namespace: default}, spec: {selfSigned: {}}}`
	Eventually(t, "cert-manager's webhook", func() error {
		return c.own.WithStdin(issuer).Kubectl(t, "create", "--dry-run=server", "-f", "-").Err()
	})
}
