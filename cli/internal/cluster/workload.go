package cluster

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RestartCommand returns the kubectl command that replaces a pod, through its workload if it has one that rolls.
func RestartCommand(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOf(pod); owner != nil {
		kind, name := owner.Kind, owner.Name
		if deployment, ok := strings.CutSuffix(name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && kind == "ReplicaSet" {
			kind, name = "Deployment", deployment
		}
		if kind == "Deployment" || kind == "StatefulSet" || kind == "DaemonSet" {
			return fmt.Sprintf("kubectl -n %s rollout restart %s/%s", pod.Namespace, strings.ToLower(kind), name)
		}
	}
	return fmt.Sprintf("kubectl -n %s delete pod %s", pod.Namespace, pod.Name)
}
