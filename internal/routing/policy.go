package routing

import (
	"net/netip"
	"slices"

	destinationpb "github.com/linkerd/linkerd2-proxy-api/go/destination"
	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/proxyapi"
)

// maxRouteBytes bounds the routes of one port. A message can hold them four times over, and a proxy reads at most 4 MiB.
const maxRouteBytes = 512 << 10

// The names of the routes that no object stands for, as they appear in a proxy's metrics.
const (
	defaultHTTP    = "http"
	defaultOpaque  = "opaque"
	undeclaredPort = "undeclared-port"
)

// ServicePolicy returns a client's policy for a port of a Service, which may be outside the scope.
func (m Mesh) ServicePolicy(client Client, service Key, port uint16) *outboundpb.OutboundPolicy {
	if known := m.RoutedService(service); known != nil && known.HasIP {
		if _, declared := known.port(port); !declared {
			// The connection would otherwise hang.
			routes := opaqueRoutes(proxyapi.DefaultMeta(undeclaredPort), action{forbidden: true})
			return &outboundpb.OutboundPolicy{Metadata: serviceMeta(service, port), Protocol: opaqueProtocol(routes)}
		}
	}
	return m.planService(client, service, port).forService().policy()
}

// ServiceIsOpaque reports whether ServicePolicy returns an opaque policy. A profile that says otherwise makes the proxy panic.
func (m Mesh) ServiceIsOpaque(client Client, service Key, port uint16) bool {
	return m.planService(client, service, port).protocol == opaque
}

// ExternalPolicy returns a client's policy for an address that is no known pod's or Service's.
func (m Mesh) ExternalPolicy(client Client, addr netip.AddrPort, isOpaque bool) *outboundpb.OutboundPolicy {
	endpoint := &destinationpb.WeightedAddr{Addr: proxyapi.TCPAddress(addr), Weight: EvenWeight}
	network := m.egressNetwork(client, addr.Addr())
	if network == nil {
		return Direct(proxyapi.DefaultMeta("egress"), Forward(proxyapi.DefaultMeta("egress"), endpoint), isOpaque)
	}
	return m.planEgress(client, network, addr.Port(), isOpaque).forEgress(network, endpoint).policy()
}

// ExternalIsOpaque reports whether ExternalPolicy returns an opaque policy.
func (m Mesh) ExternalIsOpaque(client Client, addr netip.AddrPort, isOpaque bool) bool {
	if network := m.egressNetwork(client, addr.Addr()); network != nil {
		return m.planEgress(client, network, addr.Port(), isOpaque).protocol == opaque
	}
	return isOpaque
}

// Direct returns a policy that sends every protocol to one backend.
func Direct(parent *metapb.Metadata, to *outboundpb.Backend, isOpaque bool) *outboundpb.OutboundPolicy {
	b := &builder{plan: &plan{protocol: detect}, meta: parent, own: to, fallback: sendTo(to)}
	if isOpaque {
		b.protocol = opaque
	}
	return b.policy()
}

// A builder turns a plan into the proxy's message.
type builder struct {
	*plan

	meta *metapb.Metadata
	// own is the parent itself, which gets the traffic of a rule that has no backends.
	own *outboundpb.Backend
	// fallback is what happens to the traffic that no route is there for.
	fallback action
	// size counts the bytes of the routes so far.
	size int
}

func (p *plan) forService() *builder {
	b := &builder{plan: p, meta: serviceMeta(p.parent.Key, p.port.Number)}
	b.own = b.balance(p.parent.Key, p.port.Number)
	b.fallback = sendTo(b.own)
	if p.profile != nil && len(p.profile.Spec.DstOverrides) > 0 {
		b.fallback = b.profileSplit()
	}
	return b
}

func (p *plan) forEgress(network *kinds.Object, endpoint *destinationpb.WeightedAddr) *builder {
	b := &builder{plan: p, meta: proxyapi.ResourceMeta(policy.Group, "EgressNetwork", network.NamespacedName, p.port.Number)}
	b.own, b.fallback = Forward(b.meta, endpoint), action{forbidden: true}
	if allows(network) {
		b.fallback = sendTo(b.own)
	}
	return b
}

func (b *builder) policy() *outboundpb.OutboundPolicy {
	kind, breaker := &outboundpb.ProxyProtocol{}, failureAccrual(b.traffic.Breaker)
	switch b.protocol {
	case opaque:
		kind = opaqueProtocol(b.tcpRoutes())
	case tls:
		kind.Kind = &outboundpb.ProxyProtocol_Tls_{Tls: &outboundpb.ProxyProtocol_Tls{Routes: b.tlsRoutes()}}
	case grpc:
		kind.Kind = &outboundpb.ProxyProtocol_Grpc_{Grpc: &outboundpb.ProxyProtocol_Grpc{Routes: b.grpcRoutes(), FailureAccrual: breaker}}
	case http1:
		kind.Kind = &outboundpb.ProxyProtocol_Http1_{Http1: &outboundpb.ProxyProtocol_Http1{Routes: b.httpRoutes(), FailureAccrual: breaker}}
	case http2:
		kind.Kind = &outboundpb.ProxyProtocol_Http2_{Http2: &outboundpb.ProxyProtocol_Http2{Routes: b.httpRoutes(), FailureAccrual: breaker}}
	case detect:
		routes := b.httpRoutes()
		kind.Kind = &outboundpb.ProxyProtocol_Detect_{Detect: &outboundpb.ProxyProtocol_Detect{
			Timeout: durationpb.New(proxyapi.DetectTimeout), Opaque: opaqueRoutes(b.fallbackMeta(defaultOpaque, "tcp"), b.fallback),
			Http1: &outboundpb.ProxyProtocol_Http1{Routes: routes, FailureAccrual: breaker},
			Http2: &outboundpb.ProxyProtocol_Http2{Routes: routes, FailureAccrual: breaker},
		}}
	}
	return &outboundpb.OutboundPolicy{Metadata: b.meta, Protocol: kind}
}

// convertRoutes converts the plan's routes for as long as they fit, and excludes the newer ones.
func convertRoutes[Route policy.Route, M proto.Message](b *builder, convert func(*kinds.Object, Route) M) (converted []M) {
	for _, object := range b.routes {
		route, _ := object.Spec.(Route)
		if next := convert(object, route); b.fits(next) {
			converted = append(converted, next)
		} else {
			b.excluded[object] = exclusion{reasonTooLarge, "the routes of one port may come to 512 KiB, and with the older ones " +
				"this route would exceed that on " + b.parent.String() + "; shorten or merge them"}
		}
	}
	return converted
}

func (b *builder) fits(route proto.Message) bool {
	size := b.size + proto.Size(route)
	if size <= maxRouteBytes {
		b.size = size
	}
	return size <= maxRouteBytes
}

// needsFallback is false for a Service that has a valid route, where the Gateway API has other requests fail.
func (b *builder) needsFallback() bool {
	return b.parent.Egress || !slices.ContainsFunc(b.routes, func(route *kinds.Object) bool {
		return len(route.Faults) == 0 && b.excluded[route].reason == ""
	})
}

// fallbackMeta names the route of the fallback. An EgressNetwork's has the name that dashboards for the stock proxy look for.
func (b *builder) fallbackMeta(name, protocol string) *metapb.Metadata {
	switch {
	case !b.parent.Egress:
		return proxyapi.DefaultMeta(name)
	case b.fallback.forbidden:
		return proxyapi.DefaultMeta(protocol + "-egress-deny")
	}
	return proxyapi.DefaultMeta(protocol + "-egress-allow")
}

func serviceMeta(service Key, port uint16) *metapb.Metadata {
	return proxyapi.ResourceMeta("core", "Service", service, port)
}

func routeMeta(route *kinds.Object) *metapb.Metadata {
	kind := kinds.Get(route.Kind)
	return proxyapi.ResourceMeta(kind.Group.Name, kind.Name, route.NamespacedName, 0)
}
