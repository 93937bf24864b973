package dataplane

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/serviceport"
	"example.com/linkerd/pkg/inject"
)

// inboundPortAllowed finds NetworkPolicies that open an application's ports to other pods and forget the proxy's.
// A meshed client dials the proxy's port whatever port its application asked for, so only unmeshed clients then get through.
func inboundPortAllowed(ctx context.Context, s *snapshot.Snapshot) error {
	plane, err := meshedOrSkip(s)
	if err != nil {
		return err
	}
	mesh, err := s.Mesh()
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	policies, unread := snapshot.InScope(s, func(namespace string) ([]networkingv1.NetworkPolicy, error) {
		var list networkingv1.NetworkPolicyList
		body, err := s.Client.CoreV1().RESTClient().Get().AbsPath("/apis/networking.k8s.io/v1").Namespace(namespace).
			Resource("networkpolicies").SetHeader("Accept", "application/json").Do(ctx).Raw()
		if err == nil {
			err = json.Unmarshal(body, &list)
		}
		return list.Items, err
	})
	problems, seen := []error{plane.Unread, unread}, map[snapshot.Workload]bool{}
	for _, pod := range plane.Meshed {
		owner, port := snapshot.WorkloadOf(*pod), mesh.Proxy.Ports.Inbound
		if seen[owner] {
			continue
		}
		seen[owner] = true
		_, _ = fmt.Sscan(pod.Annotations["config.linkerd.io/inbound-port"], &port) // Without a number there, the install's stands.
		if name := forgetsPort(policies, pod, port); name != "" && dialsInboundPort(mesh, policies, pod) {
			problems = append(problems, finding.Warnf("NetworkPolicy %s/%s lets pods reach some ports of %s, and none lets them reach "+
				"port %d, where meshed clients connect; add that port to the same rule", pod.Namespace, name, owner, port).
				FixedBy(remedy.On("edit", "NetworkPolicy", pod.Namespace, name)))
		}
	}
	return finding.All(problems...)
}

// dialsInboundPort reports whether clients need a pod's inbound port. In transparent mode they need it only to reach opaque ports.
func dialsInboundPort(mesh *config.Mesh, policies []networkingv1.NetworkPolicy, pod *metav1.ObjectMeta) bool {
	if mesh.Proxy.TransportMode() != inject.TransportTransparent {
		return true
	}
	list, annotated := pod.Annotations[inject.AnnotationOpaquePorts]
	if !annotated {
		list = mesh.Proxy.OpaquePorts
	}
	isOpaque := func(allowed networkingv1.NetworkPolicyPort) bool {
		return allowed.Port != nil && slices.ContainsFunc(strings.Split(list, ","), func(entry string) bool {
			ports, err := inject.ParsePorts(entry)
			return strings.TrimSpace(entry) == allowed.Port.String() || err == nil && ports.Contains(allowed.Port.IntVal)
		})
	}
	return slices.ContainsFunc(policies, func(policy networkingv1.NetworkPolicy) bool {
		return selects(policy, pod) && slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
			return slices.ContainsFunc(rule.Ports, isOpaque)
		})
	})
}

func selects(policy networkingv1.NetworkPolicy, pod *metav1.ObjectMeta) bool {
	selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
	return err == nil && policy.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels))
}

// forgetsPort returns a policy that admits other pods to a pod, unless some policy admits them to the port.
func forgetsPort(policies []networkingv1.NetworkPolicy, pod *metav1.ObjectMeta, port int32) (name string) {
	for _, policy := range policies {
		if !selects(policy, pod) {
			continue
		}
		for _, rule := range policy.Spec.Ingress {
			if len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(allowed networkingv1.NetworkPolicyPort) bool {
				return allowsPort(allowed, port)
			}) {
				return ""
			}
			if len(rule.From) == 0 || slices.ContainsFunc(rule.From, func(peer networkingv1.NetworkPolicyPeer) bool { return peer.IPBlock == nil }) {
				name = policy.Name
			}
		}
	}
	return name
}

func allowsPort(allowed networkingv1.NetworkPolicyPort, port int32) bool {
	if !serviceport.IsTCP(ptr.Deref(allowed.Protocol, "")) {
		return false
	}
	return allowed.Port == nil || allowed.Port.StrVal == "linkerd-proxy" ||
		allowed.Port.IntVal <= port && port <= ptr.Deref(allowed.EndPort, allowed.Port.IntVal)
}
