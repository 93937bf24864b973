// Package routeapi turns the matches and filters of routes into the proxy's messages, and finds the route that the proxy picks
// for a request. Inbound and outbound policy share both. Its input must have passed the validation in package policy.
package routeapi

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	grpcpb "github.com/linkerd/linkerd2-proxy-api/go/grpc_route"
	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	httppb "github.com/linkerd/linkerd2-proxy-api/go/http_types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/proxyapi"
)

// HTTPRules applies an HTTPRoute's default, a rule for every request, which a file that no API server has read lacks.
// A list that is written and empty stays so, and matches nothing.
func HTTPRules(rules []gatewayv1.HTTPRouteRule) []gatewayv1.HTTPRouteRule {
	if rules == nil {
		return make([]gatewayv1.HTTPRouteRule, 1)
	}
	return rules
}

// HostMatches converts hostnames, each of which may start with a wildcard label.
func HostMatches(hostnames []gatewayv1.Hostname) []*routepb.HostMatch {
	return Each(hostnames, func(hostname gatewayv1.Hostname) *routepb.HostMatch {
		suffix, wildcard := strings.CutPrefix(string(hostname), "*.")
		if !wildcard {
			return &routepb.HostMatch{Match: &routepb.HostMatch_Exact{Exact: suffix}}
		}
		labels := strings.Split(suffix, ".")
		slices.Reverse(labels)
		return &routepb.HostMatch{Match: &routepb.HostMatch_Suffix_{Suffix: &routepb.HostMatch_Suffix{ReverseLabels: labels}}}
	})
}

// Anchored is needed because the proxy takes an expression's first match, and then asks whether that spans the value.
func Anchored(pattern string) string { return "^(?:" + pattern + ")$" }

// HTTPMatch converts one match of an HTTPRoute.
func HTTPMatch(match gatewayv1.HTTPRouteMatch) *routepb.HttpRouteMatch {
	converted := &routepb.HttpRouteMatch{}
	if match.Path != nil {
		switch value := ptr.Deref(match.Path.Value, "/"); ptr.Deref(match.Path.Type, "") {
		case gatewayv1.PathMatchExact:
			converted.Path = &routepb.PathMatch{Kind: &routepb.PathMatch_Exact{Exact: value}}
		case gatewayv1.PathMatchRegularExpression:
			converted.Path = &routepb.PathMatch{Kind: &routepb.PathMatch_Regex{Regex: Anchored(value)}}
		default:
			converted.Path = &routepb.PathMatch{Kind: &routepb.PathMatch_Prefix{Prefix: value}}
		}
	}
	if match.Method != nil {
		converted.Method = proxyapi.HTTPMethod(string(*match.Method))
	}
	converted.Headers = Each(match.Headers, func(header gatewayv1.HTTPHeaderMatch) *routepb.HeaderMatch {
		return headerMatch(string(header.Name), string(ptr.Deref(header.Type, "")), header.Value)
	})
	converted.QueryParams = Each(match.QueryParams, func(param gatewayv1.HTTPQueryParamMatch) *routepb.QueryParamMatch {
		if ptr.Deref(param.Type, "") == policy.RegularExpression {
			return &routepb.QueryParamMatch{Name: string(param.Name), Value: &routepb.QueryParamMatch_Regex{Regex: Anchored(param.Value)}}
		}
		return &routepb.QueryParamMatch{Name: string(param.Name), Value: &routepb.QueryParamMatch_Exact{Exact: param.Value}}
	})
	return converted
}

func headerMatch(name, kind, value string) *routepb.HeaderMatch {
	if kind == policy.RegularExpression {
		return &routepb.HeaderMatch{Name: name, Value: &routepb.HeaderMatch_Regex{Regex: Anchored(value)}}
	}
	return &routepb.HeaderMatch{Name: name, Value: &routepb.HeaderMatch_Exact{Exact: []byte(value)}}
}

// GRPCMatch always has an rpc, without which the proxy refuses the whole policy.
func GRPCMatch(match gatewayv1.GRPCRouteMatch) *grpcpb.GrpcRouteMatch {
	method := ptr.Deref(match.Method, gatewayv1.GRPCMethodMatch{})
	return &grpcpb.GrpcRouteMatch{
		Rpc: &grpcpb.GrpcRpcMatch{Service: ptr.Deref(method.Service, ""), Method: ptr.Deref(method.Method, "")},
		Headers: Each(match.Headers, func(header gatewayv1.GRPCHeaderMatch) *routepb.HeaderMatch {
			return headerMatch(string(header.Name), string(ptr.Deref(header.Type, "")), header.Value)
		}),
	}
}

// HeaderModifier converts a filter that changes a request's headers.
func HeaderModifier(filter *gatewayv1.HTTPHeaderFilter) *routepb.RequestHeaderModifier {
	headers := func(list []gatewayv1.HTTPHeader) *httppb.Headers {
		return &httppb.Headers{Headers: Each(list, func(header gatewayv1.HTTPHeader) *httppb.Headers_Header {
			return &httppb.Headers_Header{Name: string(header.Name), Value: []byte(header.Value)}
		})}
	}
	return &routepb.RequestHeaderModifier{Add: headers(filter.Add), Set: headers(filter.Set), Remove: filter.Remove}
}

// Redirect converts a RequestRedirect filter.
func Redirect(filter *gatewayv1.HTTPRequestRedirectFilter) *routepb.RequestRedirect {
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
		// The proxy appends the rest of the path with its own slash.
		prefix := cmp.Or(strings.TrimRight(*path.ReplacePrefixMatch, "/"), "/")
		converted.Path = &routepb.PathModifier{Replace: &routepb.PathModifier_Prefix{Prefix: prefix}}
	}
	return converted
}

// Each converts every item of a list.
func Each[A, B any](list []A, each func(A) B) (converted []B) {
	for _, item := range list {
		converted = append(converted, each(item))
	}
	return converted
}
