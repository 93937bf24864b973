package generate

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/internal/authz"
)

// A group is the pods that one selector stands for, which are usually those of one workload.
type group struct {
	// kind and name are the workload's.
	kind, name string
	selector   labels.Set
	pods       []*pod
}

func (g *group) String() string { return g.kind + "/" + g.name }

// groupsOf returns the groups in the order of their names. pods are in the order of theirs.
func groupsOf(pods []*pod) (groups []*group) {
	bySelector := map[string]*group{}
	for _, pod := range pods {
		own := groupOf(pod)
		key := own.selector.String()
		if len(own.selector) == 0 {
			key = own.String()
		}
		if bySelector[key] == nil {
			bySelector[key], groups = own, append(groups, own)
		}
		bySelector[key].pods = append(bySelector[key].pods, pod)
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return strings.Compare(a.name+" "+a.kind, b.name+" "+b.kind) })
	return groups
}

// groupOf prefers the label with which the injector names a pod's workload. It outlives every rollout, and unlike the
// workload's own selector it cannot match a canary, or a workload that has no pods at the moment.
func groupOf(pod *pod) *group {
	for _, kind := range []string{"deployment", "statefulset", "daemonset", "cronjob", "job", "replicationcontroller"} {
		if key := "linkerd.io/proxy-" + kind; pod.Labels[key] != "" {
			return &group{kind: kind, name: pod.Labels[key], selector: labels.Set{key: pod.Labels[key]}}
		}
	}
	// Any other label may hold a version or a hash, and a pod that lost its Server with it would be open again.
	own := &group{kind: pod.OwnerKind, name: pod.OwnerName, selector: labels.Set{}}
	lasting := []string{"app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/component", "app", "k8s-app", "run"}
	for _, key := range lasting {
		if value := pod.Labels[key]; value != "" {
			own.selector[key] = value
		}
	}
	// A controller such as Argo Rollouts ends the names of its ReplicaSets in a hash, which it also puts in a label.
	for key, hash := range pod.Labels {
		if strings.HasSuffix(key, appsv1.DefaultDeploymentUniqueLabelKey) {
			own.name = strings.TrimSuffix(own.name, "-"+hash)
		}
	}
	return own
}

// ports returns the application's ports that are declared or have been called.
func (g *group) ports() []uint16 {
	found := map[uint16]bool{}
	for _, pod := range g.pods {
		proxy := pod.Proxy
		add := func(port uint16) {
			own := port == proxy.AdminPort || port == proxy.ControlPort || port == proxy.InboundPort
			if port != 0 && !own && !proxy.Skipped.Contains(int32(port)) {
				found[port] = true
			}
		}
		for series := range pod.Counts {
			add(series.Port)
		}
		for _, declared := range proxy.Ports {
			add(declared.Number)
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// callers returns the sorted identities in a port's wanted series, where an empty one stands for the clients with no proxy.
func (g *group) callers(port uint16, wanted func(inspect.Series) bool) []string {
	found := map[string]bool{}
	for _, pod := range g.pods {
		for series := range pod.Counts {
			if series.Port == port && !series.Exempt && wanted(series) {
				found[series.Identity] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func allowed(series inspect.Series) bool { return series.Outcome == authz.Allowed }

func refused(series inspect.Series) bool { return !allowed(series) }
