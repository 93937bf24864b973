package cmd

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/viz/metricsapi"
)

func newStat(e *env) *cobra.Command {
	var flags metricsFlags
	cmd := &cobra.Command{
		Use:   "stat [KIND [NAME...] | KIND/NAME...]",
		Short: "Show the success rate, request rate, latency and encryption of what workloads receive",
		Example: `  linkerd stat -A
  linkerd stat deploy/web -n shop --time-window 10m
  linkerd stat pods -n shop -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			view := metricsView[metricsapi.WorkloadStat]{metricsapi.Workloads, "no such pods that could join the mesh", viz.WorkloadTable}
			stats, err := view.show(cmd.Context(), e, &flags, args)
			if err != nil {
				return err
			}
			unscraped := 0
			for _, stat := range stats {
				unscraped += stat.MeshedPods - stat.ScrapedPods
			}
			if unscraped > 0 {
				e.notef("Prometheus has no metrics from %d of the meshed pods. If they are not new, see '%s'.", unscraped,
					stage.Command("check", e.namespace))
			}
			for _, name := range flags.query.Names {
				if !slices.ContainsFunc(stats, func(stat metricsapi.WorkloadStat) bool { return stat.Object.Name == name }) {
					return fmt.Errorf("%q has no pods in %s; check its kind, its name and -n", name, flags.place())
				}
			}
			return nil
		},
	}
	flags.register(cmd)
	return cmd
}
