package authz

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/policy"
)

// A Server is the object with its spec, which may be invalid.
type Server struct {
	*kinds.Object

	*policy.ServerSpec
}

func asServer(object *kinds.Object) Server {
	server, _ := object.Spec.(*policy.Server)
	return Server{object, &server.Spec}
}

// ServerOf returns the Server that governs a port of a meshed pod: the oldest of those that select it.
func ServerOf(source Source, pod *meshpod.Pod, port uint16) (server Server, ok bool) {
	for _, object := range source.Objects(kinds.Server, pod.Namespace) {
		if candidate := asServer(object); candidate.selects(pod, port) && (!ok || byAge(object, server.Object) < 0) {
			server, ok = candidate, true
		}
	}
	return server, ok
}

// selects errs towards guarding: a selector or a port that cannot be read stands for every pod or every port.
func (s Server) selects(pod *meshpod.Pod, port uint16) bool {
	switch {
	case !s.HasValidPort():
	case s.Port.Type == intstr.Int && s.Port.IntVal != int32(port):
		return false
	case s.Port.Type == intstr.String && !slices.Contains(pod.Proxy.Ports, meshpod.Port{Name: s.Port.StrVal, Number: port}):
		return false
	}
	return s.selectsPod(pod)
}

func (s Server) selectsPod(pod *meshpod.Pod) bool {
	if s.PodSelector == nil && s.ExternalWorkloadSelector != nil {
		return false
	}
	matches, valid := s.PodSelector.Matches(pod.Labels)
	return matches || !valid
}

// Ports returns the ports of a meshed pod that the Server selects, whether or not an older Server has them.
func (s Server) Ports(pod *meshpod.Pod) (ports []uint16) {
	if s.HasValidPort() && s.Port.Type == intstr.Int && s.selectsPod(pod) {
		return []uint16{uint16(s.Port.IntVal)}
	}
	for _, declared := range pod.Proxy.Ports {
		if s.selects(pod, declared.Number) && !slices.Contains(ports, declared.Number) {
			ports = append(ports, declared.Number)
		}
	}
	return ports
}

// Servers returns a namespace's Servers, the oldest first.
func (c Cluster) Servers(namespace string) (servers []Server) {
	for _, object := range c.oldestFirst(namespace, kinds.Server) {
		servers = append(servers, asServer(object))
	}
	return servers
}

// Opaque reports whether clients must treat a meshed pod's port as opaque. otherwise is the answer where no Server says.
func Opaque(source Source, pod *meshpod.Pod, port uint16, otherwise bool) bool {
	if port == pod.Proxy.AdminPort {
		return false // The proxy could not answer its own probes.
	}
	server, ok := ServerOf(source, pod, port)
	if !ok {
		return otherwise
	}
	return server.Opaque() || otherwise && !server.HTTP()
}
