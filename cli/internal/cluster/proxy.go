package cluster

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

// ProxyChain returns the certificates that a meshed pod's proxy holds, leaf first. It verifies nothing.
func (c *Client) ProxyChain(ctx context.Context, pod *corev1.Pod) ([]*x509.Certificate, error) {
	if ProxyContainer(pod) == nil {
		return nil, fmt.Errorf("pod %s/%s has no proxy", pod.Namespace, pod.Name)
	}
	port, ok := meshpod.AdminPort(pod)
	if !ok {
		return nil, fmt.Errorf("the proxy of pod %s/%s has no port named linkerd-admin", pod.Namespace, pod.Name)
	}
	// The admin port answers TLS when the client asks for the proxy's own name.
	return c.ServedChain(ctx, pod.Namespace, pod.Name, port, meshpod.Identity(pod))
}

// ProxyContainer returns a pod's proxy, native or classic, or nil.
func ProxyContainer(pod *corev1.Pod) *corev1.Container { return inject.ProxyContainer(&pod.Spec) }

// NamedPort returns the number of the first port with that name.
func NamedPort(name string, containers ...corev1.Container) (int32, bool) {
	for _, container := range containers {
		for _, port := range container.Ports {
			if port.Name == name {
				return port.ContainerPort, true
			}
		}
	}
	return 0, false
}

// ControllerAdminPort returns the admin port of a pod of the control plane, which is not the usual one on the host network.
func ControllerAdminPort(pod *corev1.Pod) int32 {
	if port, ok := NamedPort("admin", slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers)...); ok {
		return port
	}
	return names.AdminPort
}

// IsInjected reports whether injection adds a container of that name.
func IsInjected(container string) bool {
	return slices.Contains([]string{names.ProxyContainer, names.InitContainer, names.ValidatorContainer}, container)
}

// IsOurs reports whether labels are those of an object of the install, and not of a user's.
func IsOurs(labels map[string]string) bool {
	return labels[names.LabelStage] != "" || labels[names.LabelComponent] != "" || labels[names.LabelCNI] != ""
}
