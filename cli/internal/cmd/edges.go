package cmd

import (
	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/viz/metricsapi"
)

func newEdges(e *env) *cobra.Command {
	var flags metricsFlags
	cmd := &cobra.Command{
		Use:   "edges [KIND [NAME...] | KIND/NAME...]",
		Short: "Show who calls whom, and whether under mutual TLS",
		Example: `  linkerd edges -A
  linkerd edges deploy/web -n shop`,
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := metricsView[metricsapi.EdgeStat]{metricsapi.Edges, "no such traffic within the time window",
				viz.EdgeTable}.show(cmd.Context(), e, &flags, args)
			return err
		},
	}
	flags.register(cmd)
	return cmd
}
