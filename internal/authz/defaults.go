package authz

import (
	"net/netip"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"

	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/proxyapi"
)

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

// defaultOf returns the policy of a port that no Server selects.
func (c Cluster) defaultOf(proxy *meshpod.Proxy, port uint16) defaultPolicy {
	policy := parsePolicy(proxy.Policy)
	if !proxy.PolicyChosen {
		// So tightening the install's default takes effect at once, and loosening it as pods restart.
		policy |= parsePolicy(c.Mesh.Proxy.DefaultInboundPolicy)
	}
	if proxy.RequireIdentity.Contains(int32(port)) {
		policy |= meshOnly
	}
	return policy
}

// admitted returns the authorizations that a default policy stands for.
func (c Cluster) admitted(policy defaultPolicy) []*inboundpb.Authz {
	if policy&denied != 0 {
		return nil
	}
	networks := everywhere()
	if policy&clusterOnly != 0 {
		networks = c.Networks
	}
	authorization := permit(policy.String(), networks)
	if policy&meshOnly != 0 {
		authorization.Authentication = meshTLS("*")
	}
	return []*inboundpb.Authz{authorization}
}

// permit admits any client in the networks.
func permit(name string, networks []netip.Prefix) *inboundpb.Authz {
	return &inboundpb.Authz{Metadata: proxyapi.DefaultMeta(name), Authentication: anyone(), Networks: wholeNetworks(networks)}
}

func everywhere() []netip.Prefix {
	return []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}
}
