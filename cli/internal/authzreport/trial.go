package authzreport

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
)

// A trial is the call from one client to one endpoint.
type trial struct {
	client

	to *endpoint
	// bypass is the setting that has taken the client's identity away, if one has.
	bypass string
}

func newTrial(from client, to *endpoint) trial {
	t := trial{client: from, to: to}
	if from.identity != "" {
		if t.bypass = from.bypasses(to.dialled); t.bypass != "" {
			t.identity = ""
		}
	}
	// A pod with two addresses calls from the one in the target's family.
	if same := slices.DeleteFunc(slices.Clone(t.ips), func(ip netip.Addr) bool { return ip.Is6() != to.ipv6() }); len(same) > 0 {
		t.ips = same
	}
	return t
}

func (e *endpoint) ipv6() bool { return cmp.Or(e.dialled.Addr(), first(e.Pod.IPs)).Is6() }

func (e *endpoint) enforced() bool { return e.Pod.Meshed() && !isSkipped(e.Port) }

// A ruling is what the proxy does with a trial. If that depends on an unknown address, it is the worst case.
type ruling struct {
	authz.Call

	message                      *inboundpb.Server
	outcome                      authz.Outcome
	server, route, authorization *Ref
	// allowedFrom is an address in the cluster from which a refused call would be allowed, if the client's is not known.
	allowedFrom netip.Addr
	// onlyInCluster says that an allowed call would be refused from some address outside the cluster's networks.
	onlyInCluster bool
}

func (x *explainer) rule(policy *policies.Policy, t trial) ruling {
	message := policy.Inbound(t.to.Port)
	inside, outside := t.ips, []netip.Addr(nil)
	if len(t.ips) == 0 {
		inside, outside = representatives(policy.Cluster, message, t.to.ipv6())
	}
	var worst ruling
	var allowedFrom netip.Addr
	for i, ip := range inside {
		next := x.ruleAt(policy, message, t, ip)
		if next.outcome == authz.Allowed && len(t.ips) == 0 {
			allowedFrom = cmp.Or(allowedFrom, ip)
		}
		if i == 0 || worst.outcome == authz.Allowed && (next.outcome != authz.Allowed || next.authorization.isDefault("audit")) {
			worst = next
		}
	}
	if worst.outcome != authz.Allowed {
		worst.allowedFrom = allowedFrom
		return worst
	}
	worst.onlyInCluster = slices.ContainsFunc(outside, func(ip netip.Addr) bool {
		return x.ruleAt(policy, message, t, ip).outcome != authz.Allowed
	})
	return worst
}

// ruleAt adds to authz.Decide what happens before the proxy sees a request: how the client's side chooses to send it.
func (x *explainer) ruleAt(policy *policies.Policy, message *inboundpb.Server, t trial, ip netip.Addr) ruling {
	r := ruling{Call: authz.Call{Identity: t.identity, IP: ip}, message: message, server: serverOf(message)}
	protocol := message.GetProtocol()
	sentOpaque := t.identity != "" && (t.to.opaqueService || authz.Opaque(policy, t.to.Pod, t.to.Number, t.to.Opaque))
	if x.request != nil && !sentOpaque && protocol.GetOpaque() == nil && protocol.GetTls() == nil {
		r.Request = x.requestTo(message)
	}
	// Proxies tell each other the version of HTTP. Any other client must speak the one that the Server names.
	wantsHTTP2 := protocol.GetHttp2() != nil || protocol.GetGrpc() != nil
	speaksHTTP2 := x.protocol == protocolHTTP2 || x.protocol == protocolGRPC
	if t.identity == "" && (wantsHTTP2 && x.protocol == protocolHTTP1 || protocol.GetHttp1() != nil && speaksHTTP2) {
		r.outcome = authz.WrongProtocol
		return r
	}
	verdict := authz.Decide(message, r.Call)
	r.outcome, r.route, r.authorization = verdict.Outcome, refOf(verdict.Route), refOf(verdict.Authorization)
	return r
}

func (x *explainer) requestTo(message *inboundpb.Server) *authz.Request {
	request := *x.request
	if x.protocol == protocolGRPC || x.protocol == "" && message.GetProtocol().GetGrpc() != nil {
		request.Method = cmp.Or(request.Method, http.MethodPost)
	}
	request.Method = cmp.Or(request.Method, http.MethodGet)
	return &request
}

// representatives returns an address from each range that the policy or the cluster's networks tell apart, so that what holds
// for all of them holds for every address. Those inside the cluster are of one family, and there is at least one.
func representatives(mesh authz.Cluster, message *inboundpb.Server, ipv6 bool) (inside, outside []netip.Addr) {
	networks := clusterNetworks(mesh, ipv6)
	prefixes, grants := slices.Clone(networks), message.GetAuthorizations()
	for _, route := range routesOf(message) {
		grants = slices.Concat(grants, route.GetAuthorizations())
	}
	for _, grant := range grants {
		for _, network := range clientsOf(mesh, grant).Networks {
			prefixes = append(append(prefixes, network.CIDR), network.Except...)
		}
	}
	var edges []netip.Addr
	for _, prefix := range prefixes {
		edges = append(edges, prefix.Addr(), lastOf(prefix).Next())
	}
	slices.SortFunc(edges, netip.Addr.Compare)
	for _, ip := range slices.Compact(edges) {
		if slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(ip) }) {
			inside = append(inside, ip)
		} else if ip.BitLen() == networks[0].Addr().BitLen() {
			outside = append(outside, ip)
		}
	}
	return inside, outside
}

// clusterNetworks returns the cluster's networks of one family, or all if it has none of that family.
func clusterNetworks(mesh authz.Cluster, ipv6 bool) []netip.Prefix {
	if same := slices.DeleteFunc(slices.Clone(mesh.Networks), func(n netip.Prefix) bool { return n.Addr().Is6() != ipv6 }); len(same) > 0 {
		return same
	}
	return mesh.Networks
}

func lastOf(prefix netip.Prefix) netip.Addr {
	bytes := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < len(bytes)*8; bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last
}

// object returns what a Ref names, or nil for a default.
func (x *explainer) object(policy *policies.Policy, ref *Ref) *kinds.Object {
	if !ref.isObject() {
		return nil
	}
	return policy.Object(ref.id, types.NamespacedName{Namespace: x.Namespace, Name: ref.Name})
}
