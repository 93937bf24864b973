package dataplane

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check/dryrun"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

const labelPodSecurity = "pod-security.kubernetes.io/enforce"

func coveredNamespaces(s *snapshot.Snapshot) []metav1.ObjectMeta {
	namespaces := slices.SortedFunc(maps.Values(s.DataPlane().Namespaces), func(a, b metav1.ObjectMeta) int {
		return cmp.Compare(a.Name, b.Name)
	})
	return slices.DeleteFunc(namespaces, func(namespace metav1.ObjectMeta) bool { return !s.Covers(namespace.Name) })
}

// templatesAsking returns the templates in a namespace whose pods get a proxy, and a plain pod if the namespace asks and has no
// workload yet.
func templatesAsking(ctx context.Context, s *snapshot.Snapshot, namespace metav1.ObjectMeta) ([]*corev1.Pod, error) {
	workloads, err := s.Workloads()
	var kinds []schema.GroupVersionKind
	for _, d := range workloads {
		if d.Meta.Namespace == namespace.Name && d.Meta.Labels[names.LabelComponent] == "" && !slices.Contains(kinds, d.Kind) {
			kinds = append(kinds, d.Kind)
		}
	}
	if len(kinds) == 0 && snapshot.NamespaceAsks(namespace) {
		return []*corev1.Pod{{}}, err
	}
	var asking []*corev1.Pod
	for _, kind := range kinds {
		list, err := s.Client.For(objects.Reference(kind, namespace.Name, "")).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for i := range list.Items {
			template, err := templateOf(&list.Items[i])
			if err != nil {
				return nil, err
			}
			if decision := inject.Decide(template, namespace); decision.Requested && decision.Skip == inject.NotSkipped {
				asking = append(asking, template)
			}
		}
	}
	return asking, err
}

// admitted overrules a prediction, for what settings do not show: an exemption, a PodMutation, another webhook.
func admitted(ctx context.Context, s *snapshot.Snapshot, namespace string, template *corev1.Pod) (bool, error) {
	pod := dryrun.Pod(namespace)
	pod.Labels = template.Labels
	maps.Copy(pod.Annotations, template.Annotations)
	injected, err := dryrun.Admit(ctx, s, pod)
	if dryrun.Undecided(err) {
		return false, err
	}
	return injected, nil
}

func podSecurity(ctx context.Context, s *snapshot.Snapshot) error {
	mesh, err := s.Mesh()
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	if mesh.CNIEnabled {
		return nil
	}
	return finding.All(s.DataPlane().Unread, finding.Each(coveredNamespaces(s), func(namespace metav1.ObjectMeta) error {
		level := namespace.Labels[labelPodSecurity]
		if level != "baseline" && level != "restricted" {
			return nil
		}
		asking, err := templatesAsking(ctx, s, namespace)
		if len(asking) == 0 {
			return err
		}
		if admitted, admitErr := admitted(ctx, s, namespace.Name, asking[0]); admitted || admitErr != nil {
			return finding.All(err, admitErr)
		}
		return finding.Failf("namespace %s enforces the Pod Security level %s, which refuses the init container of every injected pod; "+
			"use the CNI stage, or label it %s=privileged", namespace.Name, level, labelPodSecurity).
			FixedBy(remedy.CNI("install", s.CNINamespace), s.Repair(names.StageSetup, remedy.EnableCNI()),
				s.Repair(names.StageControlPlane, remedy.EnableCNI()))
	}))
}

// A quotaResource is a request or a limit that a quota can require of every container.
type quotaResource struct {
	resource corev1.ResourceName
	limit    bool
	// suggested is enough for a proxy with moderate traffic.
	suggested string
}

func quotaResources() []quotaResource {
	return []quotaResource{{corev1.ResourceCPU, true, "1"}, {corev1.ResourceMemory, true, "250Mi"}, {corev1.ResourceCPU, false, "10m"},
		{corev1.ResourceMemory, false, "20Mi"}}
}

func (d quotaResource) annotation() string {
	if d.limit {
		return "config.linkerd.io/proxy-" + string(d.resource) + "-limit"
	}
	return "config.linkerd.io/proxy-" + string(d.resource) + "-request"
}

func (d quotaResource) quotaKeys() []corev1.ResourceName {
	if d.limit {
		return []corev1.ResourceName{"limits." + d.resource}
	}
	return []corev1.ResourceName{"requests." + d.resource, d.resource}
}

// met reports whether the proxy gets the value from the install, an annotation or a LimitRange.
func (d quotaResource) met(mesh *config.Mesh, ranges []corev1.LimitRange, annotations ...map[string]string) bool {
	bounds := mesh.Proxy.Resources.CPU
	if d.resource == corev1.ResourceMemory {
		bounds = mesh.Proxy.Resources.Memory
	}
	// A request defaults to the limit.
	if !d.limit && (bounds.Request != "" || (quotaResource{resource: d.resource, limit: true}).met(mesh, ranges, annotations...)) ||
		bounds.Limit != "" {
		return true
	}
	for _, limitRange := range ranges {
		for _, item := range limitRange.Spec.Limits {
			defaults := item.DefaultRequest
			if d.limit {
				defaults = item.Default
			}
			if _, ok := defaults[d.resource]; ok && item.Type == corev1.LimitTypeContainer {
				return true
			}
		}
	}
	return slices.ContainsFunc(annotations, func(set map[string]string) bool { return set[d.annotation()] != "" })
}

func quotas(ctx context.Context, s *snapshot.Snapshot) error {
	mesh, err := s.Mesh()
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	quotas, err := snapshot.InScope(s, func(namespace string) ([]corev1.ResourceQuota, error) {
		list, err := s.Client.CoreV1().ResourceQuotas(namespace).List(ctx, metav1.ListOptions{})
		return list.Items, err
	})
	return finding.All(err, s.DataPlane().Unread, finding.Each(quotas, func(quota corev1.ResourceQuota) error {
		namespace, known := s.DataPlane().Namespaces[quota.Namespace]
		// A quota with a scope may not apply to the pods in question.
		if !known || !s.Covers(quota.Namespace) || len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil {
			return nil
		}
		unmet := slices.DeleteFunc(quotaResources(), func(d quotaResource) bool {
			return d.met(mesh, nil, namespace.Annotations) || !slices.ContainsFunc(d.quotaKeys(), func(key corev1.ResourceName) bool {
				_, counted := quota.Spec.Hard[key]
				return counted
			})
		})
		if len(unmet) == 0 {
			return nil
		}
		return quotaRefuses(ctx, s, mesh, namespace, quota.Name, unmet)
	}))
}

func quotaRefuses(
	ctx context.Context, s *snapshot.Snapshot, mesh *config.Mesh, namespace metav1.ObjectMeta, quota string, unmet []quotaResource,
) error {
	asking, askingErr := templatesAsking(ctx, s, namespace)
	if len(asking) == 0 {
		return askingErr
	}
	ranges, err := s.Client.CoreV1().LimitRanges(namespace.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var keys, settings []string
	for _, template := range asking {
		lacks := slices.DeleteFunc(slices.Clone(unmet), func(d quotaResource) bool {
			return d.met(mesh, ranges.Items, template.Annotations)
		})
		if len(lacks) > 0 && len(keys) == 0 {
			if admitted, err := admitted(ctx, s, namespace.Name, template); err != nil {
				return err
			} else if admitted {
				continue
			}
		}
		for _, d := range lacks {
			keys, settings = finding.AppendNew(keys, string(d.quotaKeys()[0])), finding.AppendNew(settings, d.annotation()+"="+d.suggested)
		}
	}
	if len(keys) == 0 {
		return askingErr
	}
	return finding.Failf("ResourceQuota %s/%s refuses a container that does not set %s, as the proxy does not", namespace.Name, quota,
		strings.Join(keys, " and ")).
		FixedBy(remedy.On("annotate", "namespace", "", namespace.Name).With(settings...))
}
