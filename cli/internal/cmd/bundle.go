package cmd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/cli/internal/bundle"
	"example.com/linkerd/cli/internal/check"
)

func newBundle(e *env) *cobra.Command {
	var namespace, output string
	cmd := &cobra.Command{
		Use:   "bundle",
		Short: "Save check results, objects, events and logs for a bug report",
		Long: `Save check results, objects, events and logs in one archive, with keys and tokens removed.
What you may not read is listed, and does not fail the command. Nor does a failed check.`,
		Example: "  linkerd diagnostics bundle -n shop -o report.tar.gz",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
				return fmt.Errorf("--namespace %q is not a namespace: use at most 63 lower-case letters, digits and hyphens", namespace)
			}
			made, err := bundle.Collect(cmd.Context(), e.cluster, check.Options{
				Namespace: e.namespace, CNINamespace: e.cniNamespace, DataPlaneNamespace: namespace, Clock: e.clock,
			})
			if err != nil {
				return err
			}
			for _, gap := range made.Gaps {
				e.notef("Not read: %s", gap)
			}
			if output == "-" {
				_, err := e.Out.Write(made.Archive)
				return err
			}
			if output == "" {
				output = "linkerd-bundle-" + e.clock.Now().UTC().Format("20060102-150405") + ".tar.gz"
			}
			if err := writeNewFile(output, made.Archive); err != nil {
				return err
			}
			e.notef("Wrote %s. Keys and tokens are removed, names and addresses are not: look through it before you share it.", output)
			return nil
		},
	}
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "also include this namespace's workloads and the logs of their proxies")
	cmd.Flags().StringVarP(&output, "output", "o", "", "the file to create, or - for stdout (default linkerd-bundle-TIME.tar.gz)")
	return cmd
}

// writeNewFile replaces nothing, and leaves no part of a file behind.
func writeNewFile(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; remove it, or name another file with --output", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
