package inventory

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/names"
)

func TestAPodIsFinishedOnceItsOwnContainersAre(t *testing.T) {
	t.Parallel()
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	exited := func(code int32) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}
	}
	for _, tc := range []struct {
		policy corev1.RestartPolicy
		app    corev1.ContainerState
		want   bool
	}{
		{corev1.RestartPolicyNever, exited(1), true},
		{corev1.RestartPolicyOnFailure, exited(0), true},
		{corev1.RestartPolicyOnFailure, exited(1), false},
		{corev1.RestartPolicyAlways, exited(0), false},
		{corev1.RestartPolicyNever, running, false},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: tc.policy}, Status: corev1.PodStatus{
			Phase:             corev1.PodRunning,
			ContainerStatuses: []corev1.ContainerStatus{{Name: names.ProxyContainer, State: running}, {Name: "app", State: tc.app}},
		}}
		if cluster.Finished(pod) != tc.want {
			t.Errorf("got %v for %+v", !tc.want, tc)
		}
	}
}

func TestNoRestartLosesAPodOrItsWork(t *testing.T) {
	t.Parallel()
	for owner, want := range map[string]string{"": "| kubectl replace --force", "Job": "wait --for", "StatefulSet": "rollout restart"} {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "p"}}
		if owner != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: owner, Name: "o", Controller: new(true)}}
		}
		if got := RestartCommands([]corev1.Pod{pod}, RenewCommand); !strings.Contains(got, want) {
			t.Errorf("for the owner %q, got %s", owner, got)
		}
	}
}

func TestAManualSidecarIsReplacedAndNotRestarted(t *testing.T) {
	t.Parallel()
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "p", OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Name: "o", Controller: new(true)}},
		Labels:      map[string]string{names.LabelNamespace: "linkerd"},
		Annotations: map[string]string{"linkerd.io/created-by": "linkerd/cli 1"},
	}}
	if got := RestartCommands([]corev1.Pod{pod}, RenewCommand); !strings.Contains(got, "linkerd uninject - | linkerd inject") {
		t.Errorf("got %s", got)
	}
}
