package routing

import (
	grpcpb "github.com/linkerd/linkerd2-proxy-api/go/grpc_route"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/grpc/codes"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/routeapi"
)

func (b *builder) grpcRoutes() []*outboundpb.GrpcRoute {
	routes := convertRoutes(b, b.grpcRoute)
	if b.needsFallback() {
		routes = append(routes, &outboundpb.GrpcRoute{
			Metadata: b.fallbackMeta("grpc", "grpc"), Rules: []*outboundpb.GrpcRoute_Rule{grpcRule(b.fallback, b.traffic, gatewayv1.GRPCRouteRule{})},
		})
	}
	return routes
}

func (b *builder) grpcRoute(object *kinds.Object, route *policy.GRPCRoute) *outboundpb.GrpcRoute {
	converted := &outboundpb.GrpcRoute{Metadata: routeMeta(object), Hosts: b.hosts(route, route.Spec.Hostnames)}
	annotated, _ := policy.ReadTraffic(route.Annotations, policy.OnGRPCRoute)
	for i, refs := range route.Backends() {
		rule := route.Spec.Rules[i]
		if len(object.Faults) > 0 {
			converted.Rules = append(converted.Rules, grpcRule(b.invalidRule(route, i), b.traffic, gatewayv1.GRPCRouteRule{Matches: rule.Matches}))
			continue
		}
		converted.Rules = append(converted.Rules, grpcRule(b.actionOf(object, refs), b.inherit(annotated), rule))
	}
	return converted
}

func grpcRule(does action, traffic policy.Traffic, written gatewayv1.GRPCRouteRule) *outboundpb.GrpcRoute_Rule {
	rule := &outboundpb.GrpcRoute_Rule{
		Matches: routeapi.Each(written.Matches, routeapi.GRPCMatch), Filters: routeapi.Each(written.Filters, grpcFilter),
		Backends: &outboundpb.GrpcRoute_Distribution{Kind: &outboundpb.GrpcRoute_Distribution_Empty_{Empty: &outboundpb.GrpcRoute_Distribution_Empty{}}},
	}
	switch {
	case does.forbidden:
		rule.Filters = append(rule.Filters, grpcFailure(codes.PermissionDenied, egressDenied))
		return rule
	case does.fault != "":
		rule.Filters = append(rule.Filters, grpcFailure(codes.Unavailable, does.fault))
		return rule
	}
	rule.Timeouts, rule.Retry = timeouts(traffic.Timeouts), grpcRetry(traffic.Retry)
	weighted := routeapi.Each(does.backends, func(to backend) *outboundpb.GrpcRoute_WeightedRouteBackend {
		converted := &outboundpb.GrpcRoute_RouteBackend{Backend: to.Backend}
		if to.fault != "" {
			converted.Filters = []*outboundpb.GrpcRoute_Filter{grpcFailure(codes.Unavailable, to.fault)}
		} else if to.index >= 0 {
			converted.Filters = routeapi.Each(written.BackendRefs[to.index].Filters, grpcFilter)
		}
		return &outboundpb.GrpcRoute_WeightedRouteBackend{Backend: converted, Weight: to.weight}
	})
	rule.Backends.Kind = &outboundpb.GrpcRoute_Distribution_RandomAvailable_{
		RandomAvailable: &outboundpb.GrpcRoute_Distribution_RandomAvailable{Backends: weighted},
	}
	return rule
}

func grpcFailure(code codes.Code, message string) *outboundpb.GrpcRoute_Filter {
	return &outboundpb.GrpcRoute_Filter{Kind: &outboundpb.GrpcRoute_Filter_FailureInjector{
		FailureInjector: &grpcpb.GrpcFailureInjector{Code: uint32(code), Message: message},
	}}
}

// grpcFilter takes the one type that passes validation.
func grpcFilter(filter gatewayv1.GRPCRouteFilter) *outboundpb.GrpcRoute_Filter {
	return &outboundpb.GrpcRoute_Filter{Kind: &outboundpb.GrpcRoute_Filter_RequestHeaderModifier{
		RequestHeaderModifier: routeapi.HeaderModifier(filter.RequestHeaderModifier),
	}}
}
