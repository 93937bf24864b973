package dataplane

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
)

// An autoscaler is the part of a HorizontalPodAutoscaler that a proxy bears on.
type autoscaler struct {
	Spec struct {
		ScaleTargetRef struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"scaleTargetRef"`
		Metrics []struct {
			Resource struct {
				Name   corev1.ResourceName `json:"name"`
				Target struct {
					Type string `json:"type"`
				} `json:"target"`
			} `json:"resource"`
		} `json:"metrics"`
	} `json:"spec"`
}

// unmeasured returns the requests that a pod's proxy lacks, and that a utilization target needs of every container.
func (a *autoscaler) unmeasured(pod *corev1.Pod) []quotaResource {
	proxy := cluster.ProxyContainer(pod)
	var needed []corev1.ResourceName
	for _, metric := range a.Spec.Metrics {
		if metric.Resource.Target.Type == "Utilization" {
			needed = append(needed, metric.Resource.Name)
		}
	}
	// A pod that has requests of its own is measured by those.
	if proxy == nil || pod.Spec.Resources != nil && len(pod.Spec.Resources.Requests) > 0 {
		return nil
	}
	return slices.DeleteFunc(quotaResources(), func(d quotaResource) bool {
		_, requested := proxy.Resources.Requests[d.resource]
		return d.limit || requested || !slices.Contains(needed, d.resource)
	})
}

func autoscalers(ctx context.Context, s *snapshot.Snapshot) error {
	plane, err := meshedOrSkip(s)
	if err != nil {
		return err
	}
	resource := schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"}
	found, err := snapshot.InScope(s, func(namespace string) ([]unstructured.Unstructured, error) {
		list, err := s.Client.Dynamic.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		return list.Items, nil
	})
	groups := map[snapshot.Workload]snapshot.PodGroup{}
	for _, g := range snapshot.ByWorkload(plane.Meshed) {
		groups[g.Workload] = g
	}
	return finding.All(plane.Unread, err, finding.Each(found, func(object unstructured.Unstructured) error {
		scaler, err := objects.As[autoscaler](&object)
		if err != nil {
			return err
		}
		target := snapshot.Workload{
			Namespace: object.GetNamespace(), Kind: scaler.Spec.ScaleTargetRef.Kind, Name: scaler.Spec.ScaleTargetRef.Name,
		}
		g, meshed := groups[target]
		// The pods of another kind of controller, such as a Rollout, are named after it as a Deployment's are.
		if !meshed && target.Kind != "Deployment" && target.Kind != "StatefulSet" {
			g, meshed = groups[snapshot.Workload{Namespace: target.Namespace, Kind: "Deployment", Name: target.Name}]
			g.Workload = target
		}
		if !meshed {
			return nil
		}
		return examine(ctx, s, g.Newest(), func(pod *corev1.Pod) error {
			return finding.Each(scaler.unmeasured(pod), func(d quotaResource) error {
				fix := g.Annotate(d.annotation(), d.suggested)
				if remedy.InjectedManually(&pod.ObjectMeta) {
					fix = append(fix, s.Reinject(g))
				}
				return finding.Warnf("%s cannot scale %s: its utilization target needs a %s request on every container, "+
					"and the proxy has none; "+
					"give it one, or measure the application alone with a ContainerResource metric", objects.Describe(&object), target,
					d.resource).
					FixedBy(fix...)
			})
		})
	}))
}
