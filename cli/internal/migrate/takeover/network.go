package takeover

import (
	"context"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

// podLabels are those of one component's pods in upstream's control plane, in the bridge, and in the ordinary install.
type podLabels struct {
	component            string
	theirs, bridge, ours map[string]string
}

// examineNetworkPolicies finds the policies that would treat our pods differently from upstream's. The ports are the same.
func (r *Report) examineNetworkPolicies(ctx context.Context) error {
	dialsApplication := r.in.setting("proxy.outboundTransportMode") != "transport-header"
	if dialsApplication && r.plan.mesh.Proxy.OutboundTransportMode != inject.TransportTransparent {
		r.riskf(riskNetwork, "Proxies would start to dial port %d and not the application's, which a NetworkPolicy that names ports drops. "+
			"Leave proxy.outboundTransportMode as it is.", r.plan.mesh.Proxy.Ports.Inbound)
	}
	list, err := r.in.Client.Dynamic.Resource(networkingv1.SchemeGroupVersion.WithResource("networkpolicies")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing NetworkPolicies: %w", err)
	}
	namespace, err := r.cluster.Get(ctx, snapshot.CoreObject("Namespace", "", r.in.Namespace))
	if err != nil {
		return err
	}
	bridge := r.plan.bridge()
	for _, component := range move.Components() {
		theirs, err := move.Deployment(ctx, r.in.Client, r.in.Namespace, component)
		if apierrors.IsNotFound(err) {
			r.blockf("Upstream's Deployment %s/%s is missing. Restore it from upstream's manifests.", r.in.Namespace, names.Workload(component))
			continue
		} else if err != nil {
			return err
		}
		name := names.Workload(component)
		pods := podLabels{component, theirs.Spec.Template.Labels, templateLabels(bridge, move.Bridge(name)), templateLabels(r.plan.objects, name)}
		for i := range list.Items {
			policy, err := objects.As[networkingv1.NetworkPolicy](&list.Items[i])
			if err != nil {
				return err
			}
			r.examineNetworkPolicy(policy, pods, namespace.GetLabels())
		}
	}
	return nil
}

func templateLabels(list objects.List, deployment string) map[string]string {
	labels, _, _ := unstructured.NestedStringMap(list.Find("Deployment", deployment).Object, "spec", "template", "metadata", "labels")
	return labels
}

func (r *Report) examineNetworkPolicy(policy *networkingv1.NetworkPolicy, pods podLabels, namespaceLabels map[string]string) {
	local := policy.Namespace == r.in.Namespace
	// compare takes a selector of the control plane's pods, and the ports on which the policy lets them be called.
	compare := func(selector *metav1.LabelSelector, ports []networkingv1.NetworkPolicyPort) {
		before := snapshot.Selects(selector, pods.theirs)
		if before != snapshot.Selects(selector, pods.bridge) || before != snapshot.Selects(selector, pods.ours) {
			r.riskf(riskNetwork, "NetworkPolicy %s/%s tells upstream's %s pods from ours by their labels. Select them by %s in (%s, %s).",
				policy.Namespace, policy.Name, pods.component, names.LabelComponent, pods.component, move.Bridge(pods.component))
		}
		if before && slices.ContainsFunc(ports, func(port networkingv1.NetworkPolicyPort) bool {
			return port.Port != nil && port.Port.Type == intstr.String
		}) {
			r.riskf(riskNetwork, "NetworkPolicy %s/%s names ports of the control plane, and ours have other names. Give their numbers.",
				policy.Namespace, policy.Name)
		}
	}
	comparePeers := func(peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) {
		for _, peer := range peers {
			reaches := peer.NamespaceSelector == nil && local || peer.NamespaceSelector != nil && snapshot.Selects(peer.NamespaceSelector, namespaceLabels)
			if peer.IPBlock == nil && reaches {
				compare(peer.PodSelector, ports)
			}
		}
	}
	var inbound []networkingv1.NetworkPolicyPort
	for _, rule := range policy.Spec.Ingress {
		inbound = append(inbound, rule.Ports...)
		comparePeers(rule.From, nil)
	}
	for _, rule := range policy.Spec.Egress {
		comparePeers(rule.To, rule.Ports)
	}
	if local {
		compare(&policy.Spec.PodSelector, inbound)
	}
}
