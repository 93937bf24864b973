package dataplane

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

// maxExamined bounds the objects that one check fetches one by one to explain what their metadata shows.
const maxExamined = 50

// podSpecsCompatible names what in a pod's spec cannot work, or works differently, beside a proxy.
func podSpecsCompatible(ctx context.Context, s *snapshot.Snapshot) error {
	plane, err := meshedOrSkip(s)
	if err != nil {
		return err
	}
	// A user who may not read the install's policy is left with the one that each pod started with.
	var policy string
	if mesh, err := s.Mesh(); err == nil {
		policy = mesh.Proxy.DefaultInboundPolicy
	} else if stored.Unread(err) != nil {
		return err
	}
	// A pod that cannot work is seldom ready, so those workloads are sampled apart from the rest.
	unready, _, err := unreadyPods(s, plane)
	suspect := map[snapshot.Workload]bool{}
	for _, pod := range unready {
		suspect[snapshot.WorkloadOf(*pod)] = true
	}
	groups := snapshot.ByWorkload(plane.Meshed)
	examined := slices.Concat(
		spread(slices.DeleteFunc(slices.Clone(groups), func(g snapshot.PodGroup) bool { return !suspect[g.Workload] }), maxExamined),
		spread(slices.DeleteFunc(slices.Clone(groups), func(g snapshot.PodGroup) bool { return suspect[g.Workload] }), maxExamined))
	return finding.All(plane.Unread, err, sampled(len(examined), len(groups), "meshed workloads"),
		finding.Each(examined, func(g snapshot.PodGroup) error {
			return examine(ctx, s, g.Newest(), func(pod *corev1.Pod) error {
				var problems []error
				for _, caveat := range inject.Caveats(pod, policy) {
					problem := finding.Warnf
					if caveat.Fatal {
						problem = finding.Failf
					}
					problems = append(problems, problem("%s: %s", g, caveat.Message).FixedBy(g.EditSpec()))
				}
				return finding.All(problems...)
			})
		}))
}

// examine fetches a pod and passes it on, unless it is gone.
func examine(ctx context.Context, s *snapshot.Snapshot, meta *metav1.ObjectMeta, judge func(*corev1.Pod) error) error {
	pod, err := s.FullPod(ctx, meta)
	if errors.Is(err, snapshot.ErrGone) {
		return nil
	}
	if err != nil {
		return err
	}
	return judge(pod)
}

// sampled says that a check looked at only some of what there is.
func sampled(seen, total int, what string) error {
	if seen >= total {
		return nil
	}
	return finding.Notef("examined %d of %d %s; -n narrows the check to one namespace", seen, total, what)
}

func dataPlaneInjected(ctx context.Context, s *snapshot.Snapshot) error {
	plane := s.DataPlane()
	asking := snapshot.ByWorkload(slices.DeleteFunc(slices.Clone(plane.Plain), func(pod *metav1.ObjectMeta) bool {
		return !inject.Decide(&corev1.Pod{ObjectMeta: *pod}, plane.Namespaces[pod.Namespace]).Requested
	}))
	newest := map[snapshot.Workload]metav1.Time{}
	if len(asking) > 0 {
		for _, pod := range plane.Meshed {
			if owner := snapshot.WorkloadOf(*pod); pod.CreationTimestamp.After(newest[owner].Time) {
				newest[owner] = pod.CreationTimestamp
			}
		}
	}
	examined := spread(asking, maxExamined)
	return finding.All(plane.Unread, sampled(len(examined), len(asking), "workloads that lack a proxy"),
		finding.Each(examined, func(g snapshot.PodGroup) error {
			return examine(ctx, s, g.Pods[0], func(pod *corev1.Pod) error {
				problem := whyNoProxy(s, g, pod, plane.Namespaces[pod.Namespace])
				if problem == nil {
					return nil
				}
				// A pod that has just come up with a proxy is the sign of a rollout that will replace the others.
				if meshed := newest[g.Workload]; meshed.After(pod.CreationTimestamp.Time) && s.Now().Sub(meshed.Time) < finding.SettleTime {
					problem.Retry = finding.RetryUntilDeadline
				}
				return problem
			})
		}))
}

func whyNoProxy(s *snapshot.Snapshot, g snapshot.PodGroup, pod *corev1.Pod, namespace metav1.ObjectMeta) *finding.Finding {
	gap := g.String() + " asks for a proxy, and has " + finding.Count(len(g.Pods), "pod") + " without one"
	setup, err := s.Setup()
	switch decision := inject.Decide(pod, namespace); {
	case decision.Skip == inject.SkipInjected:
		return nil
	case decision.Skip == inject.SkipInvalidValue && namespace.Annotations[names.Inject]+namespace.Labels[names.Inject] != "" &&
		pod.Annotations[names.Inject] == "":
		return finding.Failf("%s: %s", gap, decision.Reason).FixedBy(remedy.On("edit", "namespace", "", namespace.Name), s.Reinject(g))
	case decision.Skip == inject.SkipInvalidValue:
		return finding.Failf("%s: %s", gap, decision.Reason).FixedBy(g.Annotate(names.Inject, "enabled")...)
	case decision.Refused():
		// No restart would help, and in a namespace that asks for all its pods a few such are normal.
		return finding.Warnf("%s: %s; change that, or opt it out", gap, decision.Reason).FixedBy(g.Annotate(names.Inject, "disabled")...)
	case !s.Covers(pod.Namespace):
		return finding.Failf("%s: its namespace is outside the control plane's scope", gap).
			FixedBy(widenOrList(s, pod.Namespace), s.Reinject(g))
	case err == nil && !setup.HasWebhook():
		return finding.Failf("%s: a self-service install has no webhook to act on the annotation", gap).FixedBy(s.Reinject(g))
	}
	return finding.Failf("%s: it started before it asked, or while no injector answered", gap).FixedBy(s.Reinject(g))
}

// spread returns at most limit of items, evenly spaced.
func spread[T any](items []T, limit int) []T {
	if len(items) <= limit {
		return items
	}
	picked := make([]T, limit)
	for i := range picked {
		picked[i] = items[i*len(items)/limit]
	}
	return picked
}
