package cmd

import (
	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/injectfile"
	"example.com/linkerd/cli/internal/input"
)

func newUninject(e *env) *cobra.Command {
	var format injectfile.Format
	cmd := &cobra.Command{
		Use:   "uninject INPUT...",
		Short: "Take the workloads of a manifest out of the mesh",
		Long: `Remove what inject or the webhook added, and keep all that you wrote. No cluster is needed.

INPUT is a YAML or JSON file, a folder, a URL, or - for standard input.`,
		Example: `  kubectl get deployments -o yaml | linkerd uninject - | kubectl apply -f -`,
		Args:    needsInput,
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := input.Manifests(cmd.Context(), args, e.In)
			if err != nil {
				return err
			}
			return e.printEdited(injectfile.Uninject(cmd.Context(), files, format))
		},
	}
	cmd.Flags().VarP((*manifestFormat)(&format), "output", "o", manifestFormatUsage)
	return cmd
}
