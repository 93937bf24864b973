package cluster

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/inject"
)

// ProxyChain returns the certificates that a meshed pod's proxy holds, leaf first. It verifies nothing.
func (c *Client) ProxyChain(ctx context.Context, pod *corev1.Pod) ([]*x509.Certificate, error) {
	proxy := ProxyContainer(pod)
	if proxy == nil {
		return nil, fmt.Errorf("pod %s/%s has no proxy", pod.Namespace, pod.Name)
	}
	port, ok := NamedPort("linkerd-admin", *proxy)
	if !ok {
		return nil, fmt.Errorf("the proxy of pod %s/%s has no port named linkerd-admin", pod.Namespace, pod.Name)
	}
	// The admin port answers TLS when the client asks for the proxy's own name.
	return c.ServedChain(ctx, pod.Namespace, pod.Name, port, ProxyIdentity(pod))
}

// ProxyContainer returns a pod's proxy, native or classic, or nil.
func ProxyContainer(pod *corev1.Pod) *corev1.Container { return inject.ProxyContainer(&pod.Spec) }

// ProxyEnv returns a variable of a pod's proxy as the proxy sees it, or "". It resolves references to
// earlier variables that hold a value, or the pod's name, namespace or account.
func ProxyEnv(pod *corev1.Pod, name string) string {
	proxy := ProxyContainer(pod)
	if proxy == nil {
		return ""
	}
	last := -1
	for i := range proxy.Env {
		if proxy.Env[i].Name == name {
			last = i
		}
	}
	if last < 0 {
		return ""
	}
	value := envValue(pod, proxy.Env[last])
	for i := last - 1; i >= 0 && strings.Contains(value, "$("); i-- {
		value = strings.ReplaceAll(value, "$("+proxy.Env[i].Name+")", envValue(pod, proxy.Env[i]))
	}
	return value
}

func envValue(pod *corev1.Pod, env corev1.EnvVar) string {
	if env.ValueFrom == nil || env.ValueFrom.FieldRef == nil {
		return env.Value
	}
	return map[string]string{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "spec.serviceAccountName": pod.Spec.ServiceAccountName,
	}[env.ValueFrom.FieldRef.FieldPath]
}

// ProxyIdentity returns the name in the certificate that a pod's proxy asks for.
func ProxyIdentity(pod *corev1.Pod) string {
	return ProxyEnv(pod, "LINKERD2_PROXY_IDENTITY_LOCAL_NAME")
}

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

// IsInjected reports whether injection adds a container of that name.
func IsInjected(container string) bool {
	return slices.Contains([]string{names.ProxyContainer, names.InitContainer, names.ValidatorContainer}, container)
}

// IsOurs reports whether labels are those of an object of the install, and not of a user's.
func IsOurs(labels map[string]string) bool {
	return labels[names.LabelStage] != "" || labels[names.LabelComponent] != "" || labels[names.LabelCNI] != ""
}
