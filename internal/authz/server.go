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
	for _, object := range maySelect(source, pod) {
		if candidate := asServer(object); candidate.selects(pod, port) && (!ok || kinds.ByAge(object, server.Object) < 0) {
			server, ok = candidate, true
		}
	}
	return server, ok
}

// port returns the Server's port. A number in quotes is not valid, but it is clear which port it means.
func (s Server) port() (port intstr.IntOrString, known bool) {
	spec := policy.ServerSpec{Port: s.Port}
	if s.Port.Type == intstr.String {
		spec.Port = intstr.Parse(s.Port.StrVal)
	}
	return spec.Port, spec.HasValidPort()
}

// vague reports that the Server's selector or port cannot be read whole, so that it may stand for every pod or port.
// Such a Server must admit no one, or its authorizations would open ports that its author never meant.
func (s Server) vague() bool {
	_, portKnown := s.port()
	_, podsKnown := s.PodSelector.Matches(nil)
	return s.Undecodable || !portKnown || !podsKnown
}

func (s Server) selects(pod *meshpod.Pod, number uint16) bool {
	switch port, known := s.port(); {
	case !known:
	case port.Type == intstr.Int && port.IntVal != int32(number):
		return false
	case port.Type == intstr.String && !slices.Contains(pod.Proxy.Ports, meshpod.Port{Name: port.StrVal, Number: number}):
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
	if port, known := s.port(); known && port.Type == intstr.Int && s.selectsPod(pod) {
		return []uint16{uint16(port.IntVal)}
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
	if !ok || server.vague() {
		return otherwise
	}
	return Cluster{Source: source}.opaque(server, otherwise)
}

// opaque keeps a port that is marked opaque so, unless its Server says or implies that it speaks HTTP.
// The clients of an opaque port would bypass the Server's routes and its rate limit.
func (c Cluster) opaque(server Server, marked bool) bool {
	if server.Opaque() || server.HTTP() || !marked {
		return server.Opaque()
	}
	limit, _ := c.rateLimitOf(server)
	return limit == nil && len(c.routesOf(server, server.routeKinds()...)) == 0
}

// routeKinds returns the kinds of route that take effect on the Server.
func (s Server) routeKinds() []kinds.ID {
	switch {
	case s.Opaque():
		return nil
	case s.ProxyProtocol == policy.ProtocolGRPC:
		return []kinds.ID{kinds.GRPCRoute}
	}
	return []kinds.ID{kinds.HTTPRoute, kinds.GatewayHTTPRoute}
}
