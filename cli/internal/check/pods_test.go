package check

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
)

func TestAContainerThatCannotRunIsBlamedBeforeOneThatWaitsForIt(t *testing.T) {
	s := &subject{Options: Options{Clock: clock.RealClock{}}, skew: func() (time.Duration, error) { return 0, nil }}
	for _, c := range []struct{ reason, container, want string }{
		{"ErrImagePull", "", "cannot pull image stock"},
		{"PodInitializing", "", "container sidecar runs but is not ready"},
		{"ErrImagePull", "sidecar", "container sidecar runs but is not ready"},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{
			InitContainerStatuses: []corev1.ContainerStatus{{Name: "sidecar", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
			ContainerStatuses:     []corev1.ContainerStatus{{Name: "main", Image: "stock", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: c.reason}}}},
		}}
		if got := s.whyNotReady(t.Context(), pod, c.container).text; !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
