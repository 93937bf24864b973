// Package networks compares a cluster's IP families and address ranges with the settings that depend on them.
package networks

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/check/dryrun"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/internal/meshpod/workload"
)

// maxSampled bounds the nodes that are read, and the pods of one namespace.
const maxSampled = 20

// Addresses name an object that has each address.
type Addresses map[netip.Addr]string

// Add ignores what is no address, such as the None of a headless Service.
func (a Addresses) Add(owner string, texts ...string) {
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil {
			a[address] = owner
		}
	}
}

func (a Addresses) sorted() []netip.Addr { return slices.SortedFunc(maps.Keys(a), netip.Addr.Compare) }

// InUse holds addresses that the cluster has given out, or would give.
type InUse struct{ Pods, Services Addresses }

// IPv6 names an object that has an IPv6 address, or is empty if there is none.
func (u InUse) IPv6() string {
	for _, found := range []Addresses{u.Pods, u.Services} {
		for _, address := range found.sorted() {
			if address.Is6() {
				return fmt.Sprintf("%s has the address %s", found[address], address)
			}
		}
	}
	return ""
}

// Sample returns a few addresses of each family that the cluster has. A namespace's owner can get them before any pod runs.
// The error is that of a failed request, or says that the user may see no address at all.
func Sample(ctx context.Context, s *snapshot.Snapshot) (InUse, error) {
	return snapshot.Memo(s, "sample of addresses", func() (InUse, error) {
		used := InUse{Pods: Addresses{}, Services: Addresses{}}
		err := finding.All(used.samplePods(ctx, s), used.sampleServices(ctx, s))
		if err == nil && len(used.Pods)+len(used.Services) == 0 {
			err = finding.Unverifiedf("you may neither read pods nor create Services in namespace %s, so the cluster's addresses are unknown", s.Namespace)
		}
		return used, err
	})
}

// samplePods reads the control plane's pods, or before there are any, those of kube-system, where cluster DNS usually runs.
func (u InUse) samplePods(ctx context.Context, s *snapshot.Snapshot) error {
	for _, namespace := range []string{s.Namespace, metav1.NamespaceSystem} {
		pods, err := s.ListPods(ctx, namespace, metav1.ListOptions{FieldSelector: workload.Unfinished + ",spec.hostNetwork=false", Limit: maxSampled})
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		for _, pod := range pods {
			for _, ip := range pod.Status.PodIPs {
				u.Pods.Add("pod "+pod.Namespace+"/"+pod.Name, ip.IP)
			}
		}
		if len(u.Pods) > 0 {
			break
		}
	}
	return nil
}

// sampleServices asks for a dual-stack Service in a dry run. The existing ones seldom show a second family, as each must ask for it.
func (u InUse) sampleServices(ctx context.Context, s *snapshot.Snapshot) error {
	probe := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "linkerd-probe-"},
		Spec: corev1.ServiceSpec{
			IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack), Ports: []corev1.ServicePort{{Port: 80}},
		},
	}
	// On a first install, the control plane's namespace does not exist yet.
	for _, namespace := range []string{s.Namespace, metav1.NamespaceDefault} {
		service, err := s.Client.CoreV1().Services(namespace).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil {
			u.Services.Add("a new Service", service.Spec.ClusterIPs...)
			return nil
		}
		if dryrun.Undecided(err) {
			return fmt.Errorf("creating a Service in a dry run: %w", err)
		}
	}
	return nil
}

// nodesHaveIPv6 reports whether a node has an IPv6 range for its pods, which shows a family before any pod does. Few users may read nodes.
func nodesHaveIPv6(ctx context.Context, s *snapshot.Snapshot) bool {
	nodes, err := s.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: maxSampled})
	return err == nil && slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool {
		return slices.ContainsFunc(parseNetworks(node.Spec.PodCIDRs), func(network netip.Prefix) bool { return network.Addr().Is6() })
	})
}
