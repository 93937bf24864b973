// Package dryrun sends pods through admission without creating them.
package dryrun

import (
	"context"
	"errors"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/names"
)

// Pod returns a pod that asks for a proxy, and that no Pod Security level or quota rule objects to.
func Pod(namespace string) *corev1.Pod {
	small := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("16Mi")}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "linkerd-probe-", Namespace: namespace, Annotations: map[string]string{names.Inject: "enabled"},
		},
		Spec: corev1.PodSpec{
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "probe", Image: "registry.k8s.io/pause:3.10",
				Resources: corev1.ResourceRequirements{Requests: small, Limits: small},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

// Admit sends a pod through admission as a dry run, and reports whether it came back with a proxy.
func Admit(ctx context.Context, s *snapshot.Snapshot, pod *corev1.Pod) (injected bool, err error) {
	admitted, err := s.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err == nil && cluster.ProxyContainer(admitted) != nil, err
}

// Undecided reports a dry run on which admission gave no verdict. A webhook that fails or refuses is one, whatever its code.
func Undecided(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err != nil
	}
	code := status.ErrStatus.Code
	return (code == http.StatusTooManyRequests || code >= http.StatusInternalServerError) && !strings.Contains(status.Error(), `webhook "`)
}
