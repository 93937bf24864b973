package check

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
)

func (s *subject) installCNI() string {
	return "linkerd install cni --cni-namespace " + quote(s.CNINamespace) + " | kubectl apply -f -"
}

func (s *subject) renderCNI(ctx context.Context) (objects.List, error) {
	if !slices.Contains(s.Categories, CNI) {
		setup, setupErr := s.setup()
		if mesh, err := s.mesh(); (err != nil || !mesh.CNIEnabled) && (setupErr != nil || !setup.CNIEnabled) {
			return nil, skipf("the install does not use the CNI stage")
		}
	}
	expected := objects.List{objects.Reference(appsv1.SchemeGroupVersion.WithKind("DaemonSet"), s.CNINamespace, "linkerd-cni")}
	_, err := s.Get(ctx, expected[0])
	if apierrors.IsNotFound(err) {
		return nil, failf("no CNI stage is installed in namespace %s; a cluster admin installs it, or pass --cni-namespace", s.CNINamespace).fixedBy(s.installCNI())
	}
	return expected, err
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
