package snapshot

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/pkg/inject"
)

// futureNamespace stands for any namespace that is yet to be made. No real one can have this name.
const futureNamespace = "(any new one)"

// scope returns the namespaces to list in, where a single empty name means all.
func (s *Snapshot) scope() []string {
	if s.DataPlaneNamespace != "" {
		return []string{s.DataPlaneNamespace}
	}
	if setup, err := s.Setup(); err == nil {
		return setup.Watched()
	}
	return []string{metav1.NamespaceAll}
}

// Covers reports whether a namespace is in the control plane's scope, or may be.
func (s *Snapshot) Covers(namespace string) bool {
	setup, err := s.Setup()
	return err != nil || setup.Covers(namespace)
}

// InScope gathers what list returns for each namespace of the scope.
func InScope[T any](s *Snapshot, list func(namespace string) ([]T, error)) ([]T, error) {
	scope := s.scope()
	lists := make([][]T, len(scope))
	err := finding.Each(scope, func(namespace string) (err error) {
		lists[slices.Index(scope, namespace)], err = list(namespace)
		return err
	})
	return slices.Concat(lists...), err
}

// MetadataInScope lists the metadata of a resource in the namespaces of the scope.
func (s *Snapshot) MetadataInScope(
	ctx context.Context, resource schema.GroupVersionResource, options metav1.ListOptions,
) ([]metav1.ObjectMeta, error) {
	return InScope(s, func(namespace string) ([]metav1.ObjectMeta, error) {
		return s.ListMetadata(ctx, resource, namespace, options)
	})
}

// NamespaceAsks reports whether a namespace asks for a proxy in all its pods.
func NamespaceAsks(namespace metav1.ObjectMeta) bool {
	return inject.Decide(&corev1.Pod{}, namespace).Requested
}

// CoveredBy returns the namespaces in a control plane's scope, with stand-ins for those that do not exist yet.
func (s *Snapshot) CoveredBy(record *config.Setup) ([]metav1.ObjectMeta, error) {
	existing, err := s.AllNamespaces()
	if err != nil {
		return nil, err
	}
	covered := slices.DeleteFunc(slices.Clone(existing), func(n metav1.ObjectMeta) bool { return !record.Covers(n.Name) })
	expected := record.DataPlaneNamespaces
	if record.Scope == config.ScopeCluster {
		expected = []string{futureNamespace}
	}
	for _, name := range expected {
		if !slices.ContainsFunc(covered, func(n metav1.ObjectMeta) bool { return n.Name == name }) {
			covered = append(covered, metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}})
		}
	}
	return covered, nil
}

// Selects evaluates a webhook's selector, for which nil means everything.
func Selects(selector *metav1.LabelSelector, set map[string]string) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

// AlwaysExcluded reports a namespace that no flag can add to the scope.
func AlwaysExcluded(namespace string) bool {
	return namespace == metav1.NamespaceSystem || namespace == "cert-manager"
}

// ChosenExclusions returns the namespaces that the admin excluded.
func ChosenExclusions(record *config.Setup) []string {
	return slices.DeleteFunc(slices.Clone(record.ExcludedNamespaces), AlwaysExcluded)
}
