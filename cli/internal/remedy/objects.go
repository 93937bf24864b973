package remedy

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// On returns a kubectl command that acts on one object. The verb may have several words, as "rollout restart" has.
func On(verb, kind, namespace, name string) Command {
	command := Kubectl(strings.Fields(verb)...).With(strings.ToLower(kind) + "/" + name)
	if namespace == "" {
		return command
	}
	return command.With("-n", namespace)
}

// Logs returns the command that shows a container's log.
func Logs(pod *corev1.Pod, container string) Command {
	return On("logs", "pod", pod.Namespace, pod.Name).With("-c", container)
}

// Recreate returns the command that clears the way for want, where an immutable field of live differs.
// What cannot be rendered again, such as keys or a CRD's objects, is never deleted: the command then only shows the object.
func Recreate(want, live *unstructured.Unstructured) Command {
	on := func(verb string) Command { return On(verb, live.GetKind(), live.GetNamespace(), live.GetName()) }
	switch live.GetKind() {
	case "RoleBinding", "ClusterRoleBinding", "Deployment", "DaemonSet", "Job", "Service":
		return on("delete")
	case "Secret":
		// An Opaque Secret may hold any data, so the API server takes it back once the old one is gone.
		if want.Object["type"] == string(corev1.SecretTypeOpaque) {
			return on("get").With("-o", "yaml").Pipe(patchLocally(`{"type":"Opaque"}`), Kubectl("replace", "--force", "-f", "-"))
		}
	}
	return on("describe")
}

func patchLocally(patch string) Command {
	return Kubectl("patch", "--local", "-f", "-", "-o", "yaml", "--type", "merge", "-p", patch)
}

// RemoveFields returns the command, if one is needed, that deletes what applying an object again would leave in place.
func RemoveFields(object *unstructured.Unstructured, pointers []string) []Command {
	if len(pointers) == 0 {
		return nil
	}
	var patch []map[string]string
	// The patch goes backwards, so that removing an item does not move those that are still to go.
	for _, pointer := range slices.Backward(pointers) {
		patch = append(patch, map[string]string{"op": "remove", "path": pointer})
	}
	text, _ := json.Marshal(patch) // Strings always encode.
	return []Command{On("patch", object.GetKind(), object.GetNamespace(), object.GetName()).With("--type", "json", "-p", string(text))}
}
