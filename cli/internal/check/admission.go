package check

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

const labelPodSecurity = "pod-security.kubernetes.io/enforce"

func (s *subject) coveredNamespaces() []metav1.ObjectMeta {
	namespaces := slices.SortedFunc(maps.Values(s.dataPlane().namespaces), func(a, b metav1.ObjectMeta) int { return cmp.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(namespaces, func(namespace metav1.ObjectMeta) bool { return !s.covers(namespace.Name) })
}

// templatesAsking returns the templates in a namespace whose pods get a proxy, and a plain pod if the namespace asks and has no workload yet.
func (s *subject) templatesAsking(ctx context.Context, namespace metav1.ObjectMeta) ([]*corev1.Pod, error) {
	workloads, err := s.workloads()
	var kinds []schema.GroupVersionKind
	for _, d := range workloads {
		if d.meta.Namespace == namespace.Name && d.meta.Labels[names.LabelComponent] == "" && !slices.Contains(kinds, d.kind) {
			kinds = append(kinds, d.kind)
		}
	}
	if len(kinds) == 0 && namespaceAsks(namespace) {
		return []*corev1.Pod{{}}, err
	}
	var asking []*corev1.Pod
	for _, kind := range kinds {
		list, err := s.client.For(objects.Reference(kind, namespace.Name, "")).List(ctx, metav1.ListOptions{})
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
func (s *subject) admitted(ctx context.Context, namespace string, template *corev1.Pod) (bool, error) {
	pod := probePod(namespace)
	pod.Labels = template.Labels
	maps.Copy(pod.Annotations, template.Annotations)
	injected, err := s.admit(ctx, pod)
	if undecided(err) {
		return false, err
	}
	return injected, nil
}

func (s *subject) podSecurity(ctx context.Context) error {
	mesh, err := s.mesh()
	if err != nil {
		return lacking(err)
	}
	if mesh.CNIEnabled {
		return nil
	}
	return all(s.dataPlane().unread, each(s.coveredNamespaces(), func(namespace metav1.ObjectMeta) error {
		level := namespace.Labels[labelPodSecurity]
		if level != "baseline" && level != "restricted" {
			return nil
		}
		asking, err := s.templatesAsking(ctx, namespace)
		if len(asking) == 0 {
			return err
		}
		if admitted, admitErr := s.admitted(ctx, namespace.Name, asking[0]); admitted || admitErr != nil {
			return all(err, admitErr)
		}
		return failf("namespace %s enforces the Pod Security level %s, which refuses the init container of every injected pod; use the CNI stage, or label it %s=privileged", namespace.Name, level, labelPodSecurity).
			fixedBy(s.installCNI(), s.repair(names.StageSetup, "--linkerd-cni-enabled"), s.repair(names.StageControlPlane, "--linkerd-cni-enabled"))
	}))
}

// A demand is a request or a limit that a quota can require of every container.
type demand struct {
	resource corev1.ResourceName
	limit    bool
	// suggested is enough for a proxy with moderate traffic.
	suggested string
}

func demands() []demand {
	return []demand{{corev1.ResourceCPU, true, "1"}, {corev1.ResourceMemory, true, "250Mi"}, {corev1.ResourceCPU, false, "10m"}, {corev1.ResourceMemory, false, "20Mi"}}
}

func (d demand) annotation() string {
	if d.limit {
		return "config.linkerd.io/proxy-" + string(d.resource) + "-limit"
	}
	return "config.linkerd.io/proxy-" + string(d.resource) + "-request"
}

func (d demand) quotaKeys() []corev1.ResourceName {
	if d.limit {
		return []corev1.ResourceName{"limits." + d.resource}
	}
	return []corev1.ResourceName{"requests." + d.resource, d.resource}
}

// met reports whether the proxy gets the value from the install, an annotation or a LimitRange.
func (d demand) met(mesh *config.Mesh, ranges []corev1.LimitRange, annotations ...map[string]string) bool {
	bounds := mesh.Proxy.Resources.CPU
	if d.resource == corev1.ResourceMemory {
		bounds = mesh.Proxy.Resources.Memory
	}
	// A request defaults to the limit.
	if !d.limit && (bounds.Request != "" || (demand{resource: d.resource, limit: true}).met(mesh, ranges, annotations...)) || bounds.Limit != "" {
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

func (s *subject) quotas(ctx context.Context) error {
	mesh, err := s.mesh()
	if err != nil {
		return lacking(err)
	}
	quotas, err := inScope(s, func(namespace string) ([]corev1.ResourceQuota, error) {
		list, err := s.client.CoreV1().ResourceQuotas(namespace).List(ctx, metav1.ListOptions{})
		return list.Items, err
	})
	return all(err, s.dataPlane().unread, each(quotas, func(quota corev1.ResourceQuota) error {
		namespace, known := s.dataPlane().namespaces[quota.Namespace]
		// A quota with a scope may not apply to the pods in question.
		if !known || !s.covers(quota.Namespace) || len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil {
			return nil
		}
		unmet := slices.DeleteFunc(demands(), func(d demand) bool {
			return d.met(mesh, nil, namespace.Annotations) || !slices.ContainsFunc(d.quotaKeys(), func(key corev1.ResourceName) bool {
				_, counted := quota.Spec.Hard[key]
				return counted
			})
		})
		if len(unmet) == 0 {
			return nil
		}
		return s.quotaRefuses(ctx, mesh, namespace, quota.Name, unmet)
	}))
}

func (s *subject) quotaRefuses(ctx context.Context, mesh *config.Mesh, namespace metav1.ObjectMeta, quota string, unmet []demand) error {
	asking, askingErr := s.templatesAsking(ctx, namespace)
	if len(asking) == 0 {
		return askingErr
	}
	ranges, err := s.client.CoreV1().LimitRanges(namespace.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var keys, settings []string
	for _, template := range asking {
		lacks := slices.DeleteFunc(slices.Clone(unmet), func(d demand) bool { return d.met(mesh, ranges.Items, template.Annotations) })
		if len(lacks) > 0 && len(keys) == 0 {
			if admitted, err := s.admitted(ctx, namespace.Name, template); err != nil {
				return err
			} else if admitted {
				continue
			}
		}
		for _, d := range lacks {
			keys, settings = appendNew(keys, string(d.quotaKeys()[0])), appendNew(settings, d.annotation()+"="+d.suggested)
		}
	}
	if len(keys) == 0 {
		return askingErr
	}
	return failf("ResourceQuota %s/%s refuses a container that does not set %s, as the proxy does not", namespace.Name, quota, strings.Join(keys, " and ")).
		fixedBy(kubectl("annotate", "namespace", "", namespace.Name) + " " + strings.Join(settings, " "))
}
