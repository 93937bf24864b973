package cluster

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/remedy"
)

// ForCommands returns the cluster that suggested commands must address, which may not be the current context.
func (o Options) ForCommands() remedy.Target {
	return remedy.Target{Kubeconfig: o.Kubeconfig, Context: o.Context}
}

// RenewCommand prints remedy.Renew for the current context.
func RenewCommand(pod *metav1.ObjectMeta, namespace map[string]string) string {
	return remedy.Renew(pod, namespace).String()
}

// UnmeshCommand prints remedy.Unmesh for the current context.
func UnmeshCommand(pod *metav1.ObjectMeta) string { return remedy.Unmesh(pod).String() }
