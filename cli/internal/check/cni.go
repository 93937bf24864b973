package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/install"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
)

func (s *subject) installCNI() string {
	return install.CNICommand("install", quote(s.CNINamespace)) + " | kubectl apply -f -"
}

func (s *subject) renderCNI(ctx context.Context) (objects.List, error) {
	if !slices.Contains(s.Categories, CNI) {
		setup, setupErr := s.setup()
		if mesh, err := s.mesh(); (err != nil || !mesh.CNIEnabled) && (setupErr != nil || !setup.CNIEnabled) {
			return nil, skipf("the install does not use the CNI stage")
		}
	}
	expected, err := install.ExpectedCNI(ctx, s, s.CNINamespace)
	if errors.Is(err, stored.ErrCorrupt) {
		return nil, failf("%v; install the stage again, with its original flags", err).fixedBy(s.installCNI())
	}
	if apierrors.IsNotFound(err) {
		return nil, failf("no CNI stage is installed in namespace %s; a cluster admin installs it, or pass --cni-namespace", s.CNINamespace).fixedBy(s.installCNI())
	}
	return expected, err
}

// cniMatchesMesh compares what the plugin cannot learn from a pod.
func (s *subject) cniMatchesMesh(ctx context.Context) error {
	if _, err := s.expectedCNI(); err != nil {
		return err
	}
	mesh, err := s.mesh()
	if apierrors.IsNotFound(err) || err == nil && !mesh.CNIEnabled {
		return skipf("no control plane in namespace %s uses the CNI stage", s.Namespace)
	}
	plugin, _, pluginErr := install.CNISettings(ctx, s, s.CNINamespace)
	if err != nil || pluginErr != nil {
		return all(err, pluginErr)
	}
	var problems []error
	if ports := plugin.Proxy.Ports; ports != mesh.Proxy.Ports {
		problems = append(problems, failf("the plugin expects proxies on the ports %+v, and this control plane injects %+v; change them, then restart the meshed pods", ports, mesh.Proxy.Ports).
			fixedBy(s.repair(names.StageControlPlane, fmt.Sprintf("--set proxy.ports.inbound=%d,proxy.ports.outbound=%d,proxy.ports.control=%d,proxy.ports.admin=%d",
				ports.Inbound, ports.Outbound, ports.Control, ports.Admin))))
	}
	if ipv6 := plugin.ProxyInit.IPv6; ipv6 != mesh.ProxyInit.IPv6 {
		problems = append(problems, failf("proxyInit.ipv6 is %t for the plugin and %t for this control plane; change it, then restart the meshed pods", ipv6, !ipv6).
			fixedBy(s.repair(names.StageControlPlane, fmt.Sprintf("--set proxyInit.ipv6=%t", ipv6))))
	}
	return all(problems...)
}

func (s *subject) cniPods(ctx context.Context) error {
	expected, err := s.expectedCNI()
	return all(err, each(ofKind(expected, "DaemonSet"), func(object *unstructured.Unstructured) error {
		set, err := liveAs[appsv1.DaemonSet](ctx, s, object)
		if err != nil {
			return err
		}
		status := set.Status
		current := status.ObservedGeneration >= set.Generation
		if current && status.DesiredNumberScheduled == 0 {
			return failf("%s selects no node", objects.Describe(object)).fixedBy(kubectl("describe", "daemonset", set.Namespace, set.Name)).waiting(briefly)
		}
		if current && status.NumberReady == status.DesiredNumberScheduled && status.UpdatedNumberScheduled == status.DesiredNumberScheduled {
			return nil
		}
		pods, err := s.listPods(ctx, set.Namespace, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)})
		return all(err, failf("%s is ready on %d of %d nodes, and up to date on %d; pods on the others are not redirected to their proxy",
			objects.Describe(object), status.NumberReady, status.DesiredNumberScheduled, status.UpdatedNumberScheduled).
			fixedBy(kubectl("rollout status", "daemonset", set.Namespace, set.Name)).waiting(untilDeadline),
			each(pods, func(pod corev1.Pod) error {
				if podReady(&pod) {
					return nil
				}
				return s.whyNotReady(ctx, &pod, "")
			}))
	}))
}
