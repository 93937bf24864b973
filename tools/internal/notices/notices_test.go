package notices_test

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"example.com/linkerd/tools/internal/notices"
)

func TestOnlyWhatIsLinkedIsListed(t *testing.T) {
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"go.mod":               "module app.test\nrequire (\nlib.test v1.0.0\nbare.test v1.0.0\n)\nreplace lib.test => ./lib\nreplace bare.test => ./bare\n",
		"LICENSE":              "our licence",
		"main.go":              `package main; import _ "lib.test/fork/deep"`,
		"main_windows.go":      `package main; import _ "bare.test"`,
		"bare/go.mod":          "module bare.test",
		"bare/bare.go":         "package bare",
		"lib/go.mod":           "module lib.test",
		"lib/NOTICE.md":        "their notice",
		"lib/license.go":       "package lib // not a licence",
		"lib/fork/LICENSE-MIT": "the fork's licence",
		"lib/fork/deep/a.go":   "package deep",
		"lib/unused/LICENSE":   "not linked",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}

	text, err := notices.For(t.Context(), dir, ".", "GOOS=linux")
	if err != nil {
		t.Fatal(err)
	}
	for part, want := range map[string]bool{
		"app.test/LICENSE ====\n\nour licence": true, "lib.test@v1.0.0/NOTICE.md ====\n\ntheir notice": true,
		"lib.test@v1.0.0/fork/LICENSE-MIT ====\n\nthe fork's licence": true, "not a licence": false, "not linked": false, dir: false,
	} {
		if strings.Contains(string(text), part) != want {
			t.Errorf("%q is there: want %t, in:\n%s", part, want, text)
		}
	}
	if _, err := notices.For(t.Context(), dir, ".", "GOOS=windows"); err == nil || !strings.Contains(err.Error(), "bare.test@v1.0.0 has no licence") {
		t.Errorf("a module with no licence gave %v", err)
	}
}
