package dataplane

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/serviceport"
	"example.com/linkerd/pkg/inject"
)

// collectorReachable finds why proxies would drop their spans, which they do with no more than a line in their logs.
func collectorReachable(ctx context.Context, s *snapshot.Snapshot) error {
	mesh, err := s.Mesh()
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	collector := mesh.Proxy.Tracing.Collector
	switch {
	case !mesh.Proxy.Tracing.Enabled:
		return finding.Skipf("the install has no proxy.tracing.enabled")
	case collector.OnLoopback():
		return finding.Skipf("each pod has its own collector")
	}
	settings, err := meshpod.ParseMeshSettings(mesh)
	if err != nil {
		return finding.Skipf("%v", err)
	}
	host, portText, _ := net.SplitHostPort(collector.Endpoint)
	host = strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), "."), "."+mesh.ClusterDomain), ".svc")
	name, namespace, _ := strings.Cut(host, ".")
	if namespace == "" || strings.Contains(namespace, ".") {
		return finding.Unverifiedf("the collector's endpoint %s is not of the form SERVICE.NAMESPACE:PORT", collector.Endpoint)
	}
	services, err := s.ListServices(ctx, namespace)
	if err != nil {
		return err
	}
	port, _ := strconv.Atoi(portText)
	i := slices.IndexFunc(services, func(service corev1.Service) bool { return service.Name == name })
	j := -1
	if i >= 0 {
		j = slices.IndexFunc(services[i].Spec.Ports, func(p corev1.ServicePort) bool { return int(p.Port) == port && serviceport.IsTCP(p.Protocol) })
	}
	switch {
	case j < 0:
		return finding.Warnf("spans go to %s, and namespace %q has no Service %s with that port", collector.Endpoint, namespace, name).
			FixedBy(remedy.Kubectl("get", "services", "-n", namespace))
	case len(services[i].Spec.Selector) == 0:
		return finding.Unverifiedf("the collector's Service %s/%s has no selector", namespace, name)
	}
	selector := labels.Set(services[i].Spec.Selector).String()
	pods, err := s.ListPods(ctx, namespace, metav1.ListOptions{LabelSelector: selector, FieldSelector: workload.Unfinished})
	if err != nil {
		return err
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !isServing(&pod) })
	if len(pods) == 0 {
		return finding.Warnf("spans go to Service %s/%s, which has no ready pod", namespace, name).
			FixedBy(remedy.On("describe", "Service", namespace, name)).Retried(finding.RetryBriefly)
	}
	return finding.Each(pods, func(pod corev1.Pod) error {
		return collectorPodFits(s, meshpod.Read(&pod, settings.Pods), services[i].Spec.Ports[j], collector.MeshIdentity)
	})
}

func isServing(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// collectorPodFits requires a proxy in front of the collector's port, with the identity that the other proxies insist on.
func collectorPodFits(s *snapshot.Snapshot, pod *meshpod.Pod, port corev1.ServicePort, want inject.ServiceAccount) error {
	describe := remedy.On("describe", "Pod", pod.Namespace, pod.Name)
	if !pod.Meshed() {
		return finding.Warnf("the collector's pod %s has no proxy of this mesh, and proxies send spans only over TLS to one; add it to the mesh",
			pod.NamespacedName).FixedBy(describe)
	}
	target := port.TargetPort.IntVal
	for _, declared := range pod.Proxy.Ports {
		if declared.Name != "" && declared.Name == port.TargetPort.StrVal {
			target = int32(declared.Number)
		}
	}
	switch {
	case pod.Proxy.Skipped.Contains(target):
		return finding.Warnf("port %d of the collector's pod %s bypasses its proxy, so it cannot take spans over TLS; take it out of %s",
			target, pod.NamespacedName, inject.AnnotationSkipInboundPorts).FixedBy(describe)
	case pod.Account != want.ServiceAccountName || pod.Namespace != want.Namespace:
		const key = "proxy.tracing.collector.meshIdentity."
		return finding.Warnf("the collector's pod %s runs as ServiceAccount %s, and proxies send spans only to %s/%s; if that pod is your collector, "+
			"correct the value and restart the meshed pods", pod.NamespacedName, pod.Account, want.Namespace, want.ServiceAccountName).
			FixedBy(s.Repair(names.StageControlPlane, remedy.Set(key+"serviceAccountName="+pod.Account+","+key+"namespace="+pod.Namespace)))
	}
	return nil
}
