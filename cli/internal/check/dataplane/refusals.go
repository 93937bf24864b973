package dataplane

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

// refusalWindow is the time between two readings of a proxy that has refused a call at some point.
const refusalWindow = 2 * time.Second

// A reading is what a proxy had refused at one moment.
type reading struct {
	pod     *corev1.Pod
	refused map[inspect.Series]float64
	limited map[string]float64
}

// noneRefused watches the counters of sampled proxies. Those only rise, so a proxy that has never refused a call is read once.
func noneRefused(ctx context.Context, s *snapshot.Snapshot) error {
	plane, err := meshedOrSkip(s)
	if err != nil {
		return err
	}
	examined := likelyToRefuse(s.Policy(), plane.Meshed)
	first := make([]reading, len(examined))
	unread := finding.Each(examined, func(meta *metav1.ObjectMeta) error {
		return examine(ctx, s, meta, func(pod *corev1.Pod) (err error) {
			first[slices.Index(examined, meta)], err = readRefusals(ctx, s, pod)
			return err
		})
	})
	first = slices.DeleteFunc(first, func(r reading) bool { return len(r.refused)+len(r.limited) == 0 })
	if len(first) > 0 {
		select {
		case <-s.Clock.After(refusalWindow):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return finding.All(plane.Unread, unread, sampled(len(examined), len(plane.Meshed), "proxies"),
		finding.Each(first, func(before reading) error {
			after, err := readRefusals(ctx, s, before.pod)
			return finding.All(err, refusedBetween(s, before, after))
		}))
}

// likelyToRefuse takes the newest pod of each workload before any other, and spends few tunnels on the pods that no policy guards.
func likelyToRefuse(index *snapshot.PolicyIndex, meshed []*metav1.ObjectMeta) []*metav1.ObjectMeta {
	var guarded, replicas, open []*metav1.ObjectMeta
	for _, g := range snapshot.ByWorkload(meshed) {
		newest := g.Newest()
		if index.Settings != nil && index.Settings.Assumed == "" && index.Of(g.Namespace) != nil && !index.HasServers(g.Namespace) &&
			startsWith(index.Settings, newest) == "all-unauthenticated" && newest.Annotations[inject.AnnotationRequireIdentity] == "" {
			open = append(open, newest)
			continue
		}
		guarded = append(guarded, newest)
		replicas = append(replicas, slices.DeleteFunc(g.Pods, func(pod *metav1.ObjectMeta) bool { return pod == newest })...)
	}
	guarded = spread(guarded, maxExamined)
	return slices.Concat(guarded, spread(replicas, maxExamined-len(guarded)), spread(open, maxTunnels))
}

func readRefusals(ctx context.Context, s *snapshot.Snapshot, pod *corev1.Pod) (reading, error) {
	ctx, cancel := context.WithTimeout(ctx, snapshot.AnswerTime)
	defer cancel()
	traffic, err := inspect.ReadTraffic(ctx, s.Client, pod)
	if err != nil {
		// Other checks say what is wrong with a proxy that does not answer.
		return reading{}, finding.Unverifiedf("pod %s/%s: %v", pod.Namespace, pod.Name, err)
	}
	maps.DeleteFunc(traffic.Counts, func(series inspect.Series, _ float64) bool { return series.Exempt || series.Outcome == authz.Allowed })
	return reading{pod, traffic.Counts, traffic.Limited}, nil
}

// refusedBetween only warns, since a refusal may be what the policy is for, and any client could otherwise fail the check.
func refusedBetween(s *snapshot.Snapshot, before, after reading) error {
	var problems []error
	for _, series := range slices.SortedFunc(maps.Keys(after.refused), func(a, b inspect.Series) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.Identity, b.Identity), cmp.Compare(a.Outcome, b.Outcome))
	}) {
		if after.refused[series] > before.refused[series] {
			problems = append(problems, refusal(s, before.pod, series))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after.limited)) {
		if pod := before.pod; after.limited[name] > before.limited[name] {
			problems = append(problems, finding.Warnf("pod %s/%s is answering 429, because calls exceed HTTPLocalRateLimitPolicy %s",
				pod.Namespace, pod.Name, name).FixedBy(remedy.On("edit", string(kinds.RateLimit), pod.Namespace, name)))
		}
	}
	return finding.All(problems...)
}

func refusal(s *snapshot.Snapshot, pod *corev1.Pod, series inspect.Series) error {
	if series.DefaultPolicy == authz.Unreadable {
		return finding.Failf("pod %s/%s refuses calls to port %d, because %s may not read the policy that guards it",
			pod.Namespace, pod.Name, series.Port, names.Workload(names.Destination)).FixedBy(s.RepairBoth()...).Retried(finding.RetryBriefly)
	}
	caller, what, why := series.Identity, "requests", "its default policy is "+series.DefaultPolicy
	call := []string{"--from", cmp.Or(caller, "CLIENT_IP")}
	if series.Server != "" {
		why = "no authorization of Server " + series.Server + " admits them"
	}
	if series.Outcome == authz.NoRoute {
		why, call = "they match no route of Server "+series.Server, append(call, "--path", "PATH")
	}
	if !series.HTTP {
		what, call = "connections", append(call, "--protocol", "tcp")
	}
	var fix []remedy.Command
	if caller == "" {
		// Only the proxy's log has the address.
		caller, fix = "a client with no proxy", []remedy.Command{remedy.Logs(pod, names.ProxyContainer).With("--tail", "20")}
	}
	return finding.Warnf("pod %s/%s is refusing %s from %s to port %d: %s", pod.Namespace, pod.Name, what, caller, series.Port, why).
		FixedBy(append(fix, explain(s, pod, series.Port, call...))...)
}
