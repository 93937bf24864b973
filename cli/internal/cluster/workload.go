package cluster

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WorkloadOf returns what a user edits or restarts to change a pod: its Deployment or other controller, or else the pod itself.
func WorkloadOf(pod *metav1.ObjectMeta) (kind, name string) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return "Pod", pod.Name
	}
	if deployment, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && owner.Kind == "ReplicaSet" {
		return "Deployment", deployment
	}
	return owner.Kind, owner.Name
}

// RestartCommand returns the kubectl command that replaces a pod, through its workload if it has one that rolls.
func RestartCommand(pod *corev1.Pod) string {
	if kind, name := WorkloadOf(&pod.ObjectMeta); kind == "Deployment" || kind == "StatefulSet" || kind == "DaemonSet" {
		return fmt.Sprintf("kubectl -n %s rollout restart %s/%s", pod.Namespace, strings.ToLower(kind), name)
	}
	return fmt.Sprintf("kubectl -n %s delete pod %s", pod.Namespace, pod.Name)
}
