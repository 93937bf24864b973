// Package authzreport tells a user what the policy of a workload is, and what it does with one call.
// Every answer is read from the message that package authz makes for the proxy.
package authzreport

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"
	netpb "github.com/linkerd/linkerd2-proxy-api/go/net"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/proxyapi"
)

const (
	// kindDefault is the kind of a Ref to something that the mesh supplies, and not an object.
	kindDefault = "default"
	// maxShown bounds a list within a sentence or a cell. JSON has the whole list.
	maxShown = 5
)

// A Ref names an object in the workload's namespace, or a default.
type Ref struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`

	id kinds.ID
}

func (r Ref) String() string {
	if r.Kind == kindDefault {
		return kindDefault + ":" + r.Name
	}
	return r.Kind + " " + r.Name
}

func (r *Ref) isDefault(name string) bool { return r != nil && r.Kind == kindDefault && r.Name == name }

func (r *Ref) isObject() bool { return r != nil && r.Kind != kindDefault }

func refTo(id kinds.ID, name string) *Ref {
	kind := kinds.Get(id)
	return &Ref{Group: kind.Group.Name, Kind: kind.Name, Name: name, id: id}
}

// refOf returns nil for no metadata.
func refOf(meta *metapb.Metadata) *Ref {
	if meta == nil {
		return nil
	}
	resource := meta.GetResource()
	for _, kind := range kinds.All() {
		if kind.Group.Name == resource.GetGroup() && strings.EqualFold(kind.Name, resource.GetKind()) {
			return refTo(kind.ID, resource.GetName())
		}
	}
	return &Ref{Kind: kindDefault, Name: meta.GetDefault()}
}

func serverOf(message *inboundpb.Server) *Ref {
	labels := message.GetLabels()
	if labels["kind"] == kindDefault {
		return &Ref{Kind: kindDefault, Name: labels["name"]}
	}
	return refTo(kinds.Server, labels["name"])
}

// A route is an HTTP or a gRPC route of the proxy's message.
type route interface {
	GetMetadata() *metapb.Metadata
	GetAuthorizations() []*inboundpb.Authz
}

func routesOf(message *inboundpb.Server) (routes []route) {
	for _, next := range authz.HTTPRoutes(message) {
		routes = append(routes, next)
	}
	for _, next := range message.GetProtocol().GetGrpc().GetRoutes() {
		routes = append(routes, next)
	}
	return routes
}

func hasUserRoutes(message *inboundpb.Server) bool {
	return slices.ContainsFunc(routesOf(message), func(next route) bool { return next.GetMetadata().GetResource() != nil })
}

// rateLimitOf returns nil for a port with no limit.
func rateLimitOf(message *inboundpb.Server) *inboundpb.HttpLocalRateLimit {
	switch protocol := message.GetProtocol(); {
	case protocol.GetHttp1() != nil:
		return protocol.GetHttp1().GetLocalRateLimit()
	case protocol.GetHttp2() != nil:
		return protocol.GetHttp2().GetLocalRateLimit()
	default:
		return protocol.GetDetect().GetHttpLocalRateLimit()
	}
}

// Clients are those that one authorization admits.
type Clients struct {
	// Identities may start with a wildcard. If there are none, a client needs no proxy.
	Identities []string  `json:"identities,omitempty"`
	Networks   []Network `json:"networks"`

	text string
}

// A Network is a range of addresses, less some ranges inside it.
type Network struct {
	CIDR   netip.Prefix   `json:"cidr"`
	Except []netip.Prefix `json:"except,omitempty"`
}

func prefixOf(network *netpb.IPNetwork) netip.Prefix {
	addr, _ := proxyapi.ParseTCPAddress(&netpb.TcpAddress{Ip: network.GetIp()})
	return netip.PrefixFrom(addr.Addr(), int(network.GetPrefixLen()))
}

func clientsOf(mesh authz.Cluster, grant *inboundpb.Authz) *Clients {
	clients := &Clients{}
	if tls := grant.GetAuthentication().GetMeshTLS(); tls.GetUnauthenticated() != nil {
		clients.Identities = []string{"*"}
	} else {
		for _, identity := range tls.GetIdentities().GetIdentities() {
			clients.Identities = append(clients.Identities, identity.GetName())
		}
		for _, suffix := range tls.GetIdentities().GetSuffixes() {
			clients.Identities = append(clients.Identities, strings.Join(append([]string{"*"}, suffix.GetParts()...), "."))
		}
	}
	for _, network := range grant.GetNetworks() {
		next := Network{CIDR: prefixOf(network.GetNet())}
		for _, except := range network.GetExcept() {
			next.Except = append(next.Except, prefixOf(except))
		}
		clients.Networks = append(clients.Networks, next)
	}
	clients.text = describeIdentities(mesh, clients.Identities) + describeNetworks(mesh, clients.Networks)
	return clients
}

func describeIdentities(mesh authz.Cluster, identities []string) string {
	if len(identities) == 0 {
		return "anyone"
	}
	var texts []string
	for _, identity := range identities {
		switch account, namespace, ok := mesh.AccountOf(identity); {
		case identity == "*":
			return "any meshed client"
		case !ok:
			texts = append(texts, identity)
		case account == "*":
			texts = append(texts, "Namespace "+namespace)
		default:
			texts = append(texts, "ServiceAccount "+namespace+"/"+account)
		}
	}
	return some(texts)
}

func describeNetworks(mesh authz.Cluster, networks []Network) string {
	are := func(prefixes ...netip.Prefix) bool {
		return slices.EqualFunc(networks, prefixes, func(n Network, whole netip.Prefix) bool { return n.CIDR == whole && n.Except == nil })
	}
	switch {
	case are(netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")):
		return ""
	case are(mesh.Networks...):
		return " in the cluster's networks"
	}
	var texts []string
	for _, network := range networks {
		text := network.CIDR.String()
		if len(network.Except) > 0 {
			text += " (except " + some(network.Except) + ")"
		}
		texts = append(texts, text)
	}
	return " in " + some(texts)
}

// some lists the first few items.
func some[T any](items []T) string {
	var texts []string
	for _, item := range items[:min(len(items), maxShown)] {
		texts = append(texts, fmt.Sprint(item))
	}
	if len(items) > maxShown {
		texts = append(texts, fmt.Sprintf("and %d more", len(items)-maxShown))
	}
	return strings.Join(texts, ", ")
}

// sentences are things to tell the user, each once.
type sentences []string

func (s *sentences) addf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(*s, text) {
		*s = append(*s, text)
	}
}
