package dataplane

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
)

// addresses name an object that has each address.
type addresses map[netip.Addr]string

// add ignores what is no address, such as the None of a headless Service.
func (a addresses) add(owner string, texts ...string) {
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil {
			a[address] = owner
		}
	}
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

// networksCover finds addresses that proxies take for the outside world, and so never ask the control plane about.
func networksCover(ctx context.Context, s *snapshot.Snapshot) error {
	mesh, err := s.Mesh()
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	pods, podsErr := podAddresses(ctx, s)
	services, servicesErr := serviceAddresses(ctx, s)
	configured := parseNetworks(strings.Split(mesh.ClusterNetworks, ","))
	for _, found := range []addresses{pods, services} {
		maps.DeleteFunc(found, func(address netip.Addr, _ string) bool {
			_, held := networkOf(address, configured)
			// IPv6 traffic passes the proxy by, unless it is redirected.
			return held || address.Is6() && !mesh.ProxyInit.IPv6
		})
	}
	if len(pods)+len(services) == 0 {
		return finding.All(podsErr, servicesErr)
	}

	declared := serviceRanges(ctx, s)
	problems := []error{podsErr, servicesErr}
	wanted := []string{mesh.ClusterNetworks}
	var gaps []*finding.Finding
	for _, kind := range []struct {
		found  addresses
		effect string
	}{
		{services, "requests to Services there follow no ServiceProfile"},
		{pods, "the cluster-* policies refuse pods there as clients, and the first calls to a new one may be plaintext"},
	} {
		ranges := rangesOf(slices.SortedFunc(maps.Keys(kind.found), netip.Addr.Compare), declared)
		for _, network := range slices.SortedFunc(maps.Keys(ranges), netip.Prefix.Compare) {
			first := ranges[network][0]
			wanted = finding.AppendNew(wanted, network.String())
			gaps = append(gaps, finding.Failf("clusterNetworks leaves out %s, where %s is (%s); %s",
				network, kind.found[first], first, kind.effect))
			if !slices.Contains(declared, network) {
				problems = append(problems, finding.Notef("%s is estimated from the addresses in use; if you know the cluster's range, "+
					"give that", network))
			}
		}
	}
	fix := s.Repair(names.StageControlPlane, remedy.Set("clusterNetworks="+strings.ReplaceAll(strings.Join(wanted, ","), ",", `\,`)))
	for _, gap := range gaps {
		problems = append(problems, gap.FixedBy(fix))
	}
	problems = append(problems, finding.Notef("running proxies keep the old networks; check then lists the workloads to restart"))
	return finding.All(problems...)
}

// podAddresses includes the control plane's own pods, which show the range to its owner and before anything is meshed.
func podAddresses(ctx context.Context, s *snapshot.Snapshot) (addresses, error) {
	found := addresses{}
	cells, err := s.PodColumn(ctx, "IP", "", workload.Unfinished+",spec.hostNetwork=false")
	for _, cell := range cells {
		found.add("pod "+cell.Pod, cell.Value)
	}
	own, ownErr := s.PlanePods()
	for _, pod := range own {
		for _, ip := range pod.Status.PodIPs {
			if !pod.Spec.HostNetwork {
				found.add("pod "+pod.Name, ip.IP)
			}
		}
	}
	return found, finding.All(err, ownErr)
}

func serviceAddresses(ctx context.Context, s *snapshot.Snapshot) (addresses, error) {
	services, err := s.Services()
	var own []corev1.Service
	var ownErr error
	if !slices.ContainsFunc(services, func(service corev1.Service) bool { return service.Namespace == s.Namespace }) {
		own, ownErr = s.ListServices(ctx, s.Namespace)
	}
	found := addresses{}
	for _, service := range slices.Concat(services, own) {
		found.add("Service "+service.Namespace+"/"+service.Name, service.Spec.ClusterIPs...)
	}
	return found, finding.All(err, ownErr)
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
		widest := netip.PrefixFrom(address, address.BitLen()/2).Masked()
		neighbours[widest] = append(neighbours[widest], address)
	}
	for _, group := range neighbours {
		const hostBits = 8
		network := netip.PrefixFrom(group[0], group[0].BitLen()-hostBits).Masked()
		for !network.Contains(group[len(group)-1]) {
			network = netip.PrefixFrom(group[0], network.Bits()-1).Masked()
		}
		ranges[network] = group
	}
	return ranges
}
