package cmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/viz/metricsapi"
)

func newEdges(e *env) *cobra.Command {
	var flags metricsFlags
	cmd := &cobra.Command{
		Use:   "edges [KIND[,KIND...] [NAME...] | KIND/NAME...]",
		Short: "Show who calls whom, and whether under mutual TLS",
		Example: `  linkerd edges -A
  linkerd edges deploy/web -n shop`,
		RunE: func(cmd *cobra.Command, args []string) error {
			view := metricsView[metricsapi.EdgeStat]{metricsapi.Edges, "no matching traffic within the time window", viz.EdgeTable,
				func(stat metricsapi.EdgeStat) string { return fmt.Sprint(stat.From, stat.To, stat.Host) }, endsOf}
			if _, err := view.show(cmd.Context(), e, &flags, args); err != nil {
				return err
			}
			return noteUnobserved(cmd.Context(), e, &flags)
		},
	}
	flags.register(cmd)
	return cmd
}

func endsOf(edge metricsapi.EdgeStat) (ends []metricsapi.Object) {
	for _, end := range []*metricsapi.Object{edge.From, edge.To} {
		if end != nil {
			ends = append(ends, *end)
		}
	}
	return ends
}

// noteUnobserved says which pods the edges cannot vouch for, so that a list without plaintext is not taken for more than it is.
func noteUnobserved(ctx context.Context, e *env, f *metricsFlags) error {
	var all []metricsapi.WorkloadStat
	for _, q := range f.queries {
		// Only the pods are wanted, which cost the same in any window.
		q.Window = min(q.Window, metricsapi.DefaultWindow)
		stats, err := viz.List[metricsapi.WorkloadStat](ctx, f.client, metricsapi.Workloads, q)
		if err != nil {
			return fmt.Errorf("finding the pods that these edges leave out: %w", err)
		}
		all = append(all, stats...)
	}
	noteUnscraped(e, all)
	unmeshed := 0
	for _, stat := range all {
		unmeshed += stat.Pods - stat.MeshedPods
	}
	if unmeshed > 0 {
		e.notef("%d of the pods have no proxy, so their calls show only where the other end has one.", unmeshed)
	}
	return nil
}
