package controlplane

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"example.com/linkerd/cli/internal/check/drift"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/readiness"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/check/stages"
	"example.com/linkerd/cli/internal/check/trust"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/names"
)

// tokenLifetime is how long the kubelet may keep a pod's token before it asks for another.
const tokenLifetime = time.Hour

func planePodsReady(ctx context.Context, s *snapshot.Snapshot) error {
	expected, err := s.ExpectedPlane()
	if err != nil {
		return err
	}
	pods, err := s.PlanePods()
	if err != nil {
		return err
	}
	return finding.Each(snapshot.OfKind(expected, "Deployment"), func(object *unstructured.Unstructured) error {
		deployment, err := snapshot.LiveAs[appsv1.Deployment](ctx, s, object)
		if err != nil {
			return err
		}
		own := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
			return !snapshot.Selects(deployment.Spec.Selector, pod.Labels)
		})
		if err := finding.Each(own, func(pod corev1.Pod) error { return replicaReady(ctx, s, object, deployment, &pod) }); err != nil {
			return err
		}
		return rolledOut(s, deployment, len(own))
	})
}

func rolledOut(s *snapshot.Snapshot, deployment *appsv1.Deployment, pods int) error {
	name, status, replicas := "Deployment "+deployment.Namespace+"/"+deployment.Name, deployment.Status,
		ptr.Deref(deployment.Spec.Replicas, 1)
	on := func(verb string) remedy.Command {
		return remedy.On(verb, "deployment", deployment.Namespace, deployment.Name)
	}
	switch {
	case replicas == 0:
		return finding.Failf("%s is scaled to zero", name).FixedBy(s.Repair(names.StageControlPlane))
	case status.ObservedGeneration >= deployment.Generation && status.UpdatedReplicas == replicas && status.Replicas == replicas &&
		pods == int(replicas):
		return nil
	case deployment.Spec.Paused:
		return finding.Failf("%s is paused before the end of its rollout", name).FixedBy(on("rollout resume"))
	}
	for _, condition := range status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return finding.Failf("%s cannot create pods: %s", name, condition.Message).FixedBy(on("describe")).Retried(finding.RetryBriefly)
		}
	}
	return finding.Failf("%s is rolling out: it has %d pods, of which %d are up to date, and wants %d", name, pods, status.UpdatedReplicas,
		replicas).
		FixedBy(on("rollout status")).Retried(finding.RetryUntilDeadline)
}

func replicaReady(
	ctx context.Context, s *snapshot.Snapshot, want *unstructured.Unstructured, deployment *appsv1.Deployment, pod *corev1.Pod,
) error {
	if readiness.Ready(pod) {
		return tokenAlive(ctx, s, deployment, pod)
	}
	problem := readiness.Explain(ctx, s, pod, "")
	if len(pod.Spec.Containers) > 0 && pod.Spec.Containers[0].Image != deployment.Spec.Template.Spec.Containers[0].Image {
		return problem.Retried(finding.RetryUntilDeadline) // it is about to be replaced
	}
	live, err := s.Get(ctx, want)
	switch {
	case err == nil && stages.Changed(want, live):
		problem.Fix = []remedy.Command{s.Repair(names.StageControlPlane)}
	case strings.Contains(problem.Text, readiness.NotReadyYet) && finding.Failed(trust.IssuerProblem(ctx, s)):
		problem.Fix = trust.IssuerFixOr(ctx, s, problem.Fix...)
	case strings.Contains(problem.Text, readiness.CannotPull):
		return finding.All(problem, finding.Notef("load the image into the cluster, or push it to a registry and upgrade with "+
			"--controller-image or --registry"))
	case err == nil:
		if undo := remedy.RemoveFields(live, drift.PodAdditions(want, live)); len(undo) > 0 {
			problem.Fix = undo
			return finding.All(problem, finding.Notef("the fix removes what was added to Deployment %s by hand, which is the likely cause",
				deployment.Name))
		}
	}
	return problem
}

// tokenAlive finds a pod that outlived its ServiceAccount. It looks ready, and the API server refuses all it asks.
func tokenAlive(ctx context.Context, s *snapshot.Snapshot, deployment *appsv1.Deployment, pod *corev1.Pod) error {
	account, err := s.Get(ctx, snapshot.CoreObject("ServiceAccount", pod.Namespace, pod.Spec.ServiceAccountName))
	if err != nil {
		return nil //nolint:nilerr // control-plane-objects reports the account
	}
	if created := account.GetCreationTimestamp(); pod.CreationTimestamp.Before(&created) && s.Now().Sub(created.Time) < tokenLifetime {
		problem := finding.Failf("pod %s/%s holds a token of a ServiceAccount that has since been deleted and made again", pod.Namespace,
			pod.Name).
			FixedBy(remedy.On("rollout restart", "deployment", deployment.Namespace, deployment.Name))
		if rolledOut(s, deployment, int(ptr.Deref(deployment.Spec.Replicas, 1))) != nil {
			return problem.Retried(finding.RetryUntilDeadline)
		}
		return problem.Retried(finding.RetryBriefly)
	}
	return nil
}

func planeEndpoints(ctx context.Context, s *snapshot.Snapshot) error {
	expected, err := s.ExpectedPlane()
	if err != nil {
		return err
	}
	list, err := s.Client.DiscoveryV1().EndpointSlices(s.Namespace).
		List(ctx, metav1.ListOptions{
			LabelSelector: discoveryv1.LabelServiceName + " in (" + namesOf(snapshot.OfKind(expected, "Service")) + ")",
		})
	if err != nil {
		return err
	}
	return finding.Each(snapshot.OfKind(expected, "Service"), func(service *unstructured.Unstructured) error {
		for _, slice := range list.Items {
			if slice.Labels[discoveryv1.LabelServiceName] == service.GetName() && len(slice.Ports) > 0 &&
				slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }) {
				return nil
			}
		}
		problem := finding.Failf("%s has no ready endpoint", objects.Describe(service)).Retried(finding.RetryBriefly)
		if live, err := s.Get(ctx, service); err == nil {
			problem = problem.FixedBy(remedy.RemoveFields(service, stages.Pointers(service, live, drift.Added))...)
		}
		return problem.FixedBy(s.Repair(names.StageControlPlane))
	})
}

func namesOf(list objects.List) string {
	var all []string
	for _, object := range list {
		all = append(all, object.GetName())
	}
	return strings.Join(all, ",")
}
