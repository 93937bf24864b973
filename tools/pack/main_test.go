package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// packed archives the same two files, as they would be under a umask and at a time.
func packed(t *testing.T, extension string, umask fs.FileMode, modified time.Time) []byte {
	t.Helper()
	dir, output := filepath.Join(t.TempDir(), "release"), filepath.Join(t.TempDir(), "archive"+extension)
	err := os.Mkdir(dir, 0o777&^umask)
	for name, mode := range map[string]fs.FileMode{"program": 0o777, "README": 0o666} {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.WriteFile(path, []byte(name), mode&^umask), os.Chtimes(path, modified, modified))
	}
	if err := errors.Join(err, pack(dir, output)); err != nil {
		t.Fatal(err)
	}
	archive, err := os.ReadFile(output)
	if err != nil {
		t.Fatal(err)
	}
	return archive
}

func TestArchivesAreReproducible(t *testing.T) {
	for _, extension := range []string{".tar.gz", ".zip"} {
		if !bytes.Equal(packed(t, extension, 0o022, time.Now()), packed(t, extension, 0o077, time.Now().Add(-time.Hour))) {
			t.Errorf("two %s archives differ", extension)
		}
	}
}

func TestAProgramStaysExecutable(t *testing.T) {
	archive := packed(t, ".zip", 0o077, time.Now())
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]fs.FileMode{"release/program": 0o755, "release/README": 0o644} {
		if info, err := fs.Stat(files, name); err != nil || info.Mode() != want {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}
