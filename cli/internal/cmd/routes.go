package cmd

import (
	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/viz/metricsapi"
)

func newRoutes(e *env) *cobra.Command {
	var flags metricsFlags
	cmd := &cobra.Command{
		Use:   "routes [KIND [NAME...] | KIND/NAME...]",
		Short: "Show the traffic of each route of a ServiceProfile",
		Long: `Show the traffic of each route of a ServiceProfile.
A Service's routes, the default, are as its meshed clients see them, after retries. A workload's are as it serves them.`,
		Example: `  linkerd routes svc/web -n shop
  linkerd routes deploy/web -n shop
  linkerd routes deploy/front -n shop --outbound`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && !flags.query.Outbound {
				args = []string{metricsapi.KindService}
			}
			_, err := metricsView[metricsapi.RouteStat]{metricsapi.Routes, "no such HTTP requests to a Service",
				viz.RouteTable}.show(cmd.Context(), e, &flags, args)
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&flags.query.Outbound, "outbound", false, "show the routes that a workload calls, in place of those that it serves")
	return cmd
}
