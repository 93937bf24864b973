package remedy

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
)

const (
	annotationCreatedBy = "linkerd.io/created-by"
	// annotationUndo is where injection records what uninject takes off again.
	annotationUndo = "linkerd.io/undo"
)

// TemplatePath returns where a kind of workload keeps its pod template. A Pod is its own.
func TemplatePath(kind string) []string {
	switch kind {
	case "Pod":
		return nil
	case "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template"}
	}
	return []string{"spec", "template"}
}

// AnnotationPatch returns the merge patch that sets one annotation on the pods of a kind of workload.
func AnnotationPatch(kind, key, value string) string {
	patch := map[string]any{}
	_ = unstructured.SetNestedField(patch, value, append(TemplatePath(kind), "metadata", "annotations", key)...) // the map is empty
	text, _ := json.Marshal(patch)
	return string(text)
}

// InjectedManually reports whether a pod's proxy is written in its manifest, where no restart changes it.
func InjectedManually(pod *metav1.ObjectMeta) bool {
	return strings.HasPrefix(pod.Annotations[annotationCreatedBy], "linkerd/cli")
}

// Renew returns the command that replaces a pod by one with the proxy that it would get now.
// namespace holds the annotations of the pod's namespace, if they are known.
func Renew(pod *metav1.ObjectMeta, namespace map[string]string) Command {
	kind, _ := manifestOf(pod)
	if !holdsProxy(pod) {
		return restart(pod)
	}
	var steps []Command
	inject := Linkerd("inject")
	if InjectedManually(pod) {
		inject = inject.With("-l", pod.Labels[names.LabelNamespace], "--manual")
		if undo, needed := undoKeepingFlags(pod, namespace); needed {
			steps = append(steps, patchLocally(AnnotationPatch(kind, annotationUndo, undo)))
		}
	}
	if pod.Annotations[names.Inject] == "ingress" {
		inject = inject.With("--ingress")
	}
	return Rewrite(pod, append(steps, Linkerd("uninject", "-"), inject.With("-"))...)
}

// Unmesh returns the command that replaces a pod by one without its proxy, once no webhook adds one.
func Unmesh(pod *metav1.ObjectMeta) Command {
	if !holdsProxy(pod) {
		return restart(pod)
	}
	return Rewrite(pod, Linkerd("uninject", "-"))
}

// Rewrite returns the pipeline that passes the manifest behind a pod through filters, and stores the result.
func Rewrite(pod *metav1.ObjectMeta, filters ...Command) Command {
	kind, name := manifestOf(pod)
	// An apply would keep the old sidecar's variables, unless the last change was an apply too.
	store := Kubectl("replace", "-f", "-")
	if kind == "Pod" {
		// The pod is deleted before the new one is tried, so a copy is kept. No pod can be created with what kubectl debug added.
		keep := Command{{program: "tee", args: []string{"~/" + quote("pod-"+pod.Namespace+"-"+name+".yaml")}}}
		store = patchLocally(`{"spec":{"ephemeralContainers":null}}`).Pipe(keep, Kubectl("replace", "--force", "-f", "-"))
	}
	return kubectl(pod, "get", kind, name).With("-o", "yaml").Pipe(filters...).Pipe(store)
}

// manifestOf returns the object in which a pod's spec is written.
func manifestOf(pod *metav1.ObjectMeta) (kind, name string) {
	kind, name = workload.Of(pod)
	if owner, cronJob := workload.InMetrics(pod); kind == "Job" && owner == "cronjob" {
		return "CronJob", cronJob
	}
	return kind, name
}

// holdsProxy reports whether the proxy is part of a manifest that can be rewritten. A Job's template cannot.
func holdsProxy(pod *metav1.ObjectMeta) bool {
	kind, _ := manifestOf(pod)
	return pod.Labels[names.LabelNamespace] != "" && (kind == "Pod" || kind != "Job" && InjectedManually(pod))
}

func restart(pod *metav1.ObjectMeta) Command {
	switch kind, name := workload.Of(pod); kind {
	case "Deployment", "StatefulSet", "DaemonSet":
		return kubectl(pod, "rollout restart", kind, name)
	case "Pod":
		// Nothing would bring back a bare pod that was only deleted.
		return Rewrite(pod)
	case "Job":
		// Deleting the pod would lose its work, and may fail the Job.
		return kubectl(pod, "wait --for condition=complete --timeout 1h", kind, name)
	}
	return Kubectl("-n", pod.Namespace, "delete", "pod", pod.Name)
}

func kubectl(pod *metav1.ObjectMeta, verb, kind, name string) Command {
	return Kubectl("-n", pod.Namespace).With(strings.Fields(verb)...).With(strings.ToLower(kind) + "/" + name)
}

// undoKeepingFlags returns an undo record with which uninject leaves the settings in place. It is needed
// if one of them did not come from the namespace, since that may be a flag of inject, such as a strict policy.
func undoKeepingFlags(pod *metav1.ObjectMeta, namespace map[string]string) (undo string, needed bool) {
	var changed struct {
		Added       []string          `json:"added"`
		Annotations map[string]string `json:"annotations"`
	}
	var rest map[string]json.RawMessage
	text := []byte(pod.Annotations[annotationUndo])
	if json.Unmarshal(text, &changed) != nil || json.Unmarshal(text, &rest) != nil {
		return "", false
	}
	for key, value := range pod.Annotations {
		_, overwritten := changed.Annotations[key]
		isSetting := strings.HasPrefix(key, "config.") && (overwritten || slices.Contains(changed.Added, key))
		needed = needed || isSetting && namespace[key] != value
	}
	delete(rest, "added")
	delete(rest, "annotations")
	text, _ = json.Marshal(rest) // it came from JSON
	return string(text), needed
}

// KeepFlags returns a pod as Renew hands it to uninject.
func KeepFlags(pod *corev1.Pod, namespace map[string]string) *corev1.Pod {
	undo, needed := undoKeepingFlags(&pod.ObjectMeta, namespace)
	if !needed || !InjectedManually(&pod.ObjectMeta) {
		return pod
	}
	pod = pod.DeepCopy()
	pod.Annotations[annotationUndo] = undo
	return pod
}
