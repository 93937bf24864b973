package cmd

import (
	"context"
	"fmt"
	"slices"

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
			view := metricsView[metricsapi.RouteStat]{metricsapi.Routes, "no matching HTTP requests within the time window", viz.RouteTable, key,
				func(s metricsapi.RouteStat) []metricsapi.Object { return []metricsapi.Object{s.Object} }}
			stats, err := view.show(cmd.Context(), e, &flags, args)
			if err == nil && !flags.query.Outbound && !flags.hasPeer() {
				noteClients(cmd.Context(), e, &flags, view.objectsOf(stats))
			}
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&flags.query.Outbound, "outbound", false, "show the routes that a workload calls, in place of those that it serves")
	flags.to.register(cmd, "to", "as --outbound, but only the routes that lead to this KIND or KIND/NAME")
	return cmd
}

// noteClients suggests --outbound if a workload that was asked about has no row, and would have one with that flag.
func noteClients(ctx context.Context, e *env, f *metricsFlags, served []metricsapi.Object) {
	for _, q := range f.queries {
		q.Names = namesWithoutRows(q, served)
		if q.Kind == metricsapi.KindService || len(q.Names) == 0 && len(served) > 0 {
			continue
		}
		q.Outbound = true
		// The command has its answer already, so a failure costs only the hint.
		called, _ := viz.List[metricsapi.RouteStat](ctx, f.client, metricsapi.Routes, q)
		if i := slices.IndexFunc(called, func(s metricsapi.RouteStat) bool { return q.Matches(s.Object) }); i >= 0 {
			e.notef("%s served no HTTP requests, but sent some; add --outbound to see the routes that it calls.", viz.ShortName(called[i].Object))
			return
		}
	}
}
