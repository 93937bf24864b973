package cmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/viz/metricsapi"
)

// maxRefusalHints bounds the commands that stat suggests.
const maxRefusalHints = 5

func newStat(e *env) *cobra.Command {
	var flags metricsFlags
	cmd := &cobra.Command{
		Use:   "stat [KIND[,KIND...] [NAME...] | KIND/NAME...]",
		Short: "Show the success rate, request rate, latency, encryption and refusals of what workloads receive",
		Example: `  linkerd stat -A
  linkerd stat deploy/web -n shop --time-window 10m
  linkerd stat deploy,svc -n shop -o wide
  linkerd stat deploy -n shop --to deploy/web
  linkerd stat pods -n shop --from deploy/front -o json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			view := metricsView[metricsapi.WorkloadStat]{metricsapi.Workloads, "no matching pods", viz.WorkloadTable,
				func(stat metricsapi.WorkloadStat) string { return fmt.Sprint(stat.Object) },
				func(stat metricsapi.WorkloadStat) []metricsapi.Object { return []metricsapi.Object{stat.Object} }}
			if targets, err := viz.ParseTargets(args); err == nil && (flags.hasPeer() || targets[0].Kind == metricsapi.KindService) {
				view.nothing = "no matching calls from meshed pods within the time window"
			}
			stats, err := view.show(cmd.Context(), e, &flags, args)
			if err != nil {
				return err
			}
			noteUnscraped(e, stats)
			if flags.hasPeer() {
				return nil
			}
			noteRefusals(e, stats)
			return missingObject(flags.queries, stats)
		},
	}
	flags.register(cmd)
	flags.from.register(cmd, "from", "count only the calls that this KIND or KIND/NAME makes, as its own proxies see them")
	flags.to.register(cmd, "to", "show what the objects send to this KIND or KIND/NAME, in place of what they receive")
	return cmd
}

func (f *metricsFlags) hasPeer() bool {
	return f.from.object+f.from.namespace+f.to.object+f.to.namespace != ""
}

func noteUnscraped(e *env, stats []metricsapi.WorkloadStat) {
	unscraped := 0
	for _, stat := range stats {
		unscraped += stat.MeshedPods - stat.ScrapedPods
	}
	if unscraped > 0 {
		e.notef("Prometheus has no metrics from %d of the meshed pods. If they are not new, see '%s'.", unscraped, stage.Command("check", e.namespace))
	}
}

// noteRefusals names the objects that turned calls away. Those that refused the most come first, as a rate limit is more often meant.
func noteRefusals(e *env, stats []metricsapi.WorkloadStat) {
	refused := func(stat metricsapi.WorkloadStat) int { return stat.Refused + stat.TCP.Refused }
	stats = slices.DeleteFunc(slices.Clone(stats), func(stat metricsapi.WorkloadStat) bool {
		return refused(stat)+stat.RateLimited == 0 || stat.Object.Kind == metricsapi.KindNamespace
	})
	slices.SortStableFunc(stats, func(a, b metricsapi.WorkloadStat) int {
		return cmp.Or(cmp.Compare(refused(b), refused(a)), cmp.Compare(b.RateLimited, a.RateLimited))
	})
	var commands []string
	for _, stat := range stats[:min(len(stats), maxRefusalHints)] {
		commands = append(commands, stage.Command("viz authz -n "+stat.Object.Namespace+" "+viz.ShortName(stat.Object), e.namespace))
	}
	if more := len(stats) - len(commands); more > 0 {
		commands = append(commands, fmt.Sprintf("and the same for %d more", more))
	}
	const advice = "To see whose calls were turned away, and by which policy, run"
	if len(commands) == 1 {
		e.notef("%s '%s'.", advice, commands[0])
	} else if len(commands) > 1 {
		e.notef("%s:\n  %s", advice, strings.Join(commands, "\n  "))
	}
}

// missingObject reports a name that has no row. A Service is left out, as one that nobody calls has none.
func missingObject(queries []metricsapi.Query, stats []metricsapi.WorkloadStat) error {
	for _, q := range queries {
		for _, name := range q.Names {
			found := slices.ContainsFunc(stats, func(stat metricsapi.WorkloadStat) bool { return stat.Object.Name == name && q.Matches(stat.Object) })
			if !found && q.Kind != metricsapi.KindService {
				return fmt.Errorf("%q has no pods in %s; check its kind, its name and -n", name, placeOf(q))
			}
		}
	}
	return nil
}
