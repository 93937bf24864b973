package authz

import (
	"cmp"
	"net/netip"
	"slices"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/proxyapi"
)

// The names of the policies that deny a port in place of its own.
const (
	// Unreadable is for a port whose policy objects cannot be read.
	Unreadable = "policy-unreadable"
	// TooLarge is for a port whose policy does not fit in a message.
	TooLarge = "policy-too-large"
)

// maxMessageBytes is the most that a proxy takes. It would ignore a larger message, and keep a policy that may admit everyone.
const maxMessageBytes = 4 << 20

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
	server, selected := ServerOf(c.Source, port.Pod, port.Number)
	routesUnreadable := selected && slices.ContainsFunc(routeKinds(), func(kind kinds.ID) bool { return c.Unreadable(kind, namespace) })
	switch {
	case routesUnreadable || c.Unreadable(kinds.Server, namespace):
		return unselected(port, Unreadable, nil)
	case !selected:
		byDefault := c.defaultOf(port.Pod.Proxy, port.Number)
		return unselected(port, byDefault.String(), c.admitted(byDefault))
	}

	message := c.selected(port, server)
	if proto.Size(message) > maxMessageBytes {
		return unselected(port, TooLarge, nil)
	}
	return message
}

func (c Cluster) selected(port Port, server Server) *inboundpb.Server {
	labels := map[string]string{"group": policy.Group, "kind": "server", "name": server.Name}
	if server.vague() {
		return &inboundpb.Server{Labels: labels, Protocol: unselected(port, "", nil).GetProtocol()}
	}
	// The proxy reports the first authorization that admits a client, so the one that audits must come last.
	grants := c.serverGrants(server)
	if len(server.Faults) == 0 {
		grants = append(grants, c.admitted(parsePolicy(cmp.Or(server.AccessPolicy, "deny")))...)
	}
	return &inboundpb.Server{Labels: labels, Authorizations: port.restrict(grants), Protocol: c.protocol(port, server)}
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
	case port.Opaque && port.Number != port.Pod.Proxy.AdminPort && c.opaque(server, true):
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

// rateLimitOf returns the oldest valid rate limit of a Server, or nil.
func (c Cluster) rateLimitOf(server Server) (*kinds.Object, *policy.RateLimitSpec) {
	for _, object := range c.mayApplyTo(server.Object, kinds.RateLimit) {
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
