// Package workload names what a pod belongs to, as the mesh's metrics do.
package workload

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Unfinished is the field selector of the pods that count. One that has finished has given up its address,
// though its status still shows it.
const Unfinished = "status.phase!=Succeeded,status.phase!=Failed"

// Of names a pod's workload without looking it up: a Deployment's ReplicaSets end in the pod's template hash.
// The kind is in lower case. Package scrape has Prometheus work out the same.
func Of(pod metav1.Object) (kind, name string) {
	if cronJob := pod.GetLabels()["linkerd.io/proxy-cronjob"]; cronJob != "" {
		return "cronjob", cronJob
	}
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil {
		return "pod", pod.GetName()
	}
	if hash := pod.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey]; controller.Kind == "ReplicaSet" && hash != "" {
		if deployment, ok := strings.CutSuffix(controller.Name, "-"+hash); ok {
			return "deployment", deployment
		}
	}
	return strings.ToLower(controller.Kind), controller.Name
}
