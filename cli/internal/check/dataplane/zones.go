package dataplane

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
)

const maxZoneFixes = 3

// zonesKnown finds the meshed pods whose zone destination cannot tell where it may not read Nodes. It looks where destination does:
// at the pod's label, and at the endpoints on the pod's node, in the pod's namespace and in the Service's.
func zonesKnown(ctx context.Context, s *snapshot.Snapshot) error {
	setup, err := s.Setup()
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	services, unread := s.Services()
	if setup.Scope == config.ScopeCluster || !slices.ContainsFunc(services, prefersZones) {
		return unread
	}
	all, slicesUnread := snapshot.InScope(s, func(namespace string) ([]discoveryv1.EndpointSlice, error) {
		return readSlices(ctx, s, namespace, discoveryv1.LabelServiceName)
	})
	pods, podsUnread := snapshot.InScope(s, func(namespace string) ([]corev1.Pod, error) {
		list, err := s.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{
			LabelSelector: names.LabelNamespace + "=" + s.Namespace + ",!" + names.LabelComponent, FieldSelector: workload.Unfinished,
		})
		return list.Items, err
	})
	if slicesUnread != nil {
		return finding.All(unread, slicesUnread, podsUnread)
	}
	return finding.All(unread, podsUnread, finding.All(unknownZones(pods, all)...))
}

func prefersZones(service corev1.Service) bool {
	mode := service.Annotations[corev1.AnnotationTopologyMode] + service.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]
	return service.Spec.TrafficDistribution != nil || strings.Contains(strings.ToLower(mode), "auto")
}

// unknownZones returns a warning for each namespace with a hinted Service that some of the pods would call in every zone.
func unknownZones(pods []corev1.Pod, all []discoveryv1.EndpointSlice) (warnings []error) {
	type nodeIn struct{ namespace, node string }
	// zones holds an empty zone for a node about which the slices disagree.
	zones, hinted := map[nodeIn]string{}, map[string]string{}
	for _, slice := range all {
		for _, e := range slice.Endpoints {
			if e.Hints != nil && len(e.Hints.ForZones) > 0 && hinted[slice.Namespace] == "" {
				hinted[slice.Namespace] = slice.Labels[discoveryv1.LabelServiceName]
			}
			key, zone := nodeIn{slice.Namespace, ptr.Deref(e.NodeName, "")}, ptr.Deref(e.Zone, "")
			switch earlier, seen := zones[key]; {
			case zone == "":
			case !seen:
				zones[key] = zone
			case earlier != zone:
				zones[key] = ""
			}
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(hinted)) {
		var unknown []string
		var fixes []remedy.Command
		for _, pod := range pods {
			node := pod.Spec.NodeName
			if node != "" && pod.Labels[corev1.LabelTopologyZone]+zones[nodeIn{pod.Namespace, node}]+zones[nodeIn{namespace, node}] == "" {
				unknown = append(unknown, pod.Namespace+"/"+pod.Name)
				fixes = append(fixes, remedy.On("label", "pod", pod.Namespace, pod.Name).With(corev1.LabelTopologyZone+"=ZONE"))
			}
		}
		if len(unknown) > 0 {
			warnings = append(warnings, finding.Warnf("Service %s/%s prefers endpoints in the client's zone, but this install may not read Nodes, "+
				"so calls from %s go to every zone; give each such pod the label %s, or put it behind a Service",
				namespace, hinted[namespace], finding.FirstFew(unknown), corev1.LabelTopologyZone).FixedBy(fixes[:min(len(fixes), maxZoneFixes)]...))
		}
	}
	return warnings
}
