package harness

import (
	"os"
	"testing"
)

// FlaggerCheckout returns the directory that LINKERD_TEST_FLAGGER names: a checkout of Flagger, with the static program "flagger"
// built at its root. Without it the test is skipped, even under CI.
func FlaggerCheckout(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("LINKERD_TEST_FLAGGER")
	if dir == "" {
		skip(t, "no Flagger; set LINKERD_TEST_FLAGGER to a checkout in which it is built")
	}
	return dir
}
