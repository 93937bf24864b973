package dataplane

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
)

func dataPlaneScope(ctx context.Context, s *snapshot.Snapshot) error {
	name := s.DataPlaneNamespace
	if name != "" {
		if _, err := s.Get(ctx, snapshot.CoreObject("Namespace", "", name)); apierrors.IsNotFound(err) {
			return finding.Failf("namespace %s does not exist", name).FixedBy(remedy.Kubectl("get", "namespaces"))
		}
		if !s.Covers(name) {
			return finding.Warnf("namespace %s is outside the scope of the control plane in %s, so its pods get no proxy from it; "+
				"a cluster admin can add it, or -l names another control plane", name, s.Namespace).
				FixedBy(widenOrList(s, name))
		}
	}
	// The other lists of a large cluster take as long as this one, so they start now.
	var lists sync.WaitGroup
	defer lists.Wait()
	lists.Go(func() { _, _ = s.Unready() })
	lists.Go(func() { _, _ = s.Workloads() })
	plane := s.DataPlane()
	if found := finding.Flatten(plane.Unread); name == "" && len(found) > 0 && found[0].Unverified {
		return finding.All(plane.Unread, finding.Notef("-n checks one namespace that you may read"))
	}
	if plane.Unread != nil {
		return plane.Unread
	}
	return finding.Notef("%s with a proxy, and %d without", finding.Count(len(plane.Meshed), "pod"), len(plane.Plain))
}

// widen returns the command that adds namespaces to the scope and drops none from it, or nil if none of them can be added.
func widen(s *snapshot.Snapshot, namespaces ...string) remedy.Command {
	setup, err := s.Setup()
	if err != nil || !setup.HasWebhook() {
		return nil
	}
	namespaces = slices.DeleteFunc(slices.Clone(namespaces), func(name string) bool {
		return snapshot.AlwaysExcluded(name) || name == s.Namespace && setup.Scope == config.ScopeCluster
	})
	still := slices.DeleteFunc(snapshot.ChosenExclusions(setup), func(name string) bool { return slices.Contains(namespaces, name) })
	switch {
	case len(namespaces) == 0:
		return nil
	case setup.Scope != config.ScopeCluster:
		return s.Repair(names.StageSetup, remedy.DataPlaneNamespaces(finding.AppendNew(nil,
			slices.Concat(setup.DataPlaneNamespaces, namespaces)...)...))
	}
	return s.Repair(names.StageSetup, remedy.ExcludeNamespaces(finding.AppendNew(nil, still...)...))
}

// widenOrList falls back on showing the namespaces, for one that no flag can add.
func widenOrList(s *snapshot.Snapshot, namespace string) remedy.Command {
	if command := widen(s, namespace); command != nil {
		return command
	}
	return remedy.Kubectl("get", "namespaces")
}

// noneStranded finds proxies that a narrower scope left behind. They look healthy until their certificates expire.
func noneStranded(ctx context.Context, s *snapshot.Snapshot) error {
	setup, err := s.Setup()
	if err != nil {
		return err
	}
	pods, unread := s.DataPlane().Meshed, s.DataPlane().Unread
	if s.DataPlaneNamespace == "" && setup.Scope != config.ScopeCluster {
		options := metav1.ListOptions{LabelSelector: s.MeshedSelector(), FieldSelector: workload.Unfinished}
		var everywhere []metav1.ObjectMeta
		everywhere, unread = s.ListMetadata(ctx, corev1.SchemeGroupVersion.WithResource("pods"), metav1.NamespaceAll, options)
		pods = nil
		for i := range everywhere {
			pods = append(pods, &everywhere[i])
		}
	}
	stranded := slices.DeleteFunc(slices.Clone(pods), func(pod *metav1.ObjectMeta) bool {
		return setup.Covers(pod.Namespace) || pod.DeletionTimestamp != nil
	})
	problems := []error{unread}
	var namespaces []string
	for _, g := range snapshot.ByWorkload(stranded) {
		namespaces = finding.AppendNew(namespaces, g.Namespace)
		// Anyone can label a pod, so the fix follows the scope that the admin chose, and a wider one is only offered.
		problems = append(problems, finding.Failf("%s has a proxy of this control plane outside its scope, "+
			"where no certificate is renewed; "+
			"every request fails once the present one expires", g).FixedBy(remedy.Unmesh(g.Pods[0])).Retried(finding.RetryBriefly))
	}
	if len(stranded) > 0 {
		problems = append(problems, finding.Notef("the fix takes these workloads out of this mesh, so their traffic loses its mutual TLS"))
	}
	if command := widen(s, namespaces...); command != nil {
		problems = append(problems, finding.Instead("to keep them in it instead, a cluster admin runs", command))
	}
	return finding.All(problems...)
}
