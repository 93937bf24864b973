package networks

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
)

// Gaps are the ranges in use that clusterNetworks leaves out.
type Gaps struct {
	// Failures have no fix yet, as that depends on the command. Notes say which ranges are estimates.
	Failures []*finding.Finding
	Notes    []error
	// Flag sets clusterNetworks to what it was, with the missing ranges added.
	Flag remedy.Flag
}

// FindGaps compares the addresses in use with clusterNetworks. IPv6 addresses count only if that traffic is redirected to the proxy.
func FindGaps(ctx context.Context, s *snapshot.Snapshot, used InUse, clusterNetworks string, ipv6 bool) (gaps Gaps) {
	configured := parseNetworks(strings.Split(clusterNetworks, ","))
	outside := func(found Addresses) []netip.Addr {
		return slices.DeleteFunc(found.sorted(), func(address netip.Addr) bool {
			_, held := networkOf(address, configured)
			return held || address.Is6() && !ipv6
		})
	}
	if len(outside(used.Pods))+len(outside(used.Services)) == 0 {
		return gaps
	}
	used.Pods = withNodeRanges(ctx, s, used.Pods, outside(used.Pods))
	declared, wanted := serviceRanges(ctx, s), []string{clusterNetworks}
	for _, kind := range []struct {
		found  Addresses
		effect string
	}{
		{used.Services, "requests to Services there follow no ServiceProfile"},
		{used.Pods, "the cluster-* policies refuse pods there as clients, and the first calls to a new one may be plaintext"},
	} {
		ranges := rangesOf(outside(kind.found), declared)
		for _, network := range slices.SortedFunc(maps.Keys(ranges), netip.Prefix.Compare) {
			first := ranges[network][0]
			wanted = finding.AppendNew(wanted, network.String())
			gaps.Failures = append(gaps.Failures, finding.Failf("clusterNetworks leaves out %s, where %s is (%s); %s",
				network, kind.found[first], first, kind.effect))
			if !slices.Contains(declared, network) {
				gaps.Notes = append(gaps.Notes, finding.Notef("%s is estimated from the addresses in use; if you know the cluster's range, "+
					"give that", network))
			}
		}
	}
	gaps.Flag = remedy.Set("clusterNetworks=" + strings.ReplaceAll(strings.Join(wanted, ","), ",", `\,`))
	return gaps
}

// withNodeRanges adds the nodes' pod ranges that are near the uncovered pods, since a sample of pods may come from only a few nodes.
// Other ranges are left out, because many network plugins ignore what a Node says.
func withNodeRanges(ctx context.Context, s *snapshot.Snapshot, pods Addresses, uncovered []netip.Addr) Addresses {
	if len(uncovered) == 0 {
		return pods
	}
	const maxNodes = 500
	nodes, err := s.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: maxNodes})
	if err != nil {
		return pods
	}
	pods = maps.Clone(pods)
	for _, node := range nodes.Items {
		for _, network := range parseNetworks(node.Spec.PodCIDRs) {
			_, widest := estimateBounds(network.Addr())
			near := slices.ContainsFunc(uncovered, netip.PrefixFrom(network.Addr(), widest).Masked().Contains)
			if near && !slices.ContainsFunc(uncovered, network.Contains) {
				pods[network.Addr()] = "the pod range of node " + node.Name
			}
		}
	}
	return pods
}

func parseNetworks(texts []string) (networks []netip.Prefix) {
	for _, text := range texts {
		if network, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			networks = append(networks, network)
		}
	}
	return networks
}

func networkOf(address netip.Addr, networks []netip.Prefix) (netip.Prefix, bool) {
	if i := slices.IndexFunc(networks, func(network netip.Prefix) bool { return network.Contains(address) }); i >= 0 {
		return networks[i], true
	}
	return netip.Prefix{}, false
}

// serviceRanges returns the ranges that the cluster declares. Before Kubernetes 1.33, and to most users, it declares none.
func serviceRanges(ctx context.Context, s *snapshot.Snapshot) (ranges []netip.Prefix) {
	resource := schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "servicecidrs"}
	list, err := s.Client.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	for _, item := range list.Items {
		cidrs, _, _ := unstructured.NestedStringSlice(item.Object, "spec", "cidrs")
		ranges = append(ranges, parseNetworks(cidrs)...)
	}
	return ranges
}

// rangesOf groups sorted addresses by the declared range that holds them, or else by the smallest likely one.
// An estimate stays narrow, because the cluster-* policies admit whatever clusterNetworks holds.
func rangesOf(sorted []netip.Addr, declared []netip.Prefix) map[netip.Prefix][]netip.Addr {
	ranges, neighbours := map[netip.Prefix][]netip.Addr{}, map[netip.Prefix][]netip.Addr{}
	for _, address := range sorted {
		if network, ok := networkOf(address, declared); ok {
			ranges[network] = append(ranges[network], address)
			continue
		}
		_, bits := estimateBounds(address)
		widest := netip.PrefixFrom(address, bits).Masked()
		neighbours[widest] = append(neighbours[widest], address)
	}
	for _, group := range neighbours {
		bits, _ := estimateBounds(group[0])
		network := netip.PrefixFrom(group[0], bits).Masked()
		for !network.Contains(group[len(group)-1]) {
			network = netip.PrefixFrom(group[0], network.Bits()-1).Masked()
		}
		ranges[network] = group
	}
	return ranges
}

// estimateBounds returns the prefix lengths of the narrowest and the widest estimate. An IPv6 subnet is a /64, however few it holds.
func estimateBounds(address netip.Addr) (narrowest, widest int) {
	if address.Is4() {
		return 24, 16
	}
	return 64, 48
}
