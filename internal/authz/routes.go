package authz

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	grpcpb "github.com/linkerd/linkerd2-proxy-api/go/grpc_route"
	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	httppb "github.com/linkerd/linkerd2-proxy-api/go/http_types"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	"google.golang.org/grpc/codes"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/proxyapi"
)

// An invalid route is never left out, since its requests would then fall to a broader route that may admit more clients.
// Its requests fail instead. If it cannot even say which requests are its own, every request to the port fails.
const invalidRoute = "the route is not valid; linkerd check says why"

func routeKinds() []kinds.ID {
	return []kinds.ID{kinds.HTTPRoute, kinds.GatewayHTTPRoute, kinds.GRPCRoute}
}

// routesOf returns the routes of some kinds that have the Server as a parent, the oldest first.
func (c Cluster) routesOf(server Server, of ...kinds.ID) []*kinds.Object {
	return slices.DeleteFunc(c.oldestFirst(server.Namespace, of...), func(object *kinds.Object) bool {
		route, _ := object.Spec.(policy.Route)
		return !slices.ContainsFunc(route.Parents(), func(ref gatewayv1.ParentReference) bool {
			return refersTo(policy.Parent(ref), server.Object)
		})
	})
}

func (c Cluster) routeGrants(route *kinds.Object) []*inboundpb.Authz {
	return c.policyGrants(route.Namespace, func(target policy.Reference) bool { return refersTo(target, route) })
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
			Metadata: metaOf(cmp.Or(vague, object)), Hosts: hostMatches(route.Spec.Hostnames), Authorizations: port.restrict(c.routeGrants(object)),
		}
		for _, rule := range orOneRule(route.Spec.Rules) {
			var filters []*inboundpb.HttpRoute_Filter
			if len(object.Faults) == 0 {
				filters = httpFilters(rule.Filters)
			}
			if len(object.Faults) > 0 || vague != nil {
				filters = slices.Concat(failure, filters)
			}
			converted.Rules = append(converted.Rules, &inboundpb.HttpRoute_Rule{Matches: convert(rule.Matches, httpMatch), Filters: filters})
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
			Metadata: metaOf(cmp.Or(vague, object)), Hosts: hostMatches(route.Spec.Hostnames), Authorizations: port.restrict(c.routeGrants(object)),
		}
		for _, rule := range route.Spec.Rules {
			filters := failure
			if len(object.Faults) == 0 && vague == nil {
				filters = grpcFilters(rule.Filters)
			}
			converted.Rules = append(converted.Rules, &inboundpb.GrpcRoute_Rule{Matches: convert(rule.Matches, grpcMatch), Filters: filters})
		}
		routes = append(routes, converted)
	}
	if vague != nil {
		routes = append(routes, &inboundpb.GrpcRoute{Metadata: metaOf(vague), Rules: []*inboundpb.GrpcRoute_Rule{{Filters: failure}}})
	}
	return routes
}

// orOneRule applies an HTTPRoute's default, a rule for every request, which a file that no API server has read lacks.
// A list that is written and empty stays so, and matches nothing.
func orOneRule(rules []gatewayv1.HTTPRouteRule) []gatewayv1.HTTPRouteRule {
	if rules == nil {
		return make([]gatewayv1.HTTPRouteRule, 1)
	}
	return rules
}

func convert[A, B any](list []A, each func(A) B) (converted []B) {
	for _, item := range list {
		converted = append(converted, each(item))
	}
	return converted
}

func hostMatches(hostnames []gatewayv1.Hostname) []*routepb.HostMatch {
	return convert(hostnames, func(hostname gatewayv1.Hostname) *routepb.HostMatch {
		suffix, wildcard := strings.CutPrefix(string(hostname), "*.")
		if !wildcard {
			return &routepb.HostMatch{Match: &routepb.HostMatch_Exact{Exact: suffix}}
		}
		labels := strings.Split(suffix, ".")
		slices.Reverse(labels)
		return &routepb.HostMatch{Match: &routepb.HostMatch_Suffix_{Suffix: &routepb.HostMatch_Suffix{ReverseLabels: labels}}}
	})
}

// anchored is needed because the proxy takes an expression's first match, and then asks whether that spans the value.
func anchored(pattern string) string { return "^(?:" + pattern + ")$" }

func httpMatch(match gatewayv1.HTTPRouteMatch) *routepb.HttpRouteMatch {
	converted := &routepb.HttpRouteMatch{}
	if match.Path != nil {
		switch value := ptr.Deref(match.Path.Value, "/"); ptr.Deref(match.Path.Type, "") {
		case gatewayv1.PathMatchExact:
			converted.Path = &routepb.PathMatch{Kind: &routepb.PathMatch_Exact{Exact: value}}
		case gatewayv1.PathMatchRegularExpression:
			converted.Path = &routepb.PathMatch{Kind: &routepb.PathMatch_Regex{Regex: anchored(value)}}
		default:
			converted.Path = &routepb.PathMatch{Kind: &routepb.PathMatch_Prefix{Prefix: value}}
		}
	}
	if match.Method != nil {
		converted.Method = proxyapi.HTTPMethod(string(*match.Method))
	}
	converted.Headers = convert(match.Headers, func(header gatewayv1.HTTPHeaderMatch) *routepb.HeaderMatch {
		return headerMatch(string(header.Name), string(ptr.Deref(header.Type, "")), header.Value)
	})
	converted.QueryParams = convert(match.QueryParams, func(param gatewayv1.HTTPQueryParamMatch) *routepb.QueryParamMatch {
		if ptr.Deref(param.Type, "") == policy.RegularExpression {
			return &routepb.QueryParamMatch{Name: string(param.Name), Value: &routepb.QueryParamMatch_Regex{Regex: anchored(param.Value)}}
		}
		return &routepb.QueryParamMatch{Name: string(param.Name), Value: &routepb.QueryParamMatch_Exact{Exact: param.Value}}
	})
	return converted
}

func headerMatch(name, kind, value string) *routepb.HeaderMatch {
	if kind == policy.RegularExpression {
		return &routepb.HeaderMatch{Name: name, Value: &routepb.HeaderMatch_Regex{Regex: anchored(value)}}
	}
	return &routepb.HeaderMatch{Name: name, Value: &routepb.HeaderMatch_Exact{Exact: []byte(value)}}
}

// grpcMatch always has an rpc, without which the proxy refuses the whole policy.
func grpcMatch(match gatewayv1.GRPCRouteMatch) *grpcpb.GrpcRouteMatch {
	method := ptr.Deref(match.Method, gatewayv1.GRPCMethodMatch{})
	return &grpcpb.GrpcRouteMatch{
		Rpc: &grpcpb.GrpcRpcMatch{Service: ptr.Deref(method.Service, ""), Method: ptr.Deref(method.Method, "")},
		Headers: convert(match.Headers, func(header gatewayv1.GRPCHeaderMatch) *routepb.HeaderMatch {
			return headerMatch(string(header.Name), string(ptr.Deref(header.Type, "")), header.Value)
		}),
	}
}

func httpFilters(filters []gatewayv1.HTTPRouteFilter) (converted []*inboundpb.HttpRoute_Filter) {
	for _, filter := range filters {
		switch filter.Type {
		case gatewayv1.HTTPRouteFilterRequestHeaderModifier:
			converted = append(converted, &inboundpb.HttpRoute_Filter{
				Kind: &inboundpb.HttpRoute_Filter_RequestHeaderModifier{RequestHeaderModifier: headerModifier(filter.RequestHeaderModifier)},
			})
		case gatewayv1.HTTPRouteFilterRequestRedirect:
			converted = append(converted, &inboundpb.HttpRoute_Filter{
				Kind: &inboundpb.HttpRoute_Filter_Redirect{Redirect: redirect(filter.RequestRedirect)},
			})
		}
	}
	return converted
}

func grpcFilters(filters []gatewayv1.GRPCRouteFilter) (converted []*inboundpb.GrpcRoute_Filter) {
	for _, filter := range filters {
		if filter.Type == gatewayv1.GRPCRouteFilterRequestHeaderModifier {
			converted = append(converted, &inboundpb.GrpcRoute_Filter{
				Kind: &inboundpb.GrpcRoute_Filter_RequestHeaderModifier{RequestHeaderModifier: headerModifier(filter.RequestHeaderModifier)},
			})
		}
	}
	return converted
}

func headerModifier(filter *gatewayv1.HTTPHeaderFilter) *routepb.RequestHeaderModifier {
	headers := func(list []gatewayv1.HTTPHeader) *httppb.Headers {
		return &httppb.Headers{Headers: convert(list, func(header gatewayv1.HTTPHeader) *httppb.Headers_Header {
			return &httppb.Headers_Header{Name: string(header.Name), Value: []byte(header.Value)}
		})}
	}
	return &routepb.RequestHeaderModifier{Add: headers(filter.Add), Set: headers(filter.Set), Remove: filter.Remove}
}

func redirect(filter *gatewayv1.HTTPRequestRedirectFilter) *routepb.RequestRedirect {
	converted := &routepb.RequestRedirect{
		Host: string(ptr.Deref(filter.Hostname, "")), Port: uint32(ptr.Deref(filter.Port, 0)),
		Status: uint32(ptr.Deref(filter.StatusCode, http.StatusFound)),
	}
	if filter.Scheme != nil {
		scheme := httppb.Scheme_Registered(httppb.Scheme_Registered_value[strings.ToUpper(*filter.Scheme)])
		converted.Scheme = &httppb.Scheme{Type: &httppb.Scheme_Registered_{Registered: scheme}}
		// The Gateway API has a new scheme bring its own port, where the proxy would keep the request's.
		if filter.Port == nil {
			converted.Port = map[string]uint32{"http": 80, "https": 443}[*filter.Scheme]
		}
	}
	switch path := filter.Path; {
	case path == nil:
	case path.Type == gatewayv1.FullPathHTTPPathModifier:
		converted.Path = &routepb.PathModifier{Replace: &routepb.PathModifier_Full{Full: *path.ReplaceFullPath}}
	default:
		converted.Path = &routepb.PathModifier{Replace: &routepb.PathModifier_Prefix{Prefix: *path.ReplacePrefixMatch}}
	}
	return converted
}
