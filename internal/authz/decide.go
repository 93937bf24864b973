package authz

import (
	"net/netip"
	"slices"
	"strings"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"

	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/internal/routeapi"
)

// A Request is what routes look at.
type Request = routeapi.Request

// A Call is one connection to a port, or one request on it.
type Call struct {
	// Identity is empty for a client with no proxy.
	Identity string
	IP       netip.Addr
	// Request is nil for a connection that the proxy does not treat as HTTP.
	Request *Request
}

// An Outcome is what a proxy does with a call.
type Outcome string

// The outcomes. A rate limit may still refuse a call that is allowed.
const (
	Allowed Outcome = "allowed"
	// Denied is a 403, gRPC's PermissionDenied, or a closed connection.
	Denied Outcome = "denied"
	// NoRoute is a 404, because the port has routes and none of them matches.
	NoRoute Outcome = "no-route"
	// InvalidRoute is a 500, because the request is for a route that is not valid.
	InvalidRoute Outcome = "invalid-route"
	// WrongProtocol is for a connection that is not HTTP, to a port whose Server says that it is.
	WrongProtocol Outcome = "wrong-protocol"
)

// A Verdict is an Outcome with the route and the authorization that led to it. Either may be nil.
type Verdict struct {
	Outcome              Outcome
	Route, Authorization *metapb.Metadata
}

// Decide returns what the proxy does with a call under a port's policy. It follows the proxy's own rules, to which a test holds it.
func Decide(policy *inboundpb.Server, call Call) Verdict {
	protocol := policy.GetProtocol()
	if protocol.GetOpaque() != nil || protocol.GetTls() != nil || call.Request == nil && protocol.GetDetect() != nil {
		return call.judge(nil, policy.GetAuthorizations(), false)
	}
	if call.Request == nil {
		return Verdict{Outcome: WrongProtocol}
	}
	if protocol.GetGrpc() != nil {
		route, rule := routeapi.BestGRPC(protocol.GetGrpc().GetRoutes(), call.Request)
		if route == nil {
			return Verdict{Outcome: NoRoute}
		}
		return call.judge(route.GetMetadata(), slices.Concat(route.GetAuthorizations(), policy.GetAuthorizations()), failsGRPC(rule))
	}
	route, rule := routeapi.BestHTTP(HTTPRoutes(policy), call.Request)
	if route == nil {
		return Verdict{Outcome: NoRoute}
	}
	return call.judge(route.GetMetadata(), slices.Concat(route.GetAuthorizations(), policy.GetAuthorizations()), fails(rule))
}

// fails recognises a rule of an invalid route.
func fails(rule *inboundpb.HttpRoute_Rule) bool {
	return len(rule.GetFilters()) > 0 && rule.GetFilters()[0].GetFailureInjector() != nil
}

func failsGRPC(rule *inboundpb.GrpcRoute_Rule) bool {
	return len(rule.GetFilters()) > 0 && rule.GetFilters()[0].GetFailureInjector() != nil
}

// HTTPRoutes returns the routes of a policy whose protocol is detected, HTTP/1 or HTTP/2.
func HTTPRoutes(policy *inboundpb.Server) []*inboundpb.HttpRoute {
	protocol := policy.GetProtocol()
	return slices.Concat(protocol.GetDetect().GetHttpRoutes(), protocol.GetHttp1().GetRoutes(), protocol.GetHttp2().GetRoutes())
}

func (c Call) judge(route *metapb.Metadata, grants []*inboundpb.Authz, invalid bool) Verdict {
	verdict := Verdict{Outcome: Allowed, Route: route}
	if i := slices.IndexFunc(grants, c.admittedBy); i >= 0 {
		verdict.Authorization = grants[i].GetMetadata()
	} else if c.IP == netip.IPv6Loopback() || c.IP == netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
		verdict.Authorization = proxyapi.DefaultMeta("localhost")
	} else {
		return Verdict{Outcome: Denied, Route: route}
	}
	if invalid {
		verdict.Outcome = InvalidRoute
	}
	return verdict
}

func (c Call) admittedBy(grant *inboundpb.Authz) bool {
	contains := func(network *netpb.IPNetwork) bool {
		addr, _ := proxyapi.ParseTCPAddress(&netpb.TcpAddress{Ip: network.GetIp()})
		return netip.PrefixFrom(addr.Addr(), int(network.GetPrefixLen())).Contains(c.IP)
	}
	if !slices.ContainsFunc(grant.GetNetworks(), func(network *inboundpb.Network) bool {
		return contains(network.GetNet()) && !slices.ContainsFunc(network.GetExcept(), contains)
	}) {
		return false
	}
	tls := grant.GetAuthentication().GetMeshTLS()
	if tls == nil || c.Identity == "" || tls.GetIdentities() == nil {
		return tls == nil || c.Identity != ""
	}
	named := slices.ContainsFunc(tls.GetIdentities().GetIdentities(), func(identity *inboundpb.Identity) bool {
		return identity.GetName() == c.Identity
	})
	// A wildcard never matches a SPIFFE ID.
	return named || !strings.HasPrefix(c.Identity, "spiffe://") &&
		slices.ContainsFunc(tls.GetIdentities().GetSuffixes(), func(suffix *inboundpb.IdentitySuffix) bool {
			return len(suffix.GetParts()) == 0 || strings.HasSuffix(c.Identity, "."+strings.Join(suffix.GetParts(), "."))
		})
}
