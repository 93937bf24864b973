package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"example.com/linkerd/internal/version"
	"example.com/linkerd/tools/ociimage"
)

func billOf(t *testing.T, archive []byte) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "archive")
	if err := errors.Join(os.WriteFile(path, archive, 0o600), write(path, "1.2.3")); err != nil {
		return "", err
	}
	bill, err := os.ReadFile(path + ".cdx.json")
	return string(bill), err
}

func TestBillListsWhatIsInsideNestedArchives(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	layer, err := ociimage.Tar(ociimage.File{Path: "program", Source: self},
		ociimage.File{Path: "chart/values.yaml", Source: "../../charts/control-plane/values.yaml"})
	if err != nil {
		t.Fatal(err)
	}
	var archive bytes.Buffer
	outer := zip.NewWriter(&archive)
	entry, err := outer.CreateHeader(&zip.FileHeader{Name: "layer"})
	if err == nil {
		_, err = entry.Write(layer)
	}
	if err := errors.Join(err, outer.Close()); err != nil {
		t.Fatal(err)
	}
	bill, err := billOf(t, archive.Bytes())
	for _, want := range []string{
		"pkg:golang/stdlib@" + strings.TrimPrefix(strings.Fields(runtime.Version())[0], "go"), "pkg:golang/sigs.k8s.io/yaml@v",
		"/proxy:" + version.Proxy, "/prometheus:v", "/controller:1.2.3",
	} {
		if !strings.Contains(bill, want) {
			t.Errorf("the bill lacks %s: %v\n%s", want, err, bill)
		}
	}
	if again, _ := billOf(t, archive.Bytes()); again != bill {
		t.Error("two bills of one file differ")
	}
}

func TestAnEmptyBillIsRefused(t *testing.T) {
	if _, err := billOf(t, []byte("text")); err == nil {
		t.Error("no error")
	}
}
