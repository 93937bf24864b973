package destination

import (
	"time"

	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"
	opaquepb "github.com/linkerd/linkerd2-proxy-api/go/opaque_route"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/internal/names"
)

const (
	// detectTimeout is how long a proxy waits for a client's first bytes before it treats the connection as opaque.
	detectTimeout   = 10 * time.Second
	queueCapacity   = 100
	failfastTimeout = 3 * time.Second
	defaultRTT      = 30 * time.Millisecond
	rttDecay        = 10 * time.Second
)

// outboundPolicy has an answer for every address. NotFound would end the proxy's watch, and leave it
// sending plaintext to a Service or a pod that appears there a moment later. It returns nil for a name with no Service.
func (s *server) outboundPolicy(view catalog.View, t target) *outboundpb.OutboundPolicy {
	if !t.addr.IsValid() {
		service := view.Service(t.service)
		if service == nil && view.Sees(t.service.Namespace) {
			return nil
		}
		return s.servicePolicy(view, service, t.name)
	}
	if t.addr.Addr().IsLoopback() {
		return s.selfTestPolicy()
	}
	holder, addr := view.At(t.addr)
	if holder.Service != nil {
		return s.servicePolicy(view, holder.Service, name{service: holder.Service.Key, port: addr.Port()})
	}
	meta := defaultMeta("egress")
	if holder.Pod != nil {
		// Not the pod's own name: the proxy keeps a metric series for each, and pods come and go.
		meta = defaultMeta("endpoint")
	}
	backend := newBackend(meta)
	backend.Kind = &outboundpb.Backend_Forward{Forward: s.weightedAddr(newEndpoint(view, holder.Pod, addr))}
	return routeAll(meta, backend, opaqueAddress(view, holder.Pod, addr.Port()))
}

// servicePolicy balances over a name. Its Service is nil if that is outside the scope.
func (s *server) servicePolicy(view catalog.View, service *catalog.Service, n name) *outboundpb.OutboundPolicy {
	meta := serviceMeta(n)
	opaque := view.OpaqueByDefault(n.port)
	if service != nil {
		if _, declared := service.Port(n.port); !declared && len(service.IPs) > 0 {
			return forbidAll(meta)
		}
		opaque = opaqueService(view, service, n.port)
	}
	return routeAll(meta, s.balancer(n), opaque)
}

// selfTestPolicy serves linkerd check, which dials a proxy's outbound port by port-forward; nothing else leads a proxy to
// ask about a loopback address. A TLS handshake with linkerd-identity on that connection proves that the proxy got this
// policy, looked up endpoints, and reached identity, all from its own pod.
func (s *server) selfTestPolicy() *outboundpb.OutboundPolicy {
	identity := catalog.Key{Namespace: s.settings().Namespace, Name: names.Workload(names.Identity)}
	return routeAll(defaultMeta("self-test"), s.balancer(name{service: identity, port: names.IdentityPort}), true)
}

func (s *server) balancer(n name) *outboundpb.Backend {
	backend := newBackend(serviceMeta(n))
	backend.Kind = &outboundpb.Backend_Balancer{Balancer: &outboundpb.Backend_BalanceP2C{
		Discovery: &outboundpb.Backend_EndpointDiscovery{Kind: &outboundpb.Backend_EndpointDiscovery_Dst{
			Dst: &outboundpb.Backend_EndpointDiscovery_DestinationGet{Path: s.authority(n)},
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
	http := []*outboundpb.HttpRoute{{Metadata: defaultMeta("http"), Rules: []*outboundpb.HttpRoute_Rule{{Backends: &outboundpb.HttpRoute_Distribution{
		Kind: &outboundpb.HttpRoute_Distribution_FirstAvailable_{FirstAvailable: &outboundpb.HttpRoute_Distribution_FirstAvailable{
			Backends: []*outboundpb.HttpRoute_RouteBackend{{Backend: backend}},
		}},
	}}}}}
	return &outboundpb.OutboundPolicy{Metadata: parent, Protocol: &outboundpb.ProxyProtocol{
		Kind: &outboundpb.ProxyProtocol_Detect_{Detect: &outboundpb.ProxyProtocol_Detect{
			Timeout: durationpb.New(detectTimeout), Opaque: tcp,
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
	route := &outboundpb.OpaqueRoute{Metadata: defaultMeta(name), Rules: []*outboundpb.OpaqueRoute_Rule{rule}}
	return &outboundpb.ProxyProtocol_Opaque{Routes: []*outboundpb.OpaqueRoute{route}}
}

func opaquePolicy(parent *metapb.Metadata, routes *outboundpb.ProxyProtocol_Opaque) *outboundpb.OutboundPolicy {
	return &outboundpb.OutboundPolicy{Metadata: parent, Protocol: &outboundpb.ProxyProtocol{Kind: &outboundpb.ProxyProtocol_Opaque_{Opaque: routes}}}
}
