package readiness

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"example.com/linkerd/cli/internal/check/snapshot"
)

func TestAContainerThatCannotRunIsBlamedBeforeOneThatWaitsForIt(t *testing.T) {
	s := &snapshot.Snapshot{Options: snapshot.Options{Clock: clock.RealClock{}}, Skew: func() (time.Duration, error) { return 0, nil }}
	for _, c := range []struct{ reason, container, want string }{
		{"ErrImagePull", "", "cannot pull image stock"},
		{"PodInitializing", "", "container sidecar runs but is not ready"},
		{"ErrImagePull", "sidecar", "container sidecar runs but is not ready"},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{
			InitContainerStatuses: []corev1.ContainerStatus{
				{Name: "sidecar", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
			},
			ContainerStatuses: []corev1.ContainerStatus{
				{Name: "main", Image: "stock", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: c.reason}}},
			},
		}}
		if got := Explain(t.Context(), s, pod, c.container).Text; !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestOnlyTheMeshsContainersAreQuoted(t *testing.T) {
	s := &snapshot.Snapshot{Options: snapshot.Options{Clock: clock.RealClock{}}}
	for container, quoted := range map[string]bool{"linkerd-proxy": true, "app": false} {
		for _, status := range []corev1.ContainerStatus{
			{Name: container, LastTerminationState: corev1.ContainerState{
				Terminated: &corev1.ContainerStateTerminated{Message: "a\npanic: said\n\tmain.go:1\n"},
			}},
			{Name: container, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "RunContainerError",
				Message: "said"}}},
		} {
			if got := whyContainerNotReady(t.Context(), s, &corev1.Pod{}, status).Text; strings.HasSuffix(got, ": said") != quoted {
				t.Errorf("%s: %s", container, got)
			}
		}
	}
}
