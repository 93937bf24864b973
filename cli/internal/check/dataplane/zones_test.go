package dataplane

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/yaml"
)

func TestUnknownZones(t *testing.T) {
	var cluster struct {
		Pods   []corev1.Pod
		Slices []discoveryv1.EndpointSlice
	}
	if err := yaml.UnmarshalStrict([]byte(`
Slices:
- metadata: {namespace: shop, labels: {kubernetes.io/service-name: web}}
  endpoints: [{nodeName: n1, zone: a, hints: {forZones: [{name: a}]}}]
- metadata: {namespace: jobs}
  endpoints: [{nodeName: n2, zone: a}, {nodeName: n3, zone: a}, {nodeName: n3, zone: b}]
- metadata: {namespace: other}
  endpoints: [{nodeName: n4, zone: b}]
Pods:
- {metadata: {namespace: jobs, name: beside-the-service}, spec: {nodeName: n1}}
- {metadata: {namespace: jobs, name: beside-its-own}, spec: {nodeName: n2}}
- {metadata: {namespace: jobs, name: disputed}, spec: {nodeName: n3}}
- {metadata: {namespace: jobs, name: beside-a-third}, spec: {nodeName: n4}}
- {metadata: {namespace: jobs, name: labelled, labels: {topology.kubernetes.io/zone: b}}, spec: {nodeName: n5}}
- {metadata: {namespace: jobs, name: unscheduled}}
`), &cluster); err != nil {
		t.Fatal(err)
	}
	warnings := unknownZones(cluster.Pods, cluster.Slices)
	got := fmt.Sprint(warnings)
	if len(warnings) != 1 || strings.Count(got, "jobs/") != 2 || !strings.Contains(got, "Service shop/web") ||
		!strings.Contains(got, "jobs/disputed") || !strings.Contains(got, "jobs/beside-a-third") {
		t.Error(got)
	}
	if warnings := unknownZones(cluster.Pods, cluster.Slices[1:]); len(warnings) > 0 {
		t.Errorf("with no hints: %v", warnings)
	}
}
