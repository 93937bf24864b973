package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

const leftOutside = "A proxy outside the scope gets no new certificate, and its requests fail once the present one expires"

// dropsNamespaces reports whether before covers any namespace that after does not.
func dropsNamespaces(before, after *config.Setup) bool {
	if before.Scope == config.ScopeCluster && after.Scope != config.ScopeCluster {
		return true
	}
	return slices.ContainsFunc(slices.Concat(before.DataPlaneNamespaces, after.ExcludedNamespaces), func(name string) bool {
		return before.Covers(name) && !after.Covers(name)
	})
}

// guardScope refuses a scope that leaves running proxies outside it. Without a previous record, any scope might.
func (r SetupRequest) guardScope(ctx context.Context, previous, record *config.Setup, plan *Plan) error {
	if !record.HasWebhook() {
		return nil
	}
	if previous != nil && dropsNamespaces(record, previous) {
		plan.warnf("this widens the scope, so whoever owns namespace %q can read and change pods in more namespaces than before.", r.Namespace)
	}
	if previous == nil {
		// No proxy can be running unless a control plane has been.
		if _, err := stored.Mesh(ctx, r.State, r.Namespace); failedRead(err) {
			return err
		} else if stored.StateOf(err) == stored.Missing || r.Client == nil {
			return nil
		}
	} else if !dropsNamespaces(previous, record) {
		return nil
	}
	problem := r.strandedProxies(ctx, previous, record)
	if problem != nil && r.Force {
		plan.warnf("this scope may leave running proxies outside it. %s.", leftOutside)
		return nil
	}
	return problem
}

// strandedProxies describes the proxies that the new record would drop from the scope.
func (r SetupRequest) strandedProxies(ctx context.Context, previous, record *config.Setup) error {
	if r.Client == nil {
		return errors.New("this narrows the scope, and without the cluster there is no telling whether a running proxy " +
			"would be left outside it; use the cluster, or --force")
	}
	searched := previous
	if previous == nil {
		searched = &config.Setup{Namespace: r.Namespace, Scope: config.ScopeCluster}
	}
	pods, err := meshedPods(ctx, r.Client, searched)
	if err != nil {
		return fmt.Errorf("cannot tell whether a running proxy would be left outside the scope: %w\n"+
			"Ask someone who may list the meshed pods to run this, or go ahead with --force", err)
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		dropped := !record.Covers(pod.Namespace) && (previous == nil || previous.Covers(pod.Namespace))
		return !dropped || pod.DeletionTimestamp != nil || cluster.ProxyContainer(&pod) == nil
	})
	if len(pods) == 0 {
		return nil
	}
	namespaces := map[string]bool{}
	for i := range pods {
		namespaces[pods[i].Namespace] = true
	}
	return fmt.Errorf("this scope leaves out %s, where %d meshed pods run. %s.\n"+
		"Take their workloads out of the mesh ('linkerd uninject', and any namespace's %s), then restart them; or go ahead with --force:\n%s",
		someOf(slices.Sorted(maps.Keys(namespaces))), len(pods), leftOutside, names.Inject, restartCommands(pods, cluster.UnmeshCommand))
}

// someOf lists the first few names, and counts the rest.
func someOf(list []string) string {
	const listed = 5
	first := list[:min(len(list), listed)]
	return strings.Join(first, ", ") + andMore(len(list)-len(first))
}
