// Package inbound tells a proxy who may call each port of its pod.
package inbound

import (
	"net/http"
	"net/netip"

	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/endpoints"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/proxyapi"
)

// A Question is the port of a pod.
type Question struct {
	Pod  catalog.Key
	Port uint16
}

// A defaultPolicy is a set of restrictions, so that the union of two is as strict as both.
type defaultPolicy uint8

const (
	audited defaultPolicy = 1 << iota
	clusterOnly
	meshOnly
	denied
)

// parsePolicy denies what it does not understand. No name at all restricts nothing.
func parsePolicy(name string) defaultPolicy {
	for _, policy := range []defaultPolicy{0, audited, clusterOnly, meshOnly, clusterOnly | meshOnly} {
		if name == "" || name == policy.String() {
			return policy
		}
	}
	return denied
}

func (p defaultPolicy) String() string {
	switch {
	case p&denied != 0:
		return "deny"
	case p&clusterOnly != 0 && p&meshOnly != 0:
		return "cluster-authenticated"
	case p&clusterOnly != 0:
		return "cluster-unauthenticated"
	case p&meshOnly != 0:
		return "all-authenticated"
	case p&audited != 0:
		return "audit"
	}
	return "all-unauthenticated"
}

// Policy returns nil unless the pod is in this mesh.
func Policy(view catalog.View, q Question) *inboundpb.Server {
	pod := view.Pod(q.Pod)
	if !pod.Meshed() {
		return nil
	}
	name, authorizations := authorize(view, pod.Proxy, q.Port)
	policy := &inboundpb.Server{
		Labels: map[string]string{"group": "", "kind": "default", "name": name}, Authorizations: authorizations,
		Protocol: &inboundpb.ProxyProtocol{Kind: &inboundpb.ProxyProtocol_Opaque_{Opaque: &inboundpb.ProxyProtocol_Opaque{}}},
	}
	if !endpoints.OpaqueAddress(view, pod, q.Port) {
		policy.Protocol.Kind = &inboundpb.ProxyProtocol_Detect_{Detect: &inboundpb.ProxyProtocol_Detect{
			Timeout: durationpb.New(proxyapi.DetectTimeout), HttpRoutes: inboundRoutes(view, pod.Proxy, q.Port),
		}}
	}
	return policy
}

// authorize says who may use a port, and under what name the proxy reports it.
// Today only the default policy decides; resources that select ports belong here, ahead of it.
func authorize(view catalog.View, proxy *meshpod.Proxy, port uint16) (string, []*inboundpb.Authz) {
	policy := parsePolicy(proxy.Policy)
	if !proxy.PolicyChosen {
		// So tightening the install's default takes effect at once, and loosening it as pods restart.
		policy |= parsePolicy(view.Settings.Proxy.DefaultInboundPolicy)
	}
	if proxy.RequireIdentity.Contains(int32(port)) {
		policy |= meshOnly
	}
	if policy&denied != 0 {
		return policy.String(), nil
	}
	networks := everywhere()
	if policy&clusterOnly != 0 {
		networks = view.Settings.Networks
	}
	authorization := permit(policy.String(), networks)
	if policy&meshOnly != 0 {
		// The empty suffix matches every identity.
		anyone := &inboundpb.Authn_PermitMeshTLS_PermitClientIdentities{Suffixes: []*inboundpb.IdentitySuffix{{}}}
		authorization.Authentication.Permit = &inboundpb.Authn_MeshTLS{
			MeshTLS: &inboundpb.Authn_PermitMeshTLS{Clients: &inboundpb.Authn_PermitMeshTLS_Identities{Identities: anyone}},
		}
	}
	return policy.String(), []*inboundpb.Authz{authorization}
}

// inboundRoutes opens the exact requests of the kubelet and of Prometheus, whatever the port's policy.
// Every route also inherits the port's authorizations.
func inboundRoutes(view catalog.View, proxy *meshpod.Proxy, port uint16) []*inboundpb.HttpRoute {
	all := &routepb.HttpRouteMatch{Path: &routepb.PathMatch{Kind: &routepb.PathMatch_Prefix{Prefix: "/"}}}
	routes := []*inboundpb.HttpRoute{inboundRoute("default", nil, all)}

	var probes []*routepb.HttpRouteMatch
	for _, probe := range proxy.Probes {
		if probe.Port == port {
			probes = append(probes, exactly(probe.Method, probe.Path))
		}
	}
	if len(probes) > 0 {
		// Which address a kubelet calls from depends on the network plugin.
		routes = append(routes, inboundRoute("probe", everywhere(), probes...))
	}
	if port == proxy.AdminPort && view.Scraped() {
		routes = append(routes, inboundRoute("metrics", scrapers(view), exactly(http.MethodGet, "/metrics")))
	}
	return routes
}

func scrapers(view catalog.View) []netip.Prefix {
	if view.Settings.Prometheus.URL != "" {
		return view.Settings.ScrapeNetworks
	}
	ips, known := view.Scrapers()
	if !known {
		return view.Settings.Networks
	}
	var networks []netip.Prefix
	for _, ip := range ips {
		networks = append(networks, netip.PrefixFrom(ip, ip.BitLen()))
	}
	return networks
}

func inboundRoute(name string, openTo []netip.Prefix, matches ...*routepb.HttpRouteMatch) *inboundpb.HttpRoute {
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

// permit admits any client in the networks.
func permit(name string, networks []netip.Prefix) *inboundpb.Authz {
	authorization := &inboundpb.Authz{
		Metadata:       proxyapi.DefaultMeta(name),
		Authentication: &inboundpb.Authn{Permit: &inboundpb.Authn_Unauthenticated{Unauthenticated: &inboundpb.Authn_PermitUnauthenticated{}}},
	}
	for _, network := range networks {
		authorization.Networks = append(authorization.Networks,
			&inboundpb.Network{Net: &netpb.IPNetwork{Ip: proxyapi.IPAddress(network.Addr()), PrefixLen: uint32(network.Bits())}})
	}
	return authorization
}

func everywhere() []netip.Prefix {
	return []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}
}
