// Package promimage packs the Prometheus that bin/test installs as an image, for the suites that run --viz on a node.
package promimage

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"example.com/linkerd/test/harness"
)

// Name is the value for prometheus.image.
const Name = "localhost/linkerd/prometheus:test"

// Program prefers the build that bin/test installs, as Debian's cannot discover pods.
func Program(t testing.TB) string {
	t.Helper()
	cache, _ := os.UserCacheDir()
	if installed, _ := filepath.Glob(filepath.Join(cache, "linkerd-test", "prometheus-*", "bin", "prometheus")); len(installed) > 0 {
		return installed[0]
	}
	path, err := exec.LookPath("prometheus")
	if err != nil {
		t.Fatal("prometheus is not installed; bin/test installs it")
	}
	return path
}

// Load gives the cluster the image.
func Load(t testing.TB, c *harness.Cluster) {
	t.Helper()
	dir := t.TempDir()
	c.Admin.WithEnv("FROM="+Program(t), "TO="+dir).Shell(t, `
		cp -L "$FROM" "$TO/prometheus"
		for library in $(ldd "$FROM" | grep -o '/[^ ]*'); do cp -L --parents "$library" "$TO"; done
		chmod -R a+rX "$TO"`).OK()
	c.PackImage(t, Name, dir, "/prometheus")
}
