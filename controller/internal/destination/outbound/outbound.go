// Package outbound tells a proxy where to send the traffic for an address or a name.
package outbound

import (
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/endpoints"
	"example.com/linkerd/controller/internal/destination/target"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/internal/routing"
)

// A Question is about a target, for a sort of client.
type Question struct {
	target.Target

	Client routing.Client
}

// Mesh returns the view as package routing reads it.
func Mesh(view catalog.View) routing.Mesh {
	return routing.Mesh{Source: source{view}, ClusterDomain: view.Settings.ClusterDomain, Networks: view.Settings.Networks}
}

type source struct{ catalog.View }

func (s source) Opaque(key catalog.Key, port uint16) bool {
	if service := s.Service(key); service != nil {
		return endpoints.OpaqueService(s.View, service, port)
	}
	return s.Settings.OpaqueByDefault(port)
}

// Policy has an answer for every address. NotFound would end the proxy's watch, and leave it
// sending plaintext to a Service or a pod that appears there a moment later. It returns nil for a name with no Service.
func Policy(view catalog.View, q Question) *outboundpb.OutboundPolicy {
	policy := currentPolicy(view, q)
	if policy != nil && q.Client.Stable {
		return forStable(policy)
	}
	return policy
}

func currentPolicy(view catalog.View, q Question) *outboundpb.OutboundPolicy {
	mesh := Mesh(view)
	if !q.Addr.IsValid() {
		return namePolicy(view, q)
	}
	if q.Addr.Addr().IsLoopback() {
		return selfTestPolicy(view)
	}
	holder, addr := view.At(q.Addr)
	switch {
	case holder.Service != nil:
		return mesh.ServicePolicy(q.Client, holder.Service.Key, addr.Port())
	case holder.Pod == nil:
		return mesh.ExternalPolicy(q.Client, addr, view.Settings.OpaqueByDefault(addr.Port()))
	}
	// Not the pod's own name: the proxy keeps a metric series for each, and pods come and go.
	meta := proxyapi.DefaultMeta("endpoint")
	endpoint := endpoints.New(view, holder.Pod, addr).Address(view.Settings)
	return routing.Direct(meta, routing.Forward(meta, endpoint), endpoints.OpaqueAddress(view, holder.Pod, addr.Port()))
}

func namePolicy(view catalog.View, q Question) *outboundpb.OutboundPolicy {
	mesh := Mesh(view)
	switch {
	case view.Service(q.Service) == nil && view.Sees(q.Service.Namespace):
		return nil
	case q.Instance != "":
		return routing.Direct(q.Meta(), balance(view, q.Name), mesh.Opaque(q.Service, q.Port))
	}
	return mesh.ServicePolicy(q.Client, q.Service, q.Port)
}

// selfTestPolicy serves linkerd check, which dials a proxy's outbound port by port-forward; nothing else leads a proxy to
// ask about a loopback address. A TLS handshake with linkerd-identity on that connection proves that the proxy got this
// policy, looked up endpoints, and reached identity, all from its own pod.
func selfTestPolicy(view catalog.View) *outboundpb.OutboundPolicy {
	identity := catalog.Key{Namespace: view.Settings.Namespace, Name: names.Workload(names.Identity)}
	return routing.Direct(proxyapi.DefaultMeta("self-test"), balance(view, target.Name{Service: identity, Port: names.IdentityPort}), true)
}

func balance(view catalog.View, n target.Name) *outboundpb.Backend {
	return routing.Balance(n.Meta(), n.Authority(view.Settings.ClusterDomain), nil)
}
