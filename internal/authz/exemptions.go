package authz

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	grpcpb "github.com/linkerd/linkerd2-proxy-api/go/grpc_route"
	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"

	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/internal/routeapi"
)

// withExemptions opens the exact requests of the kubelet and of Prometheus, whatever the port's policy. A port with no route
// of the user's gets one for every request. Every route also inherits the port's authorizations.
func (p Port) withExemptions(attached []*inboundpb.HttpRoute) []*inboundpb.HttpRoute {
	var exempt []*inboundpb.HttpRoute
	var probes []*inboundpb.HttpRoute_Rule
	for _, probe := range p.Pod.Proxy.Probes {
		if probe.Port != p.Number {
			continue
		}
		route, rule := routeapi.BestHTTP(attached, requestOf(probe))
		// The proxy ranks routes by host first, so only a route with the same hosts can come before this one.
		own := builtInRoute("probe", everywhere(), addExemption(nil, probe.Method, probe.Path, rule))
		own.Hosts = route.GetHosts()
		switch provided := namesPath(rule, probe.Path) && admitsUnmeshed(route.GetAuthorizations()); {
		case !provided && len(own.GetHosts()) > 0:
			exempt = append(exempt, own)
		case !provided:
			probes = addExemption(probes, probe.Method, probe.Path, rule)
		case fails(rule):
			// An invalid route must neither get the pod restarted nor widen the networks that the user chose for the probe.
			own.Authorizations = route.GetAuthorizations()
			exempt = append(exempt, own)
		}
	}
	if len(probes) > 0 {
		// Which address a kubelet calls from depends on the network plugin.
		exempt = append(exempt, builtInRoute("probe", everywhere(), probes))
	}
	if p.Scraped {
		route, rule := routeapi.BestHTTP(attached, &Request{Method: http.MethodGet, Path: "/metrics"})
		metrics := builtInRoute("metrics", p.Scrapers, addExemption(nil, http.MethodGet, "/metrics", rule))
		// This route hides the user's own for the same path, so it takes over that one's authorizations.
		if !fails(rule) {
			metrics.Authorizations = append(metrics.Authorizations, route.GetAuthorizations()...)
		}
		exempt = append(exempt, metrics)
	}
	if len(attached) > 0 {
		return append(exempt, attached...) // The first route wins a tie.
	}
	all := &routepb.HttpRouteMatch{Path: &routepb.PathMatch{Kind: &routepb.PathMatch_Prefix{Prefix: "/"}}}
	byDefault := builtInRoute("default", nil, []*inboundpb.HttpRoute_Rule{{Matches: []*routepb.HttpRouteMatch{all}}})
	return append([]*inboundpb.HttpRoute{byDefault}, exempt...)
}

func requestOf(probe meshpod.Probe) *Request {
	return &Request{Method: probe.Method, Host: probe.Host, Path: probe.Path}
}

// addExemption adds one request to the rules of a built-in route. It keeps the header filters of the user's rule that it hides,
// since those may remove a header that the application trusts. Requests with no filter share a rule.
func addExemption(rules []*inboundpb.HttpRoute_Rule, method, path string, hidden *inboundpb.HttpRoute_Rule) []*inboundpb.HttpRoute_Rule {
	match := &routepb.HttpRouteMatch{Method: proxyapi.HTTPMethod(method),
		Path: &routepb.PathMatch{Kind: &routepb.PathMatch_Exact{Exact: path}}}
	filters := slices.DeleteFunc(slices.Clone(hidden.GetFilters()), func(filter *inboundpb.HttpRoute_Filter) bool {
		return filter.GetRequestHeaderModifier() == nil
	})
	if len(rules) > 0 && len(filters)+len(rules[0].GetFilters()) == 0 {
		rules[0].Matches = append(rules[0].Matches, match)
		return rules
	}
	return append(rules, &inboundpb.HttpRoute_Rule{Matches: []*routepb.HttpRouteMatch{match}, Filters: filters})
}

// namesPath tells a rule that was written for a probe from one that covers the probe among other requests.
func namesPath(rule *inboundpb.HttpRoute_Rule, path string) bool {
	return slices.ContainsFunc(rule.GetMatches(), func(match *routepb.HttpRouteMatch) bool {
		return match.GetPath().GetExact() == path || match.GetPath().GetPrefix() == path && path != "/"
	})
}

// admitsUnmeshed recognises authorizations that may be for a kubelet. Their networks may be narrower than ours, so they stand.
func admitsUnmeshed(grants []*inboundpb.Authz) bool {
	return slices.ContainsFunc(grants, func(grant *inboundpb.Authz) bool { return grant.GetAuthentication().GetUnauthenticated() != nil })
}

func (p Port) withGRPCExemption(routes []*inboundpb.GrpcRoute) []*inboundpb.GrpcRoute {
	if len(routes) == 0 {
		routes = []*inboundpb.GrpcRoute{{Metadata: proxyapi.DefaultMeta("default"), Rules: []*inboundpb.GrpcRoute_Rule{{}}}}
	}
	for _, probe := range p.Pod.Proxy.Probes {
		if probe.Port != p.Number || probe.Method != http.MethodPost {
			continue
		}
		service, method, _ := strings.Cut(probe.Path[1:], "/")
		route, rule := routeapi.BestGRPC(routes, requestOf(probe))
		named := slices.ContainsFunc(rule.GetMatches(), func(match *grpcpb.GrpcRouteMatch) bool { return match.GetRpc().GetService() == service })
		grants := []*inboundpb.Authz{permit("probe", everywhere())}
		if named && admitsUnmeshed(route.GetAuthorizations()) {
			if !failsGRPC(rule) {
				continue
			}
			grants = route.GetAuthorizations()
		}
		match := &grpcpb.GrpcRouteMatch{Rpc: &grpcpb.GrpcRpcMatch{Service: service, Method: method}}
		return append([]*inboundpb.GrpcRoute{{
			Metadata: proxyapi.DefaultMeta("probe"), Authorizations: grants,
			Rules: []*inboundpb.GrpcRoute_Rule{{Matches: []*grpcpb.GrpcRouteMatch{match}}},
		}}, routes...)
	}
	return routes
}

func builtInRoute(name string, openTo []netip.Prefix, rules []*inboundpb.HttpRoute_Rule) *inboundpb.HttpRoute {
	route := &inboundpb.HttpRoute{Metadata: proxyapi.DefaultMeta(name), Rules: rules}
	// An authorization with no network would void the whole policy.
	if len(openTo) > 0 {
		route.Authorizations = []*inboundpb.Authz{permit(name, openTo)}
	}
	return route
}
