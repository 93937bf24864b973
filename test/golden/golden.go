// Package golden keeps generated files current, from tests.
package golden

import (
	"os"
	"testing"

	"github.com/aymanbagabas/go-udiff"
)

// Equal fails the test unless the file holds want. With UPDATE_DOCS=1 it writes the file instead.
func Equal(t testing.TB, path, want string) {
	t.Helper()
	if os.Getenv("UPDATE_DOCS") == "1" {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil { //nolint:gosec // a tracked, public file
			t.Fatal(err)
		}
		return
	}
	have, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if string(have) != want {
		t.Errorf("%s is out of date; run this test with UPDATE_DOCS=1\n%s", path, udiff.Unified("committed", "generated", string(have), want))
	}
}
