package dataplane

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/networks"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/check/trust"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
)

// networksCover finds addresses that proxies take for the outside world, and so never ask the control plane about.
func networksCover(ctx context.Context, s *snapshot.Snapshot) error {
	mesh, err := s.Mesh()
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	pods, podsErr := podAddresses(ctx, s)
	services, servicesErr := serviceAddresses(ctx, s)
	problems := []error{podsErr, servicesErr}
	gaps := networks.FindGaps(ctx, s, networks.InUse{Pods: pods, Services: services}, mesh.ClusterNetworks, mesh.ProxyInit.IPv6)
	if len(gaps.Failures) == 0 {
		return finding.All(problems...)
	}
	problems = append(problems, gaps.Notes...)
	for _, gap := range gaps.Failures {
		problems = append(problems, gap.FixedBy(s.Repair(names.StageControlPlane, gaps.Flag)))
	}
	problems = append(problems, finding.Notef("running proxies keep the old networks; check then lists the workloads to restart"))
	return finding.All(problems...)
}

// everyAddressProxied finds the pods that have an IPv6 address and were injected while proxyInit.ipv6 was off.
func everyAddressProxied(ctx context.Context, s *snapshot.Snapshot) error {
	plane, err := meshedOrSkip(s)
	if err != nil {
		return err
	}
	groups := snapshot.ByWorkload(plane.Meshed)
	// The oldest pod of a workload is the likeliest to predate the setting, and the newest to have an address of a new family.
	pick, fix := snapshot.PodGroup.Oldest, func(g snapshot.PodGroup, problem *finding.Finding) error {
		return problem.FixedBy(trust.IssuerFixOr(ctx, s, s.Reinject(g))...)
	}
	if mesh, err := s.Mesh(); err == nil && !mesh.ProxyInit.IPv6 {
		pick, fix = snapshot.PodGroup.Newest, func(_ snapshot.PodGroup, problem *finding.Finding) error {
			return problem.FixedBy(networks.EnableIPv6(ctx, s, mesh)...)
		}
	}
	// Where nothing else shows IPv6, a few of the newest pods are enough to notice it.
	if used, _ := networks.Sample(ctx, s); used.IPv6() == "" {
		const few = 3
		slices.SortStableFunc(groups, func(a, b snapshot.PodGroup) int { return snapshot.ByAge(b.Newest(), a.Newest()) })
		groups = groups[:min(len(groups), few)]
	}
	return finding.All(plane.Unread, finding.Each(groups, func(g snapshot.PodGroup) error {
		return examine(ctx, s, pick(g), func(pod *corev1.Pod) error {
			for _, ip := range pod.Status.PodIPs {
				if address, err := netip.ParseAddr(ip.IP); err == nil && address.Is6() && meshpod.ListensOnlyOnIPv4(pod) {
					return fix(g, finding.Failf("%s was injected without proxyInit.ipv6, so any client reaches pod %s at %s with no mTLS and no policy",
						g, pod.Name, address))
				}
			}
			return nil
		})
	}))
}

// podAddresses includes the control plane's own pods, which show the range to its owner and before anything is meshed.
func podAddresses(ctx context.Context, s *snapshot.Snapshot) (networks.Addresses, error) {
	found := networks.Addresses{}
	cells, err := s.PodColumn(ctx, "IP", "", workload.Unfinished+",spec.hostNetwork=false")
	for _, cell := range cells {
		found.Add("pod "+cell.Pod, cell.Value)
	}
	own, ownErr := s.PlanePods()
	for _, pod := range own {
		for _, ip := range pod.Status.PodIPs {
			if !pod.Spec.HostNetwork {
				found.Add("pod "+pod.Name, ip.IP)
			}
		}
	}
	return found, finding.All(err, ownErr)
}

func serviceAddresses(ctx context.Context, s *snapshot.Snapshot) (networks.Addresses, error) {
	services, err := s.Services()
	var own []corev1.Service
	var ownErr error
	if !slices.ContainsFunc(services, func(service corev1.Service) bool { return service.Namespace == s.Namespace }) {
		own, ownErr = s.ListServices(ctx, s.Namespace)
	}
	found := networks.Addresses{}
	for _, service := range slices.Concat(services, own) {
		found.Add("Service "+service.Namespace+"/"+service.Name, service.Spec.ClusterIPs...)
	}
	return found, finding.All(err, ownErr)
}
