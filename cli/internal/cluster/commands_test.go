package cluster

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
)

func TestRenewCommandLosesNothing(t *testing.T) {
	const manual = "linkerd/cli 1"
	for _, c := range []struct{ owner, createdBy, mode, cronJob, want string }{
		{"StatefulSet", "", "", "", "kubectl -n n rollout restart statefulset/w"},
		{"ReplicaSet", "", "", "", "kubectl -n n delete pod p"},
		{"Job", "", "", "c", "kubectl -n n wait --for condition=complete --timeout 1h job/w"},
		{"Job", manual, "", "", "kubectl -n n wait --for condition=complete --timeout 1h job/w"},
		{
			"Job", manual, "", "c",
			"kubectl -n n get cronjob/c -o yaml | linkerd uninject - | linkerd inject -l m --manual - | kubectl replace -f -",
		},
		{
			"", "", "ingress", "",
			"kubectl -n n get pod/p -o yaml | linkerd uninject - | linkerd inject --ingress - | kubectl replace --force -f -",
		},
	} {
		pod := &metav1.ObjectMeta{
			Namespace: "n", Name: "p",
			Labels:      map[string]string{names.LabelNamespace: "m", labelCronJob: c.cronJob},
			Annotations: map[string]string{annotationCreatedBy: c.createdBy, names.Inject: c.mode},
		}
		if c.owner != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: c.owner, Name: "w", Controller: new(true)}}
		}
		if got := RenewCommand(pod, nil); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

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
