package harness

import (
	"os"
	"testing"
)

// UpstreamFolder returns the directory that LINKERD_TEST_UPSTREAM names, which holds a build of upstream Linkerd.
// Without it the test is skipped, even under CI.
func UpstreamFolder(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("LINKERD_TEST_UPSTREAM")
	if dir == "" {
		skip(t, "no upstream Linkerd; set LINKERD_TEST_UPSTREAM to a folder with its CLI, images and charts")
	}
	return dir
}
