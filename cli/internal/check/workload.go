package check

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/names"
)

// A workload is what a user edits or restarts to change a pod: its controller, or the pod itself.
type workload struct{ namespace, kind, name string }

func workloadOf(pod metav1.ObjectMeta) workload {
	kind, name := cluster.WorkloadOf(&pod)
	return workload{pod.Namespace, kind, name}
}

func (w workload) String() string { return w.kind + " " + w.namespace + "/" + w.name }

func (w workload) kubectl(verb string) string { return kubectl(verb, w.kind, w.namespace, w.name) }

func restart(pod metav1.ObjectMeta) string { return cluster.RenewCommand(&pod, nil) }

// A podGroup is some of one workload's pods.
type podGroup struct {
	workload

	pods []*metav1.ObjectMeta
}

// byWorkload groups pods, in the order of namespace, kind and name.
func byWorkload(pods []*metav1.ObjectMeta) []podGroup {
	index := map[workload]int{}
	var groups []podGroup
	for _, pod := range pods {
		owner := workloadOf(*pod)
		i, seen := index[owner]
		if !seen {
			i, index[owner] = len(groups), len(groups)
			groups = append(groups, podGroup{workload: owner})
		}
		groups[i].pods = append(groups[i].pods, pod)
	}
	slices.SortFunc(groups, func(a, b podGroup) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name))
	})
	return groups
}

// reinject returns the command that gives a workload the sidecar that a new pod would get now.
func (s *subject) reinject(g podGroup) string {
	pod := g.pods[0]
	if setup, err := s.setup(); err == nil && !setup.HasWebhook() && pod.Labels[names.LabelNamespace] == "" {
		return cluster.RewriteCommand(pod, linkerd("inject", s.Namespace, "--manual -"))
	}
	return cluster.RenewCommand(pod, s.dataPlane().namespaces[pod.Namespace].Annotations)
}

func byAge(a, b *metav1.ObjectMeta) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }

// newest returns the pod that has the workload's template as it is now.
func (g podGroup) newest() *metav1.ObjectMeta { return slices.MaxFunc(g.pods, byAge) }

func (g podGroup) oldest() *metav1.ObjectMeta { return slices.MinFunc(g.pods, byAge) }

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
