package cmd

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/authzreport"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/viz/metricsapi"
)

// authzCalls reads the traffic that `viz authz` adds to the list of authorizations.
type authzCalls struct{ window time.Duration }

func newVizAuthz(e *env) *cobra.Command {
	calls := &authzCalls{}
	cmd := newAuthzList(e, calls)
	cmd.Short = "List the authorizations of a workload, and the calls that they allowed and refused"
	cmd.Long += "\n\nA second table counts the calls of the time window, by caller and by what the workload's proxies did with them. With -f there is none."
	cmd.Example = `  linkerd viz authz -n shop deploy/api
  linkerd viz authz -n shop deploy/api --time-window 1h -o json`
	registerWindow(cmd, &calls.window)
	return cmd
}

// read returns the calls to a workload, and sentences about them. The list is of use without metrics, so their absence is only a note.
func (c *authzCalls) read(ctx context.Context, e *env, client *cluster.Client, target inspect.Target, rows []authzreport.Row) (
	stats []metricsapi.AuthzStat, notes []string, err error,
) {
	q := metricsapi.Query{Namespace: target.Namespace, Kind: target.Kind, Names: []string{target.Name}, Window: c.window}
	if err := q.Validate(); err != nil {
		return nil, nil, err
	}
	// Metrics do not name a pod by its Service, nor by a ReplicaSet or Job that has an owner.
	byPod := slices.Contains([]string{inspect.KindService, "replicaset", "job"}, target.Kind)
	if byPod {
		q.Kind, q.Names = metricsapi.KindPod, nil
	}
	metrics, err := viz.NewClient(client, e.namespace)
	if err != nil {
		return nil, nil, err
	}
	stats, err = viz.List[metricsapi.AuthzStat](ctx, metrics, metricsapi.Authz, q)
	stats = slices.DeleteFunc(stats, func(stat metricsapi.AuthzStat) bool {
		return byPod && !slices.ContainsFunc(rows, func(row authzreport.Row) bool { return slices.Contains(row.Pods, stat.Object.Name) })
	})
	denied := slices.IndexFunc(stats, func(stat metricsapi.AuthzStat) bool { return stat.Caller != nil && stat.Outcome == metricsapi.Denied })
	switch {
	case err != nil:
		notes = append(notes, fmt.Sprintf("There are no figures of calls: %v", err))
	case len(stats) == 0:
		notes = append(notes, fmt.Sprintf("Prometheus has no calls to %s in the last %s.", target, c.window))
	case denied >= 0:
		advice := "To see why a caller is refused, and the policy that would allow it, run"
		if route := stats[denied].Route; route != nil && route.Kind != metricsapi.KindDefault {
			advice += " this with the --method and --path of a request on the route " + route.Name
		}
		notes = append(notes, advice+":\n  "+explainCommand(e, asCallTo(ctx, e, client, target, stats[denied])))
	}
	return stats, notes, nil
}

// asCallTo restates a pod's calls as calls to the object that the user named, which outlives the pod. A Service has its own number for the port.
// Calls to a port that the Service does not lead to were made some other way, and stay those of the pod.
func asCallTo(ctx context.Context, e *env, client *cluster.Client, target inspect.Target, stat metricsapi.AuthzStat) metricsapi.AuthzStat {
	named := metricsapi.Object{Namespace: target.Namespace, Kind: target.Kind, Name: target.Name}
	if target.Kind != inspect.KindService {
		stat.Object = named
		return stat
	}
	services := readServices(ctx, client, target.Namespace)
	for _, pod := range readMeshedPods(ctx, e, client, inspect.Target{Kind: inspect.KindPod, Namespace: target.Namespace, Name: stat.Object.Name}) {
		for _, m := range policies.Mappings(pod, services) {
			if m.Service.Name == target.Name && int(m.Target) == stat.Port {
				stat.Object, stat.Port = named, int(m.Port.Port)
				return stat
			}
		}
	}
	return stat
}

func explainCommand(e *env, stat metricsapi.AuthzStat) string {
	words := fmt.Sprintf("authz explain -n %s --from serviceaccount/%s --to %s --port %d",
		stat.Object.Namespace, stat.Caller.Name, viz.ShortName(stat.Object), stat.Port)
	if stat.Caller.Namespace != stat.Object.Namespace {
		words += " --from-namespace " + stat.Caller.Namespace
	}
	if stat.Opaque {
		words += " --protocol tcp"
	}
	return stage.Command(words, e.namespace)
}
