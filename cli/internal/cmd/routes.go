package cmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/viz/metricsapi"
)

func newRoutes(e *env) *cobra.Command {
	var flags metricsFlags
	cmd := &cobra.Command{
		Use:   "routes [KIND[,KIND...] [NAME...] | KIND/NAME...]",
		Short: "Show the traffic of each HTTPRoute, GRPCRoute and route of a ServiceProfile",
		Long: `Show the traffic of each HTTPRoute, GRPCRoute and route of a ServiceProfile.
A Service's routes, the default, are as its meshed clients see them, after retries. A workload's are as it serves them:
those of ServiceProfiles, and those attached to its Servers.`,
		Example: `  linkerd routes svc/web -n shop
  linkerd routes deploy/web -n shop
  linkerd routes deploy/front -n shop --outbound
  linkerd routes deploy/front -n shop --to svc/web`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && !flags.query.Outbound && !flags.hasPeer() {
				args = []string{metricsapi.KindService}
			}
			key := func(s metricsapi.RouteStat) string {
				return fmt.Sprintf("%v %q", s.Object, []string{s.Authority, s.EgressNetwork, fmt.Sprint(s.Port), s.Kind, s.RouteNamespace, s.Route})
			}
			view := metricsView[metricsapi.RouteStat]{metricsapi.Routes, "no such HTTP requests", viz.RouteTable, key,
				func(s metricsapi.RouteStat) []metricsapi.Object { return []metricsapi.Object{s.Object} }}
			_, err := view.show(cmd.Context(), e, &flags, args)
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&flags.query.Outbound, "outbound", false, "show the routes that a workload calls, in place of those that it serves")
	flags.to.register(cmd, "to", "as --outbound, but only the routes that lead to this KIND or KIND/NAME")
	return cmd
}
