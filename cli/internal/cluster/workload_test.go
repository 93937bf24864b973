package cluster

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
)

func TestFinished(t *testing.T) {
	exited := func(code int32) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}
	}
	for _, c := range []struct {
		policy corev1.RestartPolicy
		app    corev1.ContainerState
		want   bool
	}{
		{corev1.RestartPolicyNever, exited(1), true},
		{corev1.RestartPolicyOnFailure, exited(0), true},
		{corev1.RestartPolicyOnFailure, exited(1), false},
		{corev1.RestartPolicyAlways, exited(0), false},
		{corev1.RestartPolicyNever, corev1.ContainerState{}, false},
	} {
		statuses := []corev1.ContainerStatus{{Name: names.ProxyContainer}, {Name: "app", State: c.app}}
		pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: c.policy}, Status: corev1.PodStatus{ContainerStatuses: statuses}}
		if Finished(pod) != c.want {
			t.Errorf("%s, %+v: want %t", c.policy, c.app.Terminated, c.want)
		}
	}
}
