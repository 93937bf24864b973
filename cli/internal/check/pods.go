package check

import (
	"context"
	"fmt"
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
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/names"
)

const (
	// unfinished selects the pods that run or are yet to.
	unfinished = "status.phase!=Succeeded,status.phase!=Failed"
	// startupTime is how long a running container may take to become ready before it counts as stuck.
	startupTime = 2 * time.Minute
	// tokenLifetime is how long the kubelet may keep a pod's token before it asks for another.
	tokenLifetime = time.Hour
)

func (s *subject) readPlanePods(ctx context.Context) ([]corev1.Pod, error) {
	options := metav1.ListOptions{FieldSelector: unfinished}
	if setup, err := s.setup(); err == nil && setup.Covers(s.Namespace) {
		options.LabelSelector = names.LabelComponent // there may be thousands of others
	}
	return s.listPods(ctx, s.Namespace, options)
}

// listPods leaves out the pods that are being deleted.
func (s *subject) listPods(ctx context.Context, namespace string, options metav1.ListOptions) ([]corev1.Pod, error) {
	list, err := s.client.CoreV1().Pods(namespace).List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), nil
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

func (s *subject) planePodsReady(ctx context.Context) error {
	expected, err := s.expectedPlane()
	if err != nil {
		return err
	}
	pods, err := s.planePods()
	if err != nil {
		return err
	}
	return each(ofKind(expected, "Deployment"), func(object *unstructured.Unstructured) error {
		deployment, err := liveAs[appsv1.Deployment](ctx, s, object)
		if err != nil {
			return err
		}
		own := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return !selects(deployment.Spec.Selector, pod.Labels) })
		if err := each(own, func(pod corev1.Pod) error { return s.replicaReady(ctx, object, deployment, &pod) }); err != nil {
			return err
		}
		return s.rolledOut(deployment, len(own))
	})
}

func (s *subject) rolledOut(deployment *appsv1.Deployment, pods int) error {
	name, status, replicas := "Deployment "+deployment.Namespace+"/"+deployment.Name, deployment.Status, ptr.Deref(deployment.Spec.Replicas, 1)
	on := func(verb string) string { return kubectl(verb, "deployment", deployment.Namespace, deployment.Name) }
	switch {
	case replicas == 0:
		return failf("%s is scaled to zero", name).fixedBy(s.repair(names.StageControlPlane))
	case status.ObservedGeneration >= deployment.Generation && status.UpdatedReplicas == replicas && status.Replicas == replicas && pods == int(replicas):
		return nil
	case deployment.Spec.Paused:
		return failf("%s is paused before the end of its rollout", name).fixedBy(on("rollout resume"))
	}
	for _, condition := range status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return failf("%s cannot create pods: %s", name, condition.Message).fixedBy(on("describe")).waiting(briefly)
		}
	}
	return failf("%s is rolling out: it has %d pods, of which %d are up to date, and wants %d", name, pods, status.UpdatedReplicas, replicas).
		fixedBy(on("rollout status")).waiting(untilDeadline)
}

func (s *subject) replicaReady(ctx context.Context, want *unstructured.Unstructured, deployment *appsv1.Deployment, pod *corev1.Pod) error {
	if podReady(pod) {
		return s.tokenAlive(ctx, deployment, pod)
	}
	problem := s.whyNotReady(ctx, pod, "")
	if len(pod.Spec.Containers) > 0 && pod.Spec.Containers[0].Image != deployment.Spec.Template.Spec.Containers[0].Image {
		return problem.waiting(untilDeadline) // it is about to be replaced
	}
	live, err := s.Get(ctx, want)
	switch {
	case err == nil && changed(want, live):
		problem.fix = []string{s.repair(names.StageControlPlane)}
	case strings.Contains(problem.text, notReadyYet) && failed(s.issuerProblem()):
		problem.fix = s.issuerFixOr(problem.fix...)
	case strings.Contains(problem.text, cannotPull):
		return all(problem, notef("load the image into the cluster, or push it to a registry and upgrade with --controller-image or --registry"))
	case err == nil:
		if undo := removeFields(live, drift.PodAdditions(want, live)); len(undo) > 0 {
			problem.fix = undo
			return all(problem, notef("the fix removes what was added to Deployment %s by hand, which is the likely cause", deployment.Name))
		}
	}
	return problem
}

// tokenAlive finds a pod that outlived its ServiceAccount. It looks ready, and the API server refuses all it asks.
func (s *subject) tokenAlive(ctx context.Context, deployment *appsv1.Deployment, pod *corev1.Pod) error {
	account, err := s.Get(ctx, objects.Reference(corev1.SchemeGroupVersion.WithKind("ServiceAccount"), pod.Namespace, pod.Spec.ServiceAccountName))
	if err != nil {
		return nil //nolint:nilerr // control-plane-objects reports the account
	}
	if created := account.GetCreationTimestamp(); pod.CreationTimestamp.Before(&created) && s.now().Sub(created.Time) < tokenLifetime {
		problem := failf("pod %s/%s holds a token of a ServiceAccount that has since been deleted and made again", pod.Namespace, pod.Name).
			fixedBy(kubectl("rollout restart", "deployment", deployment.Namespace, deployment.Name))
		if s.rolledOut(deployment, int(ptr.Deref(deployment.Spec.Replicas, 1))) != nil {
			return problem.waiting(untilDeadline)
		}
		return problem.waiting(briefly)
	}
	return nil
}

const (
	cannotPull  = "cannot pull image"
	notReadyYet = "runs but is not ready"
)

// whyNotReady explains a pod that is not ready, or the named container of it, with what else holds that up.
func (s *subject) whyNotReady(ctx context.Context, pod *corev1.Pod, container string) *finding {
	name := "pod " + pod.Namespace + "/" + pod.Name
	describe := kubectl("describe", "pod", pod.Namespace, pod.Name)
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return failf("%s cannot be scheduled: %s", name, condition.Message).fixedBy(describe).waiting(s.patienceSince(pod.CreationTimestamp))
		}
	}
	// A container that runs may only be waiting for one that cannot, as a gateway does for Prometheus.
	var running *finding
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Ready {
			continue
		}
		if problem := s.whyContainerNotReady(ctx, pod, status); problem != nil {
			problem.text = name + ": " + problem.text
			if status.State.Running == nil {
				return problem
			}
			if running == nil {
				running = problem
			}
		}
		if status.Name == container {
			break
		}
	}
	if running != nil {
		return running
	}
	return failf("%s is not ready: it is %s", name, strings.ToLower(string(pod.Status.Phase))).fixedBy(describe).waiting(s.patienceSince(pod.CreationTimestamp))
}

func (s *subject) whyContainerNotReady(ctx context.Context, pod *corev1.Pod, status corev1.ContainerStatus) *finding {
	describe := kubectl("describe", "pod", pod.Namespace, pod.Name)
	logs := kubectl("logs", "pod", pod.Namespace, pod.Name) + " -c " + status.Name
	waiting := ptr.Deref(status.State.Waiting, corev1.ContainerStateWaiting{})
	// What an application says as it fails may hold its secrets, and this output goes into logs and bug reports.
	repeat := func(said string) string {
		if !cluster.IsOurs(pod.Labels) && !cluster.IsInjected(status.Name) {
			return ""
		}
		return ": " + said
	}
	switch last := status.LastTerminationState.Terminated; {
	case waiting.Reason == "ErrImageNeverPull" || waiting.Reason == "InvalidImageName":
		return failf("%s %s: %s", cannotPull, status.Image, waiting.Message).fixedBy(describe)
	case waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff":
		return failf("%s %s: %s", cannotPull, status.Image, waiting.Message).fixedBy(describe).waiting(briefly)
	case last != nil && (status.State.Running == nil || status.RestartCount > 1):
		return failf("container %s keeps exiting, with status %d (%s)%s", status.Name, last.ExitCode, last.Reason, repeat(lastWords(last.Message))).
			fixedBy(logs + " --previous").waiting(briefly)
	case strings.HasSuffix(waiting.Reason, "Error"):
		return failf("container %s cannot start (%s)%s", status.Name, waiting.Reason, repeat(waiting.Message)).fixedBy(describe).waiting(briefly)
	case status.State.Running != nil:
		return failf("container %s %s%s", status.Name, notReadyYet, s.ownReason(ctx, pod)).
			fixedBy(logs).waiting(s.patienceSince(status.State.Running.StartedAt))
	}
	return nil
}

// lastWords returns the line of a termination message that says most: the start of a Go crash, or else the last.
func lastWords(message string) (line string) {
	for line = range strings.Lines(strings.TrimSpace(message)) {
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			break
		}
	}
	return strings.TrimSpace(line)
}

// ownReason asks a controller why it is not ready.
func (s *subject) ownReason(ctx context.Context, pod *corev1.Pod) string {
	port, ok := cluster.NamedPort("admin", pod.Spec.Containers...)
	if !ok || pod.Labels[names.LabelComponent] == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	_, err := s.client.GetFromPod(ctx, pod.Namespace, pod.Name, port, "/ready")
	if _, reason, ok := strings.Cut(fmt.Sprint(err), "Service Unavailable: "); ok {
		return ": " + strings.ReplaceAll(reason, "\n", "; ")
	}
	return ""
}

func (s *subject) patienceSince(start metav1.Time) patience {
	if s.now().Sub(start.Time) < startupTime {
		return untilDeadline
	}
	return briefly
}

func (s *subject) planeEndpoints(ctx context.Context) error {
	expected, err := s.expectedPlane()
	if err != nil {
		return err
	}
	list, err := s.client.DiscoveryV1().EndpointSlices(s.Namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + " in (" + namesOf(ofKind(expected, "Service")) + ")"})
	if err != nil {
		return err
	}
	return each(ofKind(expected, "Service"), func(service *unstructured.Unstructured) error {
		for _, slice := range list.Items {
			if slice.Labels[discoveryv1.LabelServiceName] == service.GetName() && len(slice.Ports) > 0 &&
				slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }) {
				return nil
			}
		}
		problem := failf("%s has no ready endpoint", objects.Describe(service)).waiting(briefly)
		if live, err := s.Get(ctx, service); err == nil {
			problem = problem.fixedBy(removeFields(service, pointers(service, live, drift.Added))...)
		}
		return problem.fixedBy(s.repair(names.StageControlPlane))
	})
}

func namesOf(list objects.List) string {
	var all []string
	for _, object := range list {
		all = append(all, object.GetName())
	}
	return strings.Join(all, ",")
}
