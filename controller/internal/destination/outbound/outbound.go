// Package outbound tells a proxy where to send the traffic for an address or a name.
package outbound

import (
	"time"

	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"
	opaquepb "github.com/linkerd/linkerd2-proxy-api/go/opaque_route"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/endpoints"
	"example.com/linkerd/controller/internal/destination/target"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/proxyapi"
)

const (
	queueCapacity   = 100
	failfastTimeout = 3 * time.Second
	defaultRTT      = 30 * time.Millisecond
	rttDecay        = 10 * time.Second
)

// Policy has an answer for every address. NotFound would end the proxy's watch, and leave it
// sending plaintext to a Service or a pod that appears there a moment later. It returns nil for a name with no Service.
func Policy(view catalog.View, t target.Target) *outboundpb.OutboundPolicy {
	if !t.Addr.IsValid() {
		service := view.Service(t.Service)
		if service == nil && view.Sees(t.Service.Namespace) {
			return nil
		}
		return servicePolicy(view, service, t.Name)
	}
	if t.Addr.Addr().IsLoopback() {
		return selfTestPolicy(view)
	}
	holder, addr := view.At(t.Addr)
	if holder.Service != nil {
		return servicePolicy(view, holder.Service, target.Name{Service: holder.Service.Key, Port: addr.Port()})
	}
	meta := proxyapi.DefaultMeta("egress")
	if holder.Pod != nil {
		// Not the pod's own name: the proxy keeps a metric series for each, and pods come and go.
		meta = proxyapi.DefaultMeta("endpoint")
	}
	backend := newBackend(meta)
	backend.Kind = &outboundpb.Backend_Forward{Forward: endpoints.New(view, holder.Pod, addr).Address(view.Settings)}
	return routeAll(meta, backend, endpoints.OpaqueAddress(view, holder.Pod, addr.Port()))
}

// servicePolicy balances over a name. Its Service is nil if that is outside the scope.
func servicePolicy(view catalog.View, service *catalog.Service, n target.Name) *outboundpb.OutboundPolicy {
	meta := n.Meta()
	opaque := view.Settings.OpaqueByDefault(n.Port)
	if service != nil {
		if _, declared := service.Port(n.Port); !declared && len(service.IPs) > 0 {
			return forbidAll(meta)
		}
		opaque = endpoints.OpaqueService(view, service, n.Port)
	}
	return routeAll(meta, balancer(view, n), opaque)
}

// selfTestPolicy serves linkerd check, which dials a proxy's outbound port by port-forward; nothing else leads a proxy to
// ask about a loopback address. A TLS handshake with linkerd-identity on that connection proves that the proxy got this
// policy, looked up endpoints, and reached identity, all from its own pod.
func selfTestPolicy(view catalog.View) *outboundpb.OutboundPolicy {
	identity := catalog.Key{Namespace: view.Settings.Namespace, Name: names.Workload(names.Identity)}
	return routeAll(proxyapi.DefaultMeta("self-test"), balancer(view, target.Name{Service: identity, Port: names.IdentityPort}), true)
}

func balancer(view catalog.View, n target.Name) *outboundpb.Backend {
	backend := newBackend(n.Meta())
	backend.Kind = &outboundpb.Backend_Balancer{Balancer: &outboundpb.Backend_BalanceP2C{
		Discovery: &outboundpb.Backend_EndpointDiscovery{Kind: &outboundpb.Backend_EndpointDiscovery_Dst{
			Dst: &outboundpb.Backend_EndpointDiscovery_DestinationGet{Path: n.Authority(view.Settings.ClusterDomain)},
		}},
		Load: &outboundpb.Backend_BalanceP2C_PeakEwma_{PeakEwma: &outboundpb.Backend_BalanceP2C_PeakEwma{
			DefaultRtt: durationpb.New(defaultRTT), Decay: durationpb.New(rttDecay),
		}},
	}}
	return backend
}

func newBackend(meta *metapb.Metadata) *outboundpb.Backend {
	return &outboundpb.Backend{Metadata: meta, Queue: &outboundpb.Queue{Capacity: queueCapacity, FailfastTimeout: durationpb.New(failfastTimeout)}}
}

// routeAll sends every protocol to one backend.
func routeAll(parent *metapb.Metadata, backend *outboundpb.Backend, opaque bool) *outboundpb.OutboundPolicy {
	tcp := opaqueRoutes("opaque", &outboundpb.OpaqueRoute_Rule{Backends: &outboundpb.OpaqueRoute_Distribution{
		Kind: &outboundpb.OpaqueRoute_Distribution_FirstAvailable_{FirstAvailable: &outboundpb.OpaqueRoute_Distribution_FirstAvailable{
			Backends: []*outboundpb.OpaqueRoute_RouteBackend{{Backend: backend}},
		}},
	}})
	if opaque {
		return opaquePolicy(parent, tcp)
	}
	http := []*outboundpb.HttpRoute{{Metadata: proxyapi.DefaultMeta("http"), Rules: []*outboundpb.HttpRoute_Rule{{Backends: &outboundpb.HttpRoute_Distribution{
		Kind: &outboundpb.HttpRoute_Distribution_FirstAvailable_{FirstAvailable: &outboundpb.HttpRoute_Distribution_FirstAvailable{
			Backends: []*outboundpb.HttpRoute_RouteBackend{{Backend: backend}},
		}},
	}}}}}
	return &outboundpb.OutboundPolicy{Metadata: parent, Protocol: &outboundpb.ProxyProtocol{
		Kind: &outboundpb.ProxyProtocol_Detect_{Detect: &outboundpb.ProxyProtocol_Detect{
			Timeout: durationpb.New(proxyapi.DetectTimeout), Opaque: tcp,
			Http1: &outboundpb.ProxyProtocol_Http1{Routes: http}, Http2: &outboundpb.ProxyProtocol_Http2{Routes: http},
		}},
	}}
}

// forbidAll refuses at once a port that the Service does not have, where the connection would otherwise hang.
func forbidAll(parent *metapb.Metadata) *outboundpb.OutboundPolicy {
	return opaquePolicy(parent, opaqueRoutes("undeclared-port", &outboundpb.OpaqueRoute_Rule{
		Filters: []*outboundpb.OpaqueRoute_Filter{{Kind: &outboundpb.OpaqueRoute_Filter_Forbidden{Forbidden: &opaquepb.Forbidden{}}}},
		Backends: &outboundpb.OpaqueRoute_Distribution{
			Kind: &outboundpb.OpaqueRoute_Distribution_Empty_{Empty: &outboundpb.OpaqueRoute_Distribution_Empty{}},
		},
	}))
}

func opaqueRoutes(name string, rule *outboundpb.OpaqueRoute_Rule) *outboundpb.ProxyProtocol_Opaque {
	route := &outboundpb.OpaqueRoute{Metadata: proxyapi.DefaultMeta(name), Rules: []*outboundpb.OpaqueRoute_Rule{rule}}
	return &outboundpb.ProxyProtocol_Opaque{Routes: []*outboundpb.OpaqueRoute{route}}
}

func opaquePolicy(parent *metapb.Metadata, routes *outboundpb.ProxyProtocol_Opaque) *outboundpb.OutboundPolicy {
	return &outboundpb.OutboundPolicy{Metadata: parent, Protocol: &outboundpb.ProxyProtocol{Kind: &outboundpb.ProxyProtocol_Opaque_{Opaque: routes}}}
}
