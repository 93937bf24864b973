package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path"
	"runtime"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"example.com/linkerd/tools/internal/notices"
	"example.com/linkerd/tools/ociimage"
)

type platformImage struct {
	arch  string
	image v1.Image
}

func controllerImage(arch, version string, built program) (platformImage, error) {
	files, err := ociimage.Tar(ociimage.ControllerFile(built.binary), ociimage.File{Path: notices.FileName, Mode: 0o644, Source: built.notices})
	if err != nil {
		return platformImage{}, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files)), nil
	}, tarball.WithCompressedCaching, tarball.WithCompressionLevel(gzip.DefaultCompression))
	if err != nil {
		return platformImage{}, err
	}
	image, err := ociimage.New(arch, ociimage.ControllerConfig(version), layer)
	return platformImage{arch: arch, image: image}, err
}

func index(images []platformImage) v1.ImageIndex {
	all := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, each := range images {
		all = mutate.AppendManifests(all, mutate.IndexAddendum{
			Add: each.image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: each.arch}},
		})
	}
	return all
}

// writeArchive writes an OCI layout, which holds every architecture, together with the
// manifest.json that Docker's classic image store reads, which can name only one.
func writeArchive(output, work string, tag name.Tag, images []platformImage) error {
	dir, err := layout.Write(work, empty.Index)
	if err != nil {
		return err
	}
	if err := dir.AppendIndex(index(images), layout.WithAnnotations(map[string]string{
		"io.containerd.image.name":          tag.String(),
		"org.opencontainers.image.ref.name": tag.TagStr(),
	})); err != nil {
		return err
	}
	native := max(0, slices.IndexFunc(images, func(each platformImage) bool { return each.arch == runtime.GOARCH }))
	manifest, err := dockerManifest(tag, images[native].image)
	if err != nil {
		return err
	}
	if err := dir.WriteFile("manifest.json", manifest, 0o644); err != nil {
		return err
	}

	files, err := ociimage.Dir(work)
	if err != nil {
		return err
	}
	// The umask must not reach the archive, or two builds would differ.
	for i := range files {
		files[i].Mode = files[i].Mode.Type() | 0o755
	}
	archive, err := ociimage.Tar(files...)
	if err != nil {
		return err
	}
	return os.WriteFile(output, archive, 0o644)
}

func dockerManifest(tag name.Tag, image v1.Image) ([]byte, error) {
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	entry := tarball.Descriptor{Config: blob(manifest.Config), RepoTags: []string{tag.String()}}
	for _, layer := range manifest.Layers {
		entry.Layers = append(entry.Layers, blob(layer))
	}
	return json.Marshal(tarball.Manifest{entry})
}
