// Package cni checks the CNI stage.
package cni

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/networks"
	"example.com/linkerd/cli/internal/check/readiness"
	"example.com/linkerd/cli/internal/check/rule"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/check/stages"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/names"
)

const repairDaemonSet = "linkerd-cni-repair"

// Checks returns the category's checks, each after those that it needs.
func Checks() []rule.Check {
	return []rule.Check{
		rule.AfterMove("cni-objects", "every CNI object exists", stages.Check(names.StageCNI, stages.ObjectsExist), "api-reachable"),
		rule.AfterMove("cni-drift", "the CNI objects are as they were rendered", stages.Check(names.StageCNI, stages.ObjectsUnchanged),
			"cni-objects"),
		rule.AfterMove("cni-pods", "the CNI plugin is ready on every node", cniPods, "cni-objects"),
		rule.AfterMove("cni-settings", "the CNI plugin's ports and IP families fit the control plane and the cluster", cniMatchesMesh, "cni-objects"),
	}
}

// cniMatchesMesh compares what the plugin cannot learn from a pod.
func cniMatchesMesh(ctx context.Context, s *snapshot.Snapshot) error {
	if _, err := s.ExpectedCNI(); err != nil {
		return err
	}
	plugin, _, pluginErr := s.CNISettings(ctx)
	// Where the plugin is the one that does not fit the cluster, the control plane must not be told to follow it.
	if pluginErr == nil {
		if unfit := networks.CheckCNI(ctx, s, plugin.ProxyInit.IPv6); finding.Failed(unfit) {
			return unfit
		}
	}
	mesh, err := s.Mesh()
	if apierrors.IsNotFound(err) || err == nil && !mesh.CNIEnabled {
		return finding.Skipf("no control plane in namespace %s uses the CNI stage", s.Namespace)
	}
	if err != nil || pluginErr != nil {
		return finding.All(err, pluginErr)
	}
	var problems []error
	if ports := plugin.Proxy.Ports; ports != mesh.Proxy.Ports {
		problems = append(problems, finding.Failf("the plugin expects proxies on the ports %+v, and this control plane injects %+v; "+
			"change them, then restart the meshed pods", ports, mesh.Proxy.Ports).
			FixedBy(s.Repair(names.StageControlPlane,
				remedy.Set(fmt.Sprintf("proxy.ports.inbound=%d,proxy.ports.outbound=%d,proxy.ports.control=%d,proxy.ports.admin=%d",
					ports.Inbound, ports.Outbound, ports.Control, ports.Admin)))))
	}
	if ipv6 := plugin.ProxyInit.IPv6; ipv6 != mesh.ProxyInit.IPv6 {
		problems = append(problems, finding.Failf("proxyInit.ipv6 is %t for the plugin and %t for this control plane; change it, "+
			"then restart the meshed pods", ipv6, !ipv6).
			FixedBy(s.Repair(names.StageControlPlane, remedy.Set(fmt.Sprintf("proxyInit.ipv6=%t", ipv6)))))
	}
	return finding.All(problems...)
}

func cniPods(ctx context.Context, s *snapshot.Snapshot) error {
	expected, err := s.ExpectedCNI()
	return finding.All(err, finding.Each(snapshot.OfKind(expected, "DaemonSet"), func(object *unstructured.Unstructured) error {
		set, err := snapshot.LiveAs[appsv1.DaemonSet](ctx, s, object)
		if err != nil {
			return err
		}
		status := set.Status
		current := status.ObservedGeneration >= set.Generation
		if current && status.DesiredNumberScheduled == 0 {
			return finding.Failf("%s selects no node", objects.Describe(object)).
				FixedBy(remedy.On("describe", "daemonset", set.Namespace, set.Name)).Retried(finding.RetryBriefly)
		}
		if current && status.NumberReady == status.DesiredNumberScheduled &&
			status.UpdatedNumberScheduled == status.DesiredNumberScheduled {
			return nil
		}
		pods, err := s.ListPods(ctx, set.Namespace, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)})
		effect := "pods on the others are not redirected to their proxy"
		if set.Name == repairDaemonSet {
			effect = "on the others, pods that started before the plugin are not replaced"
		}
		return finding.All(err, finding.Failf("%s is ready on %d of %d nodes, and up to date on %d; %s",
			objects.Describe(object), status.NumberReady, status.DesiredNumberScheduled, status.UpdatedNumberScheduled, effect).
			FixedBy(remedy.On("rollout status", "daemonset", set.Namespace, set.Name)).Retried(finding.RetryUntilDeadline),
			finding.Each(pods, func(pod corev1.Pod) error {
				if readiness.Ready(&pod) {
					return nil
				}
				return readiness.Explain(ctx, s, &pod, "")
			}))
	}))
}
