package check

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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

// restart returns the command that replaces a pod. Nothing would bring back a bare one that was only deleted.
func restart(pod metav1.ObjectMeta) string {
	if owner := workloadOf(pod); owner.kind == "Pod" {
		return owner.kubectl("get") + " -o yaml | kubectl replace --force -f -"
	}
	return cluster.RestartCommand(&corev1.Pod{ObjectMeta: pod})
}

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
	setup, err := s.setup()
	byHand := err == nil && !setup.HasWebhook() || strings.HasPrefix(pod.Annotations["linkerd.io/created-by"], "linkerd/cli")
	// A restart does not help a sidecar that is written into the manifest, nor a pod that is its own manifest.
	if !byHand && (g.kind != "Pod" || pod.Labels[names.LabelNamespace] == "") {
		return restart(*pod)
	}
	replace := "kubectl apply -f -"
	if g.kind == "Pod" {
		replace = "kubectl replace --force -f -"
	}
	return g.kubectl("get") + " -o yaml | " + linkerd("inject", s.Namespace, "--manual -") + " | " + replace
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
