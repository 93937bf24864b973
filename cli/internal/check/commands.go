package check

import (
	"context"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/install"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

func quote(text string) string { return cluster.Quote(text) }

// instead returns a note that offers another way out than the fix.
func (s *subject) instead(purpose, command string) error {
	return notef("%s: %s", purpose, s.client.Target.Aim(command))
}

// linkerd returns a command line of this CLI for a control plane.
func linkerd(command, namespace string, flags ...string) string {
	namespaceFlag := "-l"
	if strings.HasSuffix(command, " "+string(names.StageCNI)) {
		namespaceFlag = "--cni-namespace"
	}
	return strings.Join(append([]string{"linkerd", command, namespaceFlag, quote(namespace)}, flags...), " ")
}

func apply(command, namespace string, flags ...string) string {
	return linkerd(command, namespace, flags...) + " | kubectl apply -f -"
}

func remove(command, namespace string, flags ...string) string {
	return linkerd(command, namespace, flags...) + " | kubectl delete --ignore-not-found -f -"
}

// kubectl returns a command line that acts on one object.
func kubectl(verb, kind, namespace, name string) string {
	command := "kubectl " + verb + " " + quote(strings.ToLower(kind)+"/"+name)
	if namespace == "" {
		return command
	}
	return command + " -n " + namespace
}

// recreate returns the command that clears the way for want, where an immutable field of live differs.
// What cannot be rendered again, such as keys or a CRD's objects, is never deleted: the command then only shows the object.
func recreate(want, live *unstructured.Unstructured) string {
	on := func(verb string) string { return kubectl(verb, live.GetKind(), live.GetNamespace(), live.GetName()) }
	switch live.GetKind() {
	case "RoleBinding", "ClusterRoleBinding", "Deployment", "DaemonSet", "Job", "Service":
		return on("delete")
	case "Secret":
		// An Opaque Secret may hold any data, so the API server takes it back once the old one is gone.
		if want.Object["type"] == string(corev1.SecretTypeOpaque) {
			const retype = `kubectl patch --local -f - -o yaml --type merge -p '{"type":"Opaque"}'`
			return on("get") + " -o yaml | " + retype + " | kubectl replace --force -f -"
		}
	}
	return on("describe")
}

// removeFields returns the command that deletes what applying an object again would leave in place.
func removeFields(object *unstructured.Unstructured, pointers []string) []string {
	type operation struct {
		Op   string `json:"op"`
		Path string `json:"path"`
	}
	var patch []operation
	// Backwards, so that removing an item does not move those that are still to go.
	for i := range pointers {
		patch = append(patch, operation{"remove", pointers[len(pointers)-1-i]})
	}
	if len(patch) == 0 {
		return nil
	}
	text, _ := json.Marshal(patch) // strings always encode
	return []string{kubectl("patch", object.GetKind(), object.GetNamespace(), object.GetName()) + " --type json -p " + quote(string(text))}
}

// repair returns the command that brings a stage's objects back to what its record says.
func (s *subject) repair(stage names.Stage, flags ...string) string {
	switch stage {
	case names.StageCNI:
		// The record has been read already, so this makes no request.
		if _, record, err := install.CNISettings(context.Background(), s, s.CNINamespace); err == nil && record.Helm {
			return s.helmUpgrade(stage, objects.Reference(corev1.SchemeGroupVersion.WithKind("ConfigMap"), s.CNINamespace, names.CNIConfigMap), flags)
		}
		return install.CNICommand("upgrade", quote(s.CNINamespace)) + " | kubectl apply -f -"
	case names.StageControlPlane:
		if plane, err := s.plane(); err == nil && plane.Helm {
			return s.helmUpgrade(stage, s.configMap(names.ChoicesConfigMap), flags)
		}
	default:
		if setup, err := s.setup(); err == nil && setup.Helm {
			return s.helmUpgrade(stage, objects.Reference(rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), "", names.Record(s.Namespace)), flags)
		} else if err == nil && !setup.HasWebhook() {
			return strings.Join(append([]string{"linkerd install setup --data-plane-namespaces '' --control-plane-namespaces ''"}, flags...), " ") + " | kubectl apply -f -"
		}
	}
	return apply("upgrade "+string(stage), s.Namespace, flags...)
}

// repairBoth returns the repairs of both stages, in the order that a new webhook CA needs.
func (s *subject) repairBoth() []string {
	return []string{s.repair(names.StageSetup), s.repair(names.StageControlPlane)}
}

// restoreNamespace returns the commands that bring an install back, with its recorded scope, after its namespace was deleted.
func (s *subject) restoreNamespace(setup *config.Setup) []string {
	var flags []string
	if setup.CAMode == config.CAGenerated {
		flags = []string{"--rotate-ca"} // the key went with the namespace
	}
	return []string{
		kubectl("wait --for delete", "Namespace", "", s.Namespace) + " --timeout 5m",
		s.repair(names.StageSetup, flags...), apply("install control-plane", s.Namespace),
	}
}

// next returns what to run after the checks: the first fix, or else the next step of the install.
func (s *subject) next(r *report.Report) []string {
	for _, result := range append(r.With(report.Error), r.With(report.Warning)...) {
		if len(result.Fix) > 0 && (result.Status == report.Error || s.whole() && strings.HasSuffix(result.ID, "-rotation")) {
			return result.Fix
		}
	}
	if len(r.With(report.Error)) > 0 || !s.whole() && !s.installing() {
		return nil
	}
	setup, err := s.setup()
	if apierrors.IsNotFound(err) {
		return []string{apply("install setup", s.Namespace)}
	}
	if _, err := s.plane(); apierrors.IsNotFound(err) {
		return []string{apply("install control-plane", s.Namespace)}
	}
	switch {
	case err != nil || !s.whole():
		return nil
	case len(s.dataPlane().meshed) > 0 || s.dataPlane().unread != nil:
		return nil // the first workload has joined, or may have
	case !setup.HasWebhook():
		return []string{apply("inject", s.Namespace, "--manual app.yaml")}
	}
	return []string{"linkerd inject app.yaml | kubectl apply -f -"}
}
