package routing

import (
	"net/http"
	"slices"
	"strings"

	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/protobuf/proto"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/routeapi"
)

// egressDenied reaches the client in the header l5d-proxy-error.
const egressDenied = "the EgressNetwork denies traffic that matches no route"

func (b *builder) httpRoutes() []*outboundpb.HttpRoute {
	if b.profile != nil {
		return b.profileRoutes()
	}
	routes := convertRoutes(b, b.httpRoute)
	narrowPatternsFirst(routes)
	routes = append(exactPathsFirst(routes), routes...)
	if b.needsFallback() {
		routes = append(routes, &outboundpb.HttpRoute{
			Metadata: b.fallbackMeta(defaultHTTP, "http"), Rules: []*outboundpb.HttpRoute_Rule{httpRule(b.fallback, b.traffic, gatewayv1.HTTPRouteRule{})},
		})
	}
	return routes
}

func (b *builder) httpRoute(object *kinds.Object, route *policy.HTTPRoute) *outboundpb.HttpRoute {
	converted := &outboundpb.HttpRoute{Metadata: routeMeta(object), Hosts: b.hosts(route, route.Spec.Hostnames)}
	annotated, _ := policy.ReadTraffic(route.Annotations, policy.OnHTTPRoute)
	for i, rule := range routeapi.HTTPRules(route.Spec.Rules) {
		if len(object.Faults) > 0 {
			converted.Rules = append(converted.Rules, httpRule(b.invalidRule(route, i), b.traffic, gatewayv1.HTTPRouteRule{Matches: rule.Matches}))
			continue
		}
		refs := routeapi.Each(rule.BackendRefs, func(ref gatewayv1.HTTPBackendRef) gatewayv1.BackendRef { return ref.BackendRef })
		converted.Rules = append(converted.Rules, httpRule(b.actionOf(object, refs), b.inherit(withFields(annotated, rule)), rule))
	}
	return converted
}

// hosts leaves out the hostnames of a route that a Service shares with an ingress. They are the ingress's, and no client of the Service sends them.
func (b *builder) hosts(route policy.Route, hostnames []gatewayv1.Hostname) []*routepb.HostMatch {
	if policy.IsShared(route) && !b.parent.Egress {
		return nil
	}
	return routeapi.HostMatches(hostnames)
}

func httpRule(does action, traffic policy.Traffic, written gatewayv1.HTTPRouteRule) *outboundpb.HttpRoute_Rule {
	rule := &outboundpb.HttpRoute_Rule{
		Matches: routeapi.Each(written.Matches, routeapi.HTTPMatch), Filters: routeapi.Each(written.Filters, httpFilter),
		Backends: &outboundpb.HttpRoute_Distribution{Kind: &outboundpb.HttpRoute_Distribution_Empty_{Empty: &outboundpb.HttpRoute_Distribution_Empty{}}},
	}
	switch {
	case does.forbidden:
		rule.Filters = append(rule.Filters, httpFailure(http.StatusForbidden, egressDenied))
		return rule
	case does.fault != "":
		rule.Filters = append(rule.Filters, httpFailure(http.StatusInternalServerError, does.fault))
		return rule
	}
	rule.Timeouts, rule.Retry = timeouts(traffic.Timeouts), httpRetry(traffic.Retry)
	weighted := routeapi.Each(does.backends, func(to backend) *outboundpb.HttpRoute_WeightedRouteBackend {
		converted := &outboundpb.HttpRoute_RouteBackend{Backend: to.Backend}
		if to.fault != "" {
			converted.Filters = []*outboundpb.HttpRoute_Filter{httpFailure(http.StatusInternalServerError, to.fault)}
		} else if to.index >= 0 {
			converted.Filters = routeapi.Each(written.BackendRefs[to.index].Filters, httpFilter)
		}
		return &outboundpb.HttpRoute_WeightedRouteBackend{Backend: converted, Weight: to.weight}
	})
	if len(weighted) == 1 {
		rule.Backends.Kind = &outboundpb.HttpRoute_Distribution_FirstAvailable_{
			FirstAvailable: &outboundpb.HttpRoute_Distribution_FirstAvailable{Backends: []*outboundpb.HttpRoute_RouteBackend{weighted[0].GetBackend()}},
		}
	} else {
		rule.Backends.Kind = &outboundpb.HttpRoute_Distribution_RandomAvailable_{
			RandomAvailable: &outboundpb.HttpRoute_Distribution_RandomAvailable{Backends: weighted},
		}
	}
	return rule
}

func httpFailure(status uint32, message string) *outboundpb.HttpRoute_Filter {
	return &outboundpb.HttpRoute_Filter{Kind: &outboundpb.HttpRoute_Filter_FailureInjector{
		FailureInjector: &routepb.HttpFailureInjector{Status: status, Message: message},
	}}
}

// httpFilter takes one of the three types that pass validation.
func httpFilter(filter gatewayv1.HTTPRouteFilter) *outboundpb.HttpRoute_Filter {
	switch filter.Type {
	case gatewayv1.HTTPRouteFilterRequestRedirect:
		return &outboundpb.HttpRoute_Filter{Kind: &outboundpb.HttpRoute_Filter_Redirect{Redirect: routeapi.Redirect(filter.RequestRedirect)}}
	case gatewayv1.HTTPRouteFilterResponseHeaderModifier:
		headers := routeapi.HeaderModifier(filter.ResponseHeaderModifier)
		return &outboundpb.HttpRoute_Filter{Kind: &outboundpb.HttpRoute_Filter_ResponseHeaderModifier{
			ResponseHeaderModifier: &routepb.ResponseHeaderModifier{Add: headers.GetAdd(), Set: headers.GetSet(), Remove: headers.GetRemove()},
		}}
	default:
		return &outboundpb.HttpRoute_Filter{Kind: &outboundpb.HttpRoute_Filter_RequestHeaderModifier{
			RequestHeaderModifier: routeapi.HeaderModifier(filter.RequestHeaderModifier),
		}}
	}
}

// exactPathsFirst returns copies of the exact matches that a prefix or a regular expression may tie with, to go in front of the routes.
// The Gateway API ranks an exact path over a prefix of the same length, where the proxy goes by the order of the list.
func exactPathsFirst(routes []*outboundpb.HttpRoute) (copies []*outboundpb.HttpRoute) {
	prefixes, patterns := map[string]bool{}, false
	for _, route := range routes {
		for _, rule := range route.GetRules() {
			prefixes[""] = prefixes[""] || len(rule.GetMatches()) == 0
			patterns = patterns || slices.ContainsFunc(rule.GetMatches(), isPattern)
			for _, match := range rule.GetMatches() {
				if prefix := match.GetPath().GetPrefix(); prefix != "" || match.GetPath() == nil {
					prefixes[strings.TrimRight(prefix, "/")] = true
				}
			}
		}
	}
	untied := func(match *routepb.HttpRouteMatch) bool {
		exact := match.GetPath().GetExact()
		return exact == "" || !patterns && !prefixes[strings.TrimRight(exact, "/")]
	}
	for _, route := range routes {
		front := &outboundpb.HttpRoute{Metadata: route.GetMetadata(), Hosts: route.GetHosts()}
		for _, rule := range route.GetRules() {
			if tied := slices.DeleteFunc(slices.Clone(rule.GetMatches()), untied); len(tied) > 0 {
				narrowed := proto.CloneOf(rule)
				narrowed.Matches = tied
				front.Rules = append(front.Rules, narrowed)
			}
		}
		if len(front.GetRules()) > 0 {
			copies = append(copies, front)
		}
	}
	return copies
}
