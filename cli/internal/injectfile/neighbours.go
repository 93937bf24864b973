package injectfile

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/yamledit"
)

// neighbours are the objects of the input that bear on a workload in it.
type neighbours struct {
	namespaces  map[string]metav1.ObjectMeta
	autoscalers map[workloadKey][]autoscaler
	hasQuota    bool
}

type workloadKey struct{ namespace, kind, name string }

// An autoscaler is one target of a HorizontalPodAutoscaler for the utilization of a whole pod's resource.
type autoscaler struct{ name, resource string }

// neighboursOf takes objects that name no namespace to be in the one given.
func neighboursOf(documents []*document, namespace string) neighbours {
	found := neighbours{namespaces: map[string]metav1.ObjectMeta{}, autoscalers: map[workloadKey][]autoscaler{}}
	for _, d := range documents {
		mentions := func(kind string) bool { return strings.Contains(d.section.Text, kind) }
		if !slices.ContainsFunc([]string{"Namespace", "HorizontalPodAutoscaler", "ResourceQuota"}, mentions) {
			continue
		}
		// A broken document is reported when its turn comes.
		if parsed, err := d.section.Parse(); err == nil {
			mapObjects(&object{value: parsed.Value()}, func(o *object) { found.add(o, namespace) })
		}
	}
	return found
}

func (n *neighbours) add(o *object, namespace string) {
	switch {
	case o.isCore("Namespace"):
		n.namespaces[o.name()] = metadataOf(o.value)
	case o.isCore("ResourceQuota"):
		n.hasQuota = true
	case o.kind == "HorizontalPodAutoscaler":
		target := o.value.Get("spec", "scaleTargetRef")
		key := workloadKey{o.namespace(namespace), target.Get("kind").String(), target.Get("name").String()}
		for _, resource := range utilizationTargets(o.value.Get("spec", "metrics")) {
			n.autoscalers[key] = append(n.autoscalers[key], autoscaler{o.name(), resource})
		}
	}
}

func utilizationTargets(metrics *yamledit.Value) (resources []string) {
	// The API server's default is CPU utilization, which is also all that autoscaling/v1 has.
	if metrics == nil || len(metrics.Items) == 0 {
		return []string{"cpu"}
	}
	for _, metric := range metrics.Items {
		resource := metric.Get("resource")
		name := resource.Get("name").String()
		if (name == "cpu" || name == "memory") && resource.Get("target", "averageUtilization") != nil {
			resources = append(resources, name)
		}
	}
	return resources
}

func (o *object) namespace(fallback string) string {
	return cmp.Or(o.value.Get("metadata", "namespace").String(), fallback)
}
