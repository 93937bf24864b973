package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// run replaces the compiler with one whose "binary" says what was asked for.
// The release suite runs a real image on a node.
func run(args ...string) (string, error) {
	cmd := newCommand(func(_ context.Context, arch, version string, to program) error {
		return errors.Join(os.WriteFile(to.binary, []byte(arch+" "+version), 0o600), os.WriteFile(to.notices, nil, 0o600))
	})
	var stdout strings.Builder
	cmd.SetOut(&stdout)
	cmd.SetErr(io.Discard)
	cmd.SetArgs(args)
	err := cmd.Execute()
	return strings.TrimSpace(stdout.String()), err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func checkImage(t *testing.T, image v1.Image, arch string) {
	t.Helper()
	must(t, validate.Image(image))
	config, err := image.ConfigFile()
	must(t, err)
	if config.Architecture != arch || config.Config.User != "65532:65532" {
		t.Errorf("the %s image is for %s, as user %q", arch, config.Architecture, config.Config.User)
	}
	files := tar.NewReader(mutate.Extract(image))
	header, err := files.Next()
	must(t, err)
	content, err := io.ReadAll(files)
	must(t, err)
	if "/"+header.Name != config.Config.Entrypoint[0] || header.Mode != 0o755 || string(content) != arch+" 1.2.3" {
		t.Errorf("the %s image runs %v, but holds %s (mode %o): %q", arch, config.Config.Entrypoint, header.Name, header.Mode, content)
	}
	if header, err = files.Next(); err != nil || header.Name != "NOTICES.txt" {
		t.Errorf("the %s image has no notices: %v, %v", arch, header, err)
	}
}

func TestPushHasBothArchitectures(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	repository := server.Listener.Addr().String() + "/mesh/controller"

	pushed, err := run("--push", repository, "--version", "1.2.3")
	must(t, err)
	if pushed != repository+":1.2.3" {
		t.Fatalf("printed %q", pushed)
	}
	tag, err := name.NewTag(pushed)
	must(t, err)
	for _, arch := range []string{"amd64", "arm64"} {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		must(t, err)
		checkImage(t, image, arch)
	}
}

func TestArchiveIsReproducibleAndInDockersFormat(t *testing.T) {
	var archives [2][]byte
	path := filepath.Join(t.TempDir(), "image.tar")
	for i := range archives {
		_, err := run("--output", path, "--version", "1.2.3", "--arch", "arm64")
		must(t, err)
		archives[i], err = os.ReadFile(path)
		must(t, err)
	}
	if !bytes.Equal(archives[0], archives[1]) {
		t.Error("two builds differ")
	}
	tag, err := name.NewTag("localhost/linkerd/controller:1.2.3")
	must(t, err)
	image, err := tarball.ImageFromPath(path, &tag)
	must(t, err)
	checkImage(t, image, "arm64")
}

func TestBadArguments(t *testing.T) {
	output := "--output=" + filepath.Join(t.TempDir(), "image.tar")
	for want, args := range map[string][]string{
		"[output push]": {"--arch=amd64"},
		`"mips"`:        {output, "--arch=mips"},
		"--version":     {output, "--version=1.0+build"},
		"with no tag":   {"--push=127.0.0.1:1/controller:latest"},
	} {
		if _, err := run(args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got error %v, want one with %s", args, err, want)
		}
	}
}
