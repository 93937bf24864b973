package check

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/internal/names"
)

// linkerd returns a command line of this CLI for a control plane.
func linkerd(command, namespace string, flags ...string) string {
	return strings.Join(append([]string{"linkerd", command, "-l", namespace}, flags...), " ")
}

func apply(command, namespace string, flags ...string) string {
	return linkerd(command, namespace, flags...) + " | kubectl apply -f -"
}

func remove(command, namespace string, flags ...string) string {
	return linkerd(command, namespace, flags...) + " | kubectl delete --ignore-not-found -f -"
}

// kubectl returns a command line that acts on one object.
func kubectl(verb, kind, namespace, name string) string {
	command := "kubectl " + verb + " " + strings.ToLower(kind) + "/" + name
	if namespace == "" {
		return command
	}
	return command + " -n " + namespace
}

func deleteCommand(object *unstructured.Unstructured) string {
	return kubectl("delete", object.GetKind(), object.GetNamespace(), object.GetName())
}

// repair returns the command that brings a stage's objects back to what its record says.
func (s *subject) repair(stage names.Stage, flags ...string) string {
	return apply("upgrade "+string(stage), s.Namespace, flags...)
}

func (s *subject) next(*report.Report) []string { return nil }
