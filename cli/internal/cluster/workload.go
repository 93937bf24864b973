package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
)

// Finished reports whether a pod's application has ended for good. The phase says so only once the sidecars have stopped too.
func Finished(pod *corev1.Pod) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return true
	}
	mayRun := func(status corev1.ContainerStatus) bool {
		if status.Name == names.ProxyContainer || status.Name == names.DebugContainer {
			return false
		}
		ended := status.State.Terminated
		return ended == nil || ended.ExitCode != 0 && pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
	}
	runsOnce := pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
	return runsOnce && len(pod.Status.ContainerStatuses) > 0 && !slices.ContainsFunc(pod.Status.ContainerStatuses, mayRun)
}
