package routing

import (
	"net/netip"
	"slices"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
)

// egressNetwork returns the EgressNetwork that governs a client's traffic to an address, or nil.
// The one with the smallest range around the address wins, and then the oldest.
func (m Mesh) egressNetwork(client Client, ip netip.Addr) (chosen *kinds.Object) {
	var candidates []*kinds.Object
	if client.Namespace != "" {
		candidates = m.Objects(kinds.EgressNetwork, client.Namespace)
	}
	if len(candidates) == 0 {
		candidates = m.Objects(kinds.EgressNetwork, policy.EgressNamespace)
	}
	longest := -1
	for _, candidate := range slices.SortedFunc(slices.Values(candidates), kinds.ByAge) {
		if bits := m.prefixAround(candidate, ip); bits > longest {
			chosen, longest = candidate, bits
		}
	}
	return chosen
}

// prefixAround returns the length of the longest prefix by which an EgressNetwork covers an address, or -1.
// One that is not valid may have lost a network, so it also covers what the default does.
func (m Mesh) prefixAround(object *kinds.Object, ip netip.Addr) int {
	egress, _ := object.Spec.(*policy.EgressNetwork)
	bits := -1
	inCluster := slices.ContainsFunc(m.Networks, func(network netip.Prefix) bool { return network.Contains(ip) })
	if !inCluster && (len(egress.Spec.Networks) == 0 || len(object.Faults) > 0) {
		bits = 0
	}
	for _, network := range egress.Spec.Networks {
		if network.Contains(ip) {
			bits = max(bits, policy.ParseRange(network.CIDR).Bits())
		}
	}
	return bits
}

// planEgress gives no routes to an EgressNetwork that is not valid, so that it refuses everything.
func (m Mesh) planEgress(client Client, network *kinds.Object, port uint16, isOpaque bool) *plan {
	p := &plan{Mesh: m, parent: Parent{Key: network.NamespacedName, Egress: true}, port: Port{Number: port}, protocol: detect}
	if isOpaque {
		p.protocol = opaque
	}
	if egress, ok := kinds.Valid[*policy.EgressNetwork](network); ok {
		p.traffic, _ = policy.ReadTraffic(egress.Annotations, policy.OnEgressNetwork)
		p.chooseRoutes(client)
	}
	return p
}

func allows(network *kinds.Object) bool {
	egress, ok := kinds.Valid[*policy.EgressNetwork](network)
	return ok && egress.Spec.TrafficPolicy == policy.EgressAllow
}
