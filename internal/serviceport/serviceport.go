// Package serviceport reads what a Service says about the protocol of its ports, for destination and for check.
package serviceport

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"example.com/linkerd/pkg/inject"
)

// Annotated returns the ports in the Service's opaque-ports annotation, and whether it has one that can be read.
func Annotated(service *corev1.Service) (ports inject.PortSet, ok bool, err error) {
	text, ok := service.Annotations[inject.AnnotationOpaquePorts]
	if !ok {
		return ports, false, nil
	}
	// The annotation may name the Service's ports, as a pod's may name its containers'.
	var named corev1.Container
	for _, port := range service.Spec.Ports {
		named.Ports = append(named.Ports, corev1.ContainerPort{Name: port.Name, ContainerPort: port.Port})
	}
	ports, err = inject.ParseNamedPorts(text, &corev1.PodSpec{Containers: []corev1.Container{named}})
	return ports, err == nil, err
}

// MarkedOpaque reports whether the Service itself says that a port is opaque, by its annotation or by the port's appProtocol.
func MarkedOpaque(port corev1.ServicePort, annotated inject.PortSet) bool {
	detectable := []string{"", "http", "http2", "h2c", "grpc", "grpc-web", "ws", "kubernetes.io/h2c", "kubernetes.io/ws"}
	return annotated.Contains(port.Port) || !slices.Contains(detectable, strings.ToLower(ptr.Deref(port.AppProtocol, "")))
}

// IsTCP reports whether the proxy handles a port of that protocol.
func IsTCP(protocol corev1.Protocol) bool { return protocol == "" || protocol == corev1.ProtocolTCP }
