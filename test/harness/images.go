package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"example.com/linkerd/internal/version"
	"example.com/linkerd/tools/ociimage"
)

const (
	// BusyboxImage has a shell and BusyBox's tools. With no command, it sleeps until it is stopped.
	BusyboxImage = "localhost/linkerd/busybox:test"
	// TestAppImage is BusyboxImage with test/testapp as its entrypoint, /testapp.
	TestAppImage = "localhost/linkerd/testapp:test"

	pauseImage = "localhost/linkerd/pause:test"
	imagePath  = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"
)

// ControllerImage is the image that an install uses by default.
func ControllerImage() string { return ociimage.ControllerRepository + ":" + version.String() }

// LoadRelease builds the CLI and the controller stamped with another version and loads the
// controller's image, for tests of upgrades. It returns the CLI's path, for [User.Run].
func (c *Cluster) LoadRelease(t testing.TB, stamp string) (cli string) {
	t.Helper()
	must(t, loadFiles(ociimage.ControllerRepository+":"+stamp, ociimage.ControllerConfig(stamp),
		ociimage.ControllerFile(Build(t, ControllerPackage, stamp))))
	return Build(t, CLIPackage, stamp)
}

// LoadArchive loads a docker-save or OCI archive into every node.
func (c *Cluster) LoadArchive(t testing.TB, path string) {
	t.Helper()
	must(t, ctr(nil, "images", "import", path))
}

// PackImage loads a directory into every node as an image. Root owns its files.
func (c *Cluster) PackImage(t testing.TB, image, dir string, entrypoint ...string) {
	t.Helper()
	files, err := ociimage.Dir(dir)
	must(t, err)
	must(t, loadFiles(image, v1.Config{Entrypoint: entrypoint, Env: []string{imagePath}}, files...))
}

func (c *Cluster) loadBaseImages() error {
	busybox, err := busyboxFiles()
	if err != nil {
		return err
	}
	controller, err := controllerBinary()
	if err != nil {
		return err
	}
	testApp, err := build(testAppPackage, "")
	if err != nil {
		return err
	}
	for _, n := range c.nodes {
		if err := n.containerd.awaitReady(func(context.Context) error { return n.ctr(nil, "version") }); err != nil {
			return err
		}
	}

	idle := []string{"/bin/sh", "-c", "trap 'exit 0' TERM INT; sleep 2147483647 & wait"}
	env := []string{imagePath}
	return errors.Join(
		loadFiles(pauseImage, v1.Config{Entrypoint: idle, Env: env}, busybox...),
		loadFiles(BusyboxImage, v1.Config{Cmd: idle, Env: env}, busybox...),
		loadFiles(TestAppImage, v1.Config{Entrypoint: []string{"/testapp"}, Env: env},
			append(busybox, ociimage.File{Path: "testapp", Mode: 0o755, Source: testApp})...),
		loadFiles(ControllerImage(), ociimage.ControllerConfig(version.String()), ociimage.ControllerFile(controller)),
	)
}

func busyboxFiles() ([]ociimage.File, error) {
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	applets, err := output(exec.Command(busybox, "--list"))
	if err != nil {
		return nil, err
	}
	files := []ociimage.File{
		{Path: "tmp", Mode: fs.ModeDir | 0o777},
		{Path: "bin", Mode: fs.ModeDir | 0o755},
		{Path: "bin/busybox", Mode: 0o755, Source: busybox},
	}
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			files = append(files, ociimage.File{Path: "bin/" + applet, Mode: fs.ModeSymlink | 0o777, Source: "busybox"})
		}
	}
	return files, nil
}

func loadFiles(image string, config v1.Config, files ...ociimage.File) error {
	tag, err := name.NewTag(image)
	if err != nil {
		return err
	}
	layer, err := ociimage.Tar(files...)
	if err != nil {
		return err
	}
	// Uncompressed, as it would be unpacked at once.
	built, err := ociimage.New(runtime.GOARCH, config, static.NewLayer(layer, types.DockerUncompressedLayer))
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := tarball.Write(tag, built, &archive); err != nil {
		return err
	}
	if err := ctr(archive.Bytes(), "images", "import", "-"); err != nil {
		return fmt.Errorf("loading %s: %w", image, err)
	}
	return nil
}

// ctr runs the same command against the containerd of every node, side by side.
func ctr(stdin []byte, args ...string) error {
	if !Sealed() {
		// Outside the node's namespaces, the default socket is the machine's own containerd.
		return errors.New("images need the node tier")
	}
	nodes := plannedNodes()
	errs := make([]error, len(nodes))
	var commands sync.WaitGroup
	for i, n := range nodes {
		commands.Go(func() { errs[i] = n.ctr(stdin, args...) })
	}
	commands.Wait()
	return errors.Join(errs...)
}

func (n *node) ctr(stdin []byte, args ...string) error {
	socket := filepath.Join(n.containerdDir(), "containerd.sock")
	cmd := exec.Command("ctr", append([]string{"--address", socket, "--namespace", "k8s.io"}, args...)...)
	cmd.Stdin = bytes.NewReader(stdin)
	_, err := output(cmd)
	return err
}
