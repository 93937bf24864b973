// Package ociimage assembles container images without a container engine.
package ociimage

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// ControllerRepository is where an install looks for the controller image by default.
const ControllerRepository = "localhost/linkerd/controller"

// File is a regular file, a directory or a symbolic link in an image. Root owns it.
type File struct {
	// Path is relative to the image's root.
	Path string
	Mode fs.FileMode
	// Source is the local file to copy, or the target of a link.
	Source string
}

// Dir lists everything under a local directory.
func Dir(dir string) ([]File, error) {
	var files []File
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		file := File{Path: path, Mode: info.Mode(), Source: filepath.Join(dir, path)}
		if entry.Type() == fs.ModeSymlink {
			file.Source, err = os.Readlink(file.Source)
		}
		files = append(files, file)
		return err
	})
	return files, err
}

// Tar archives the files. It records no times, so the same files give the same bytes.
func Tar(files ...File) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, file := range files {
		header := &tar.Header{Name: file.Path, Mode: int64(file.Mode.Perm())}
		var content []byte
		switch {
		case file.Mode.IsDir():
			header.Typeflag = tar.TypeDir
		case file.Mode&fs.ModeSymlink != 0:
			header.Typeflag, header.Linkname = tar.TypeSymlink, file.Source
		default:
			var err error
			if content, err = os.ReadFile(file.Source); err != nil {
				return nil, err
			}
			header.Typeflag, header.Size = tar.TypeReg, int64(len(content))
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}

// New makes a Linux image of the layers.
func New(arch string, config v1.Config, layers ...v1.Layer) (v1.Image, error) {
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layers...)
}

// ControllerFile is the controller image's one program, copied from a static binary.
func ControllerFile(binary string) File {
	return File{Path: "linkerd-controller", Mode: 0o755, Source: binary}
}

// ControllerConfig says how the controller image runs.
func ControllerConfig(version string) v1.Config {
	return v1.Config{
		Entrypoint: []string{"/linkerd-controller"},
		// Numeric, so that the kubelet can verify runAsNonRoot.
		User: "65532:65532",
		Labels: map[string]string{
			"org.opencontainers.image.title":    "linkerd-controller",
			"org.opencontainers.image.version":  version,
			"org.opencontainers.image.licenses": "Apache-2.0",
		},
	}
}
