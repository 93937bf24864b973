// Package readiness explains why a pod is not ready.
package readiness

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/names"
)

// startupTime is how long a running container may take to become ready before it counts as stuck.
const startupTime = 2 * time.Minute

// These phrases mark the causes for which a caller has a better fix.
const (
	CannotPull  = "cannot pull image"
	NotReadyYet = "runs but is not ready"
)

// Ready reports whether a pod has the condition Ready.
func Ready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Explain explains a pod that is not ready, or the named container of it, with what else holds that up.
func Explain(ctx context.Context, s *snapshot.Snapshot, pod *corev1.Pod, container string) *finding.Finding {
	name := "pod " + pod.Namespace + "/" + pod.Name
	describe := remedy.On("describe", "pod", pod.Namespace, pod.Name)
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return finding.Failf("%s cannot be scheduled: %s", name, condition.Message).FixedBy(describe).
				Retried(retrySince(s, pod.CreationTimestamp))
		}
	}
	// A container that runs may only be waiting for one that cannot, as a gateway does for Prometheus.
	var running *finding.Finding
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Ready {
			continue
		}
		if problem := whyContainerNotReady(ctx, s, pod, status); problem != nil {
			problem.Text = name + ": " + problem.Text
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
	return finding.Failf("%s is not ready: it is %s", name, strings.ToLower(string(pod.Status.Phase))).FixedBy(describe).
		Retried(retrySince(s, pod.CreationTimestamp))
}

func whyContainerNotReady(ctx context.Context, s *snapshot.Snapshot, pod *corev1.Pod, status corev1.ContainerStatus) *finding.Finding {
	describe := remedy.On("describe", "pod", pod.Namespace, pod.Name)
	logs := remedy.Logs(pod, status.Name)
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
		return finding.Failf("%s %s: %s", CannotPull, status.Image, waiting.Message).FixedBy(describe)
	case waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff":
		return finding.Failf("%s %s: %s", CannotPull, status.Image, waiting.Message).FixedBy(describe).Retried(finding.RetryBriefly)
	case last != nil && (status.State.Running == nil || status.RestartCount > 1):
		return finding.Failf("container %s keeps exiting, with status %d (%s)%s", status.Name, last.ExitCode, last.Reason,
			repeat(terminationCause(last.Message))).
			FixedBy(logs.With("--previous")).Retried(finding.RetryBriefly)
	case strings.HasSuffix(waiting.Reason, "Error"):
		return finding.Failf("container %s cannot start (%s)%s", status.Name, waiting.Reason, repeat(waiting.Message)).FixedBy(describe).
			Retried(finding.RetryBriefly)
	case status.State.Running != nil:
		return finding.Failf("container %s %s%s", status.Name, NotReadyYet, reportedReason(ctx, s, pod)).
			FixedBy(logs).Retried(retrySince(s, status.State.Running.StartedAt))
	}
	return nil
}

// terminationCause returns the line of a termination message that says most: the start of a Go crash, or else the last.
func terminationCause(message string) (line string) {
	for line = range strings.Lines(strings.TrimSpace(message)) {
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			break
		}
	}
	return strings.TrimSpace(line)
}

// reportedReason asks a controller why it is not ready.
func reportedReason(ctx context.Context, s *snapshot.Snapshot, pod *corev1.Pod) string {
	port, ok := cluster.NamedPort("admin", pod.Spec.Containers...)
	if !ok || pod.Labels[names.LabelComponent] == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, snapshot.AnswerTime)
	defer cancel()
	_, err := s.Client.GetFromPod(ctx, pod.Namespace, pod.Name, port, "/ready")
	if _, reason, ok := strings.Cut(fmt.Sprint(err), "Service Unavailable: "); ok {
		return ": " + strings.ReplaceAll(reason, "\n", "; ")
	}
	return ""
}

func retrySince(s *snapshot.Snapshot, start metav1.Time) finding.Retry {
	if s.Now().Sub(start.Time) < startupTime {
		return finding.RetryUntilDeadline
	}
	return finding.RetryBriefly
}
