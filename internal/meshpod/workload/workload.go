// Package workload names what a pod belongs to, from the pod's own metadata and without looking anything up.
package workload

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Unfinished is the field selector of the pods that count. One that has finished has given up its address,
// though its status still shows it.
const Unfinished = "status.phase!=Succeeded,status.phase!=Failed"

// Of returns what a user edits or restarts to change a pod: its Deployment or other controller, or else the pod itself.
func Of(pod metav1.Object) (kind, name string) {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil {
		return "Pod", pod.GetName()
	}
	return Above(controller.Kind, controller.Name, pod.GetLabels())
}

// Above returns the Deployment of a pod's controller if that is one of its ReplicaSets, whose names end in the pod's template hash.
// It returns any other controller as it is.
func Above(kind, name string, podLabels map[string]string) (string, string) {
	hash := podLabels[appsv1.DefaultDeploymentUniqueLabelKey]
	if deployment, ok := strings.CutSuffix(name, "-"+hash); ok && kind == "ReplicaSet" && hash != "" && deployment != "" {
		return "Deployment", deployment
	}
	return kind, name
}

// CronJobOf returns the CronJob that made a Job, whose name then ends in the scheduled minute since 1970.
// The range is from 2020 to 2140, which leaves out a date such as 20261225.
func CronJobOf(job string) (cronJob string, ok bool) {
	dash := strings.LastIndexByte(job, '-')
	minute := job[dash+1:]
	if dash <= 0 || len(minute) != 8 || strings.Trim(minute, "0123456789") != "" || minute < "26297280" || minute >= "90000000" {
		return "", false
	}
	return job[:dash], true
}

// InMetrics names a pod's workload as the mesh's metrics do, with the kind in lower case.
// Package scrape has Prometheus work out the same.
func InMetrics(pod metav1.Object) (kind, name string) {
	if cronJob := pod.GetLabels()["linkerd.io/proxy-cronjob"]; cronJob != "" {
		return "cronjob", cronJob
	}
	kind, name = Of(pod)
	return strings.ToLower(kind), name
}
