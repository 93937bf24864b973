// Command image builds the controller image without a container engine. Run it through bin/image.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/spf13/cobra"

	"example.com/linkerd/internal/version"
	"example.com/linkerd/tools/internal/notices"
	"example.com/linkerd/tools/ociimage"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := newCommand(compileController).ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

// A compiler writes the controller for Linux on arch.
type compiler func(ctx context.Context, arch, version string, to program) error

// A program is the paths of a binary, and of the licences of all that is in it.
type program struct{ binary, notices string }

type options struct {
	output, repository, version string
	arches                      []string
}

func newCommand(compile compiler) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "bin/image",
		Short: "Build the controller image, and print its name",
		Example: `  bin/image --output controller.tar && kind load image-archive controller.tar
  bin/image --push registry.example.com/linkerd/controller`,
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.run(cmd.Context(), compile, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.output, "output", "", "write an archive, holding the image under the name that an install uses by default")
	flags.StringVar(&o.repository, "push", "", "push to this repository, with Docker's stored credentials")
	flags.StringVar(&o.version, "version", version.String(), "the image's tag, and the version stamped into its program")
	flags.StringSliceVar(&o.arches, "arch", nil, "amd64, arm64 or both (default both with --push, else this machine's)")
	cmd.MarkFlagsOneRequired("output", "push")
	return cmd
}

func (o options) run(ctx context.Context, compile compiler, stdout io.Writer) error {
	// Every argument is checked before the slow part.
	arches, err := o.architectures()
	if err != nil {
		return err
	}
	local, err := name.NewTag(ociimage.ControllerRepository+":"+o.version, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("--version: %w", err)
	}
	var repository name.Repository
	if o.repository != "" {
		if repository, err = name.NewRepository(o.repository, name.StrictValidation); err != nil {
			return fmt.Errorf("--push wants REGISTRY/PATH with no tag, as the tag is --version: %w", err)
		}
	}

	work, err := os.MkdirTemp("", "linkerd-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	var images []platformImage
	for _, arch := range arches {
		built := program{binary: filepath.Join(work, arch), notices: filepath.Join(work, arch+".txt")}
		if err := compile(ctx, arch, o.version, built); err != nil {
			return fmt.Errorf("building the controller for %s: %w", arch, err)
		}
		image, err := controllerImage(arch, o.version, built)
		if err != nil {
			return err
		}
		images = append(images, image)
	}

	if o.output != "" {
		if err := writeArchive(o.output, filepath.Join(work, "layout"), local, images); err != nil {
			return fmt.Errorf("writing %s: %w", o.output, err)
		}
		fmt.Fprintln(stdout, local)
	}
	if o.repository != "" {
		tag := repository.Tag(o.version)
		if err := remote.WriteIndex(tag, index(images), remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("pushing %s: %w", tag, err)
		}
		fmt.Fprintln(stdout, tag)
	}
	return nil
}

func (o options) architectures() ([]string, error) {
	supported := []string{"amd64", "arm64"}
	arches := o.arches
	switch {
	case len(arches) > 0:
	case o.repository != "":
		arches = supported
	default:
		arches = []string{runtime.GOARCH}
	}
	for _, arch := range arches {
		if !slices.Contains(supported, arch) {
			return nil, fmt.Errorf("--arch: %q is not amd64 or arm64", arch)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(arches))), nil
}

func compileController(ctx context.Context, arch, version string, to program) error {
	const controller = "./controller/linkerd-controller"
	root, settings := os.Getenv("LINKERD_ROOT"), []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + arch}
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-o", to.binary,
		// gRPC's debug pages use templates, for which the linker must keep every exported method: a fifth of the program.
		"-tags", "grpcnotrace",
		"-ldflags", "-s -w -X example.com/linkerd/internal/version.stamp="+version, controller)
	cmd.Dir, cmd.Env = root, append(os.Environ(), settings...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return errors.Join(err, errors.New(string(output)))
	}
	text, err := notices.For(ctx, root, controller, settings...)
	if err != nil {
		return err
	}
	return os.WriteFile(to.notices, text, 0o600)
}
