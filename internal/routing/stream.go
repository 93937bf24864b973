package routing

import (
	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"
	opaquepb "github.com/linkerd/linkerd2-proxy-api/go/opaque_route"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	tlspb "github.com/linkerd/linkerd2-proxy-api/go/tls_route"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/routeapi"
)

func (b *builder) tcpRoutes() *outboundpb.ProxyProtocol_Opaque {
	routes := convertRoutes(b, func(object *kinds.Object, route *policy.TCPRoute) *outboundpb.ProxyProtocol_Opaque {
		return opaqueRoutes(routeMeta(object), b.actionOf(object, route.Backends()[0]))
	})
	if len(routes) == 0 {
		return opaqueRoutes(b.fallbackMeta(defaultOpaque, "tcp"), b.fallback)
	}
	return routes[0]
}

func opaqueProtocol(routes *outboundpb.ProxyProtocol_Opaque) *outboundpb.ProxyProtocol {
	return &outboundpb.ProxyProtocol{Kind: &outboundpb.ProxyProtocol_Opaque_{Opaque: routes}}
}

// opaqueRoutes has one route with one rule, as the proxy takes no more.
func opaqueRoutes(meta *metapb.Metadata, does action) *outboundpb.ProxyProtocol_Opaque {
	invalid := func(fault string) []*outboundpb.OpaqueRoute_Filter {
		if fault == "" {
			return nil
		}
		return []*outboundpb.OpaqueRoute_Filter{{Kind: &outboundpb.OpaqueRoute_Filter_Invalid{Invalid: &opaquepb.Invalid{Message: fault}}}}
	}
	rule := &outboundpb.OpaqueRoute_Rule{Filters: invalid(does.fault), Backends: &outboundpb.OpaqueRoute_Distribution{}}
	if does.forbidden {
		rule.Filters = []*outboundpb.OpaqueRoute_Filter{{Kind: &outboundpb.OpaqueRoute_Filter_Forbidden{Forbidden: &opaquepb.Forbidden{}}}}
	}
	weighted := routeapi.Each(does.backends, func(to backend) *outboundpb.OpaqueRoute_WeightedRouteBackend {
		return &outboundpb.OpaqueRoute_WeightedRouteBackend{
			Backend: &outboundpb.OpaqueRoute_RouteBackend{Backend: to.Backend, Filters: invalid(to.fault)}, Weight: to.weight,
		}
	})
	switch len(weighted) {
	case 0:
		rule.Backends.Kind = &outboundpb.OpaqueRoute_Distribution_Empty_{Empty: &outboundpb.OpaqueRoute_Distribution_Empty{}}
	case 1:
		rule.Backends.Kind = &outboundpb.OpaqueRoute_Distribution_FirstAvailable_{
			FirstAvailable: &outboundpb.OpaqueRoute_Distribution_FirstAvailable{Backends: []*outboundpb.OpaqueRoute_RouteBackend{weighted[0].GetBackend()}},
		}
	default:
		rule.Backends.Kind = &outboundpb.OpaqueRoute_Distribution_RandomAvailable_{
			RandomAvailable: &outboundpb.OpaqueRoute_Distribution_RandomAvailable{Backends: weighted},
		}
	}
	return &outboundpb.ProxyProtocol_Opaque{Routes: []*outboundpb.OpaqueRoute{{Metadata: meta, Rules: []*outboundpb.OpaqueRoute_Rule{rule}}}}
}

func (b *builder) tlsRoutes() []*outboundpb.TlsRoute {
	routes := convertRoutes(b, func(object *kinds.Object, route *policy.TLSRoute) *outboundpb.TlsRoute {
		converted := tlsRoute(routeMeta(object), b.actionOf(object, route.Backends()[0]))
		converted.Snis = routeapi.Each(routeapi.HostMatches(route.Spec.Hostnames), sniMatch)
		return converted
	})
	if b.needsFallback() {
		routes = append(routes, tlsRoute(b.fallbackMeta("tls", "tls"), b.fallback))
	}
	return routes
}

func sniMatch(host *routepb.HostMatch) *tlspb.SniMatch {
	if suffix := host.GetSuffix(); suffix != nil {
		return &tlspb.SniMatch{Match: &tlspb.SniMatch_Suffix_{Suffix: &tlspb.SniMatch_Suffix{ReverseLabels: suffix.GetReverseLabels()}}}
	}
	return &tlspb.SniMatch{Match: &tlspb.SniMatch_Exact{Exact: host.GetExact()}}
}

func tlsRoute(meta *metapb.Metadata, does action) *outboundpb.TlsRoute {
	invalid := func(fault string) []*outboundpb.TlsRoute_Filter {
		if fault == "" {
			return nil
		}
		return []*outboundpb.TlsRoute_Filter{{Kind: &outboundpb.TlsRoute_Filter_Invalid{Invalid: &opaquepb.Invalid{Message: fault}}}}
	}
	rule := &outboundpb.TlsRoute_Rule{Filters: invalid(does.fault), Backends: &outboundpb.TlsRoute_Distribution{
		Kind: &outboundpb.TlsRoute_Distribution_Empty_{Empty: &outboundpb.TlsRoute_Distribution_Empty{}},
	}}
	if does.forbidden {
		rule.Filters = []*outboundpb.TlsRoute_Filter{{Kind: &outboundpb.TlsRoute_Filter_Forbidden{Forbidden: &opaquepb.Forbidden{}}}}
	}
	weighted := routeapi.Each(does.backends, func(to backend) *outboundpb.TlsRoute_WeightedRouteBackend {
		return &outboundpb.TlsRoute_WeightedRouteBackend{
			Backend: &outboundpb.TlsRoute_RouteBackend{Backend: to.Backend, Filters: invalid(to.fault)}, Weight: to.weight,
		}
	})
	if len(weighted) > 0 {
		rule.Backends.Kind = &outboundpb.TlsRoute_Distribution_RandomAvailable_{
			RandomAvailable: &outboundpb.TlsRoute_Distribution_RandomAvailable{Backends: weighted},
		}
	}
	return &outboundpb.TlsRoute{Metadata: meta, Rules: []*outboundpb.TlsRoute_Rule{rule}}
}
