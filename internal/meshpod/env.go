package meshpod

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/pkg/inject"
)

const (
	proxyPrefix = "LINKERD2_PROXY_"
	// unreadable stands for a variable that only the kubelet can fill in. It parses as no port and as no policy.
	unreadable = "?"
)

// Setting returns a variable of a pod's proxy, named without its LINKERD2_PROXY_ prefix, or "" if there is none.
func Setting(pod *corev1.Pod, name string) string {
	value, _ := variable(pod, proxyPrefix+name)
	return value
}

// Identity returns the name in the certificate that a pod's proxy asks for.
func Identity(pod *corev1.Pod) string { return Setting(pod, "IDENTITY_LOCAL_NAME") }

// Origin reports whether upstream Linkerd injected a pod, and if so whether its proxy names itself as that of stable-2.14 does.
func Origin(pod *corev1.Pod) (upstream, stable bool) {
	_, upstream = variable(pod, "_l5d_ns")
	return upstream, upstream && !strings.HasPrefix(Setting(pod, "POLICY_WORKLOAD"), "{")
}

// AdminPort returns the port on which a pod's proxy serves its metrics, if it has a proxy that declares one.
func AdminPort(pod *corev1.Pod) (int32, bool) {
	if proxy := inject.ProxyContainer(&pod.Spec); proxy != nil {
		for _, port := range proxy.Ports {
			if port.Name == "linkerd-admin" {
				return port.ContainerPort, true
			}
		}
	}
	return 0, false
}

// variable returns a variable as the proxy sees it. It resolves references to earlier variables,
// as far as those hold a value or the pod's name, namespace or account.
func variable(pod *corev1.Pod, name string) (value string, set bool) {
	proxy := inject.ProxyContainer(&pod.Spec)
	if proxy == nil {
		return "", false
	}
	for _, env := range slices.Backward(proxy.Env) {
		if set {
			value = strings.ReplaceAll(value, "$("+env.Name+")", valueOf(pod, env))
		} else if env.Name == name {
			value, set = valueOf(pod, env), true
		}
		if set && !strings.Contains(value, "$(") {
			break
		}
	}
	return value, set
}

func valueOf(pod *corev1.Pod, env corev1.EnvVar) string {
	if env.ValueFrom == nil {
		return env.Value
	}
	if field := env.ValueFrom.FieldRef; field != nil {
		switch field.FieldPath {
		case "metadata.name":
			return pod.Name
		case "metadata.namespace":
			return pod.Namespace
		case "spec.serviceAccountName":
			return pod.Spec.ServiceAccountName
		}
	}
	return unreadable
}
