package check

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

const (
	dataPlaneFlag    = "--data-plane-namespaces"
	excludeFlag      = "--exclude-namespaces"
	noExclusionsFlag = "--unset excludeNamespaces"
	// anyNamespaces is for the user to fill in.
	anyNamespaces = "NAMESPACES"
	scopeFlag     = dataPlaneFlag + " " + anyNamespaces
)

func listFlag(flag string, namespaces []string) string {
	return flag + " " + quote(strings.Join(appendNew(nil, namespaces...), ","))
}

func alwaysExcluded(namespace string) bool {
	return namespace == metav1.NamespaceSystem || namespace == "cert-manager"
}

// chosenExclusions returns the namespaces that the admin excluded.
func chosenExclusions(record *config.Setup) []string {
	return slices.DeleteFunc(slices.Clone(record.ExcludedNamespaces), alwaysExcluded)
}

// exclude returns the flag that adds to a record's exclusions. The flag replaces the list, so it repeats those.
func exclude(record *config.Setup, namespaces ...string) string {
	return listFlag(excludeFlag, append(chosenExclusions(record), namespaces...))
}

// namespacesOf returns the namespaces that a scoped control plane needs to itself.
func namespacesOf(record *config.Setup) []string {
	return appendNew([]string{record.Namespace}, record.DataPlaneNamespaces...)
}

// widen returns the command that adds namespaces to the scope and drops none from it, or "" if none of them can be added.
func (s *subject) widen(namespaces ...string) string {
	setup, err := s.setup()
	if err != nil || !setup.HasWebhook() {
		return ""
	}
	namespaces = slices.DeleteFunc(slices.Clone(namespaces), func(name string) bool {
		return alwaysExcluded(name) || name == s.Namespace && setup.Scope == config.ScopeCluster
	})
	still := slices.DeleteFunc(chosenExclusions(setup), func(name string) bool { return slices.Contains(namespaces, name) })
	switch {
	case len(namespaces) == 0:
		return ""
	case setup.Scope != config.ScopeCluster:
		return s.repair(names.StageSetup, listFlag(dataPlaneFlag, slices.Concat(setup.DataPlaneNamespaces, namespaces)))
	case len(still) == 0:
		return s.repair(names.StageSetup, noExclusionsFlag)
	}
	return s.repair(names.StageSetup, listFlag(excludeFlag, still))
}

// widenOrList falls back on showing the namespaces, for one that no flag can add.
func (s *subject) widenOrList(namespace string) string {
	if command := s.widen(namespace); command != "" {
		return command
	}
	return "kubectl get namespaces"
}

// noneStranded finds proxies that a narrower scope left behind. They look healthy until their certificates expire.
func (s *subject) noneStranded(ctx context.Context) error {
	setup, err := s.setup()
	if err != nil {
		return err
	}
	pods, unread := s.dataPlane().meshed, s.dataPlane().unread
	if s.DataPlaneNamespace == "" && setup.Scope != config.ScopeCluster {
		options := metav1.ListOptions{LabelSelector: s.meshedSelector(), FieldSelector: unfinished}
		var everywhere []metav1.ObjectMeta
		everywhere, unread = s.listMetadata(ctx, corev1.SchemeGroupVersion.WithResource("pods"), metav1.NamespaceAll, options)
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
	for _, g := range byWorkload(stranded) {
		namespaces = appendNew(namespaces, g.namespace)
		// Anyone can label a pod, so the fix follows the scope that the admin chose, and a wider one is only offered.
		problems = append(problems, failf("%s has a proxy of this control plane outside its scope, where no certificate is renewed; "+
			"every request fails once the present one expires", g).fixedBy(cluster.UnmeshCommand(g.pods[0])).waiting(briefly))
	}
	if len(stranded) > 0 {
		problems = append(problems, notef("the fix takes these workloads out of this mesh, so their traffic loses its mutual TLS"))
	}
	if command := s.widen(namespaces...); command != "" {
		problems = append(problems, s.instead("to keep them in it instead, a cluster admin runs", command))
	}
	return all(problems...)
}
