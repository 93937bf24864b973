package authz

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	grpcpb "github.com/linkerd/linkerd2-proxy-api/go/grpc_route"
	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/proxyapi"
)

// Unreadable is the name of the policy that denies a port because the objects that guard it cannot be read.
const Unreadable = "policy-unreadable"

// A Port is one port of a meshed pod, with what is known of it apart from policy objects.
type Port struct {
	Pod    *meshpod.Pod
	Number uint16
	// Opaque says that the pod, its Services or the install mark the port as opaque.
	Opaque bool
	// Scraped says that Prometheus reads the proxy's metrics here, from the networks in Scrapers.
	Scraped  bool
	Scrapers []netip.Prefix
}

// Inbound returns the policy of a port, as its proxy gets it.
func (c Cluster) Inbound(port Port) *inboundpb.Server {
	namespace := port.Pod.Namespace
	server, selected := ServerOf(c, port.Pod, port.Number)
	routesUnreadable := selected && slices.ContainsFunc(routeKinds(), func(kind kinds.ID) bool { return c.Unreadable(kind, namespace) })
	switch {
	case routesUnreadable || c.Unreadable(kinds.Server, namespace):
		return unselected(port, Unreadable, nil)
	case !selected:
		byDefault := c.defaultOf(port.Pod.Proxy, port.Number)
		return unselected(port, byDefault.String(), c.admitted(byDefault))
	}

	// The proxy reports the first authorization that admits a client, so the one that audits must come last.
	grants := c.serverGrants(server)
	if len(server.Faults) == 0 {
		grants = append(grants, c.admitted(parsePolicy(cmp.Or(server.AccessPolicy, "deny")))...)
	}
	return &inboundpb.Server{
		Labels:         map[string]string{"group": policy.Group, "kind": "server", "name": server.Name},
		Authorizations: port.restrict(grants), Protocol: c.protocol(port, server),
	}
}

func unselected(port Port, name string, grants []*inboundpb.Authz) *inboundpb.Server {
	message := &inboundpb.Server{
		Labels: map[string]string{"group": "", "kind": "default", "name": name}, Authorizations: grants, Protocol: opaque(),
	}
	if !port.Opaque || port.Number == port.Pod.Proxy.AdminPort {
		message.Protocol = detect(port.withExemptions(nil), nil)
	}
	return message
}

// restrict keeps unmeshed clients off a port that the pod says requires an identity, whatever the policy objects say.
func (p Port) restrict(grants []*inboundpb.Authz) []*inboundpb.Authz {
	if p.Pod.Proxy.RequireIdentity.Contains(int32(p.Number)) {
		for _, grant := range grants {
			if grant.GetAuthentication().GetMeshTLS().GetIdentities() == nil {
				grant.Authentication = meshTLS("*")
			}
		}
	}
	return grants
}

func (c Cluster) protocol(port Port, server Server) *inboundpb.ProxyProtocol {
	protocol := server.ProxyProtocol
	if port.Number == port.Pod.Proxy.AdminPort && protocol != policy.ProtocolHTTP1 {
		protocol = policy.ProtocolUnknown // The proxy could not answer its own probes.
	}
	switch protocol {
	case policy.ProtocolOpaque:
		return opaque()
	case policy.ProtocolTLS:
		return &inboundpb.ProxyProtocol{Kind: &inboundpb.ProxyProtocol_Tls_{Tls: &inboundpb.ProxyProtocol_Tls{}}}
	case policy.ProtocolGRPC:
		routes := port.withGRPCExemption(c.grpcRoutes(port, server))
		return &inboundpb.ProxyProtocol{Kind: &inboundpb.ProxyProtocol_Grpc_{Grpc: &inboundpb.ProxyProtocol_Grpc{Routes: routes}}}
	}
	attached, limit := c.httpRoutes(port, server), c.rateLimit(server)
	routes := port.withExemptions(attached)
	switch {
	case protocol == policy.ProtocolHTTP1:
		return &inboundpb.ProxyProtocol{Kind: &inboundpb.ProxyProtocol_Http1_{
			Http1: &inboundpb.ProxyProtocol_Http1{Routes: routes, LocalRateLimit: limit},
		}}
	case protocol == policy.ProtocolHTTP2:
		return &inboundpb.ProxyProtocol{Kind: &inboundpb.ProxyProtocol_Http2_{
			Http2: &inboundpb.ProxyProtocol_Http2{Routes: routes, LocalRateLimit: limit},
		}}
	case port.Opaque && port.Number != port.Pod.Proxy.AdminPort && len(attached) == 0 && limit == nil:
		return opaque()
	}
	return detect(routes, limit)
}

func opaque() *inboundpb.ProxyProtocol {
	return &inboundpb.ProxyProtocol{Kind: &inboundpb.ProxyProtocol_Opaque_{Opaque: &inboundpb.ProxyProtocol_Opaque{}}}
}

func detect(routes []*inboundpb.HttpRoute, limit *inboundpb.HttpLocalRateLimit) *inboundpb.ProxyProtocol {
	return &inboundpb.ProxyProtocol{Kind: &inboundpb.ProxyProtocol_Detect_{Detect: &inboundpb.ProxyProtocol_Detect{
		Timeout: durationpb.New(proxyapi.DetectTimeout), HttpRoutes: routes, HttpLocalRateLimit: limit,
	}}}
}

// withExemptions opens the exact requests of the kubelet and of Prometheus, whatever the port's policy. A port with no route
// of the user's gets one for every request. Every route also inherits the port's authorizations.
func (p Port) withExemptions(attached []*inboundpb.HttpRoute) []*inboundpb.HttpRoute {
	var exempt []*inboundpb.HttpRoute
	var probes []*routepb.HttpRouteMatch
	for _, probe := range p.Pod.Proxy.Probes {
		if probe.Port == p.Number && !admitsUnmeshed(grantsAt(attached, probe.Method, probe.Path)) {
			probes = append(probes, exactly(probe.Method, probe.Path))
		}
	}
	if len(probes) > 0 {
		// Which address a kubelet calls from depends on the network plugin.
		exempt = append(exempt, builtInRoute("probe", everywhere(), probes...))
	}
	if p.Scraped {
		// This route hides the user's own for the same path, so it takes over that one's authorizations.
		metrics := builtInRoute("metrics", p.Scrapers, exactly(http.MethodGet, "/metrics"))
		metrics.Authorizations = append(metrics.Authorizations, grantsAt(attached, http.MethodGet, "/metrics")...)
		exempt = append(exempt, metrics)
	}
	if len(attached) > 0 {
		return append(exempt, attached...) // The first route wins a tie.
	}
	all := &routepb.HttpRouteMatch{Path: &routepb.PathMatch{Kind: &routepb.PathMatch_Prefix{Prefix: "/"}}}
	return append([]*inboundpb.HttpRoute{builtInRoute("default", nil, all)}, exempt...)
}

// grantsAt returns the authorizations of the route that a bare request would take.
func grantsAt(routes []*inboundpb.HttpRoute, method, path string) []*inboundpb.Authz {
	route, _ := bestHTTPRoute(routes, &Request{Method: method, Path: path})
	return route.GetAuthorizations()
}

// admitsUnmeshed recognises a route on which the user has authorized probes. Its networks may be narrower than ours, so it stands.
func admitsUnmeshed(grants []*inboundpb.Authz) bool {
	return slices.ContainsFunc(grants, func(grant *inboundpb.Authz) bool { return grant.GetAuthentication().GetUnauthenticated() != nil })
}

func (p Port) withGRPCExemption(routes []*inboundpb.GrpcRoute) []*inboundpb.GrpcRoute {
	if len(routes) == 0 {
		routes = []*inboundpb.GrpcRoute{{Metadata: proxyapi.DefaultMeta("default"), Rules: []*inboundpb.GrpcRoute_Rule{{}}}}
	}
	for _, probe := range p.Pod.Proxy.Probes {
		route, _ := bestGRPCRoute(routes, &Request{Method: probe.Method, Path: probe.Path})
		if probe.Port != p.Number || probe.Method != http.MethodPost || admitsUnmeshed(route.GetAuthorizations()) {
			continue
		}
		service, method, _ := strings.Cut(probe.Path[1:], "/")
		return append([]*inboundpb.GrpcRoute{{
			Metadata: proxyapi.DefaultMeta("probe"), Authorizations: []*inboundpb.Authz{permit("probe", everywhere())},
			Rules: []*inboundpb.GrpcRoute_Rule{{Matches: []*grpcpb.GrpcRouteMatch{{Rpc: &grpcpb.GrpcRpcMatch{Service: service, Method: method}}}}},
		}}, routes...)
	}
	return routes
}

func builtInRoute(name string, openTo []netip.Prefix, matches ...*routepb.HttpRouteMatch) *inboundpb.HttpRoute {
	route := &inboundpb.HttpRoute{Metadata: proxyapi.DefaultMeta(name), Rules: []*inboundpb.HttpRoute_Rule{{Matches: matches}}}
	// An authorization with no network would void the whole policy.
	if len(openTo) > 0 {
		route.Authorizations = []*inboundpb.Authz{permit(name, openTo)}
	}
	return route
}

func exactly(method, path string) *routepb.HttpRouteMatch {
	return &routepb.HttpRouteMatch{Method: proxyapi.HTTPMethod(method), Path: &routepb.PathMatch{Kind: &routepb.PathMatch_Exact{Exact: path}}}
}

// rateLimitOf returns the oldest valid rate limit of a Server, or nil.
func (c Cluster) rateLimitOf(server Server) (*kinds.Object, *policy.RateLimitSpec) {
	for _, object := range c.oldestFirst(server.Namespace, kinds.RateLimit) {
		if limit, ok := kinds.Valid[*policy.HTTPLocalRateLimitPolicy](object); ok && refersTo(limit.Spec.TargetRef, server.Object) {
			return object, &limit.Spec
		}
	}
	return nil, nil
}

func (c Cluster) rateLimit(server Server) *inboundpb.HttpLocalRateLimit {
	object, spec := c.rateLimitOf(server)
	if object == nil {
		return nil
	}
	rate := func(limit *policy.Limit) *inboundpb.HttpLocalRateLimit_Limit {
		if limit == nil {
			return nil
		}
		return &inboundpb.HttpLocalRateLimit_Limit{RequestsPerSecond: uint32(limit.RequestsPerSecond)}
	}
	message := &inboundpb.HttpLocalRateLimit{Metadata: metaOf(object), Total: rate(spec.Total), Identity: rate(spec.Identity)}
	for _, override := range spec.Overrides {
		clients := &inboundpb.HttpLocalRateLimit_Override_ClientIdentities{}
		for _, ref := range override.ClientRefs {
			clients.Identities = append(clients.Identities, &inboundpb.Identity{Name: c.identityOf(ref, object.Namespace)})
		}
		message.Overrides = append(message.Overrides, &inboundpb.HttpLocalRateLimit_Override{Limit: rate(&override.Limit), Clients: clients})
	}
	return message
}
