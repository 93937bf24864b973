package authz

import (
	"cmp"
	"net/http"
	"slices"

	grpcpb "github.com/linkerd/linkerd2-proxy-api/go/grpc_route"
	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	"google.golang.org/grpc/codes"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/routeapi"
)

// An invalid route is never left out, since its requests would then fall to a broader route that may admit more clients.
// Its requests fail instead. If it cannot even say which requests are its own, every request to the port fails.
const invalidRoute = "the route is not valid; linkerd check says why"

func routeKinds() []kinds.ID {
	return []kinds.ID{kinds.HTTPRoute, kinds.GatewayHTTPRoute, kinds.GRPCRoute}
}

// routesOf returns the routes of some kinds that have the Server as a parent, the oldest first.
func (c Cluster) routesOf(server Server, of ...kinds.ID) []*kinds.Object {
	return slices.DeleteFunc(c.mayApplyTo(server.Object, of...), func(object *kinds.Object) bool {
		route, _ := object.Spec.(policy.Route)
		return !slices.ContainsFunc(route.Parents(), func(ref gatewayv1.ParentReference) bool {
			return refersTo(policy.Parent(ref), server.Object)
		})
	})
}

func (c Cluster) routeGrants(route *kinds.Object) []*inboundpb.Authz {
	return c.policyGrants(route, func(target policy.Reference) bool { return refersTo(target, route) })
}

// vagueRoute returns the first of the routes that does not say which requests it is for, or nil.
func vagueRoute(routes []*kinds.Object) *kinds.Object {
	if i := slices.IndexFunc(routes, matchesUnknown); i >= 0 {
		return routes[i]
	}
	return nil
}

func matchesUnknown(object *kinds.Object) bool {
	route, _ := object.Spec.(policy.Route)
	return len(object.Faults) > 0 && (object.Undecodable || len(route.ValidateMatches()) > 0)
}

// httpRoutes keeps the other routes beside a vague one, failing and under its name, since they still say who may probe the port.
func (c Cluster) httpRoutes(port Port, server Server) (routes []*inboundpb.HttpRoute) {
	failure := []*inboundpb.HttpRoute_Filter{{Kind: &inboundpb.HttpRoute_Filter_FailureInjector{
		FailureInjector: &routepb.HttpFailureInjector{Status: http.StatusInternalServerError, Message: invalidRoute},
	}}}
	objects := c.routesOf(server, kinds.HTTPRoute, kinds.GatewayHTTPRoute)
	vague := vagueRoute(objects)
	for _, object := range slices.DeleteFunc(objects, matchesUnknown) {
		route, _ := object.Spec.(*policy.HTTPRoute)
		converted := &inboundpb.HttpRoute{
			Metadata: metaOf(cmp.Or(vague, object)), Hosts: routeapi.HostMatches(route.Spec.Hostnames), Authorizations: port.restrict(c.routeGrants(object)),
		}
		for _, rule := range routeapi.HTTPRules(route.Spec.Rules) {
			var filters []*inboundpb.HttpRoute_Filter
			if len(object.Faults) == 0 {
				filters = httpFilters(rule.Filters)
			}
			if len(object.Faults) > 0 || vague != nil {
				filters = slices.Concat(failure, filters)
			}
			converted.Rules = append(converted.Rules, &inboundpb.HttpRoute_Rule{Matches: routeapi.Each(rule.Matches, routeapi.HTTPMatch), Filters: filters})
		}
		routes = append(routes, converted)
	}
	if vague != nil {
		routes = append(routes, &inboundpb.HttpRoute{Metadata: metaOf(vague), Rules: []*inboundpb.HttpRoute_Rule{{Filters: failure}}})
	}
	return routes
}

func (c Cluster) grpcRoutes(port Port, server Server) (routes []*inboundpb.GrpcRoute) {
	failure := []*inboundpb.GrpcRoute_Filter{{Kind: &inboundpb.GrpcRoute_Filter_FailureInjector{
		FailureInjector: &grpcpb.GrpcFailureInjector{Code: uint32(codes.Internal), Message: invalidRoute},
	}}}
	objects := c.routesOf(server, kinds.GRPCRoute)
	vague := vagueRoute(objects)
	for _, object := range slices.DeleteFunc(objects, matchesUnknown) {
		route, _ := object.Spec.(*policy.GRPCRoute)
		converted := &inboundpb.GrpcRoute{
			Metadata: metaOf(cmp.Or(vague, object)), Hosts: routeapi.HostMatches(route.Spec.Hostnames), Authorizations: port.restrict(c.routeGrants(object)),
		}
		for _, rule := range route.Spec.Rules {
			filters := failure
			if len(object.Faults) == 0 && vague == nil {
				filters = grpcFilters(rule.Filters)
			}
			converted.Rules = append(converted.Rules, &inboundpb.GrpcRoute_Rule{Matches: routeapi.Each(rule.Matches, routeapi.GRPCMatch), Filters: filters})
		}
		routes = append(routes, converted)
	}
	if vague != nil {
		routes = append(routes, &inboundpb.GrpcRoute{Metadata: metaOf(vague), Rules: []*inboundpb.GrpcRoute_Rule{{Filters: failure}}})
	}
	return routes
}

func httpFilters(filters []gatewayv1.HTTPRouteFilter) (converted []*inboundpb.HttpRoute_Filter) {
	for _, filter := range filters {
		switch filter.Type {
		case gatewayv1.HTTPRouteFilterRequestHeaderModifier:
			converted = append(converted, &inboundpb.HttpRoute_Filter{
				Kind: &inboundpb.HttpRoute_Filter_RequestHeaderModifier{RequestHeaderModifier: routeapi.HeaderModifier(filter.RequestHeaderModifier)},
			})
		case gatewayv1.HTTPRouteFilterRequestRedirect:
			converted = append(converted, &inboundpb.HttpRoute_Filter{
				Kind: &inboundpb.HttpRoute_Filter_Redirect{Redirect: routeapi.Redirect(filter.RequestRedirect)},
			})
		}
	}
	return converted
}

func grpcFilters(filters []gatewayv1.GRPCRouteFilter) (converted []*inboundpb.GrpcRoute_Filter) {
	for _, filter := range filters {
		if filter.Type == gatewayv1.GRPCRouteFilterRequestHeaderModifier {
			converted = append(converted, &inboundpb.GrpcRoute_Filter{
				Kind: &inboundpb.GrpcRoute_Filter_RequestHeaderModifier{RequestHeaderModifier: routeapi.HeaderModifier(filter.RequestHeaderModifier)},
			})
		}
	}
	return converted
}
