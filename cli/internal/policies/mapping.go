package policies

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/serviceport"
)

// A Mapping is a TCP port of a Service, with the port of one pod to which it leads.
type Mapping struct {
	Service *corev1.Service
	Port    corev1.ServicePort
	// Target is zero if the Service names a port that the pod does not have.
	Target uint16
}

// Mappings returns the ports of the Services that select a meshed pod.
// A headless Service leads no port to another, since its clients connect to the pod's own address and port.
func Mappings(pod *meshpod.Pod, services []corev1.Service) (mappings []Mapping) {
	for i := range services {
		service := &services[i]
		if !selects(service, pod) {
			continue
		}
		for _, port := range service.Spec.Ports {
			target, _ := TargetPort(service, port, pod)
			if serviceport.IsTCP(port.Protocol) && (service.Spec.ClusterIP != corev1.ClusterIPNone || int32(target) == port.Port) {
				mappings = append(mappings, Mapping{service, port, target})
			}
		}
	}
	return mappings
}

// IsPort reports whether text is the name or the number of a Service's port.
func IsPort(port corev1.ServicePort, text string) bool {
	return port.Name == text || strconv.Itoa(int(port.Port)) == text
}

// Declares reports whether a container of a meshed pod declares a TCP port.
func Declares(pod *meshpod.Pod, number uint16) bool {
	return slices.ContainsFunc(pod.Proxy.Ports, func(port meshpod.Port) bool { return port.Number == number })
}
