// Package platform recognises the kind of cluster from what its API shows, and says which settings an install needs there.
package platform

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check/dryrun"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/networks"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/objects"
)

// sampleSize is how many nodes, and how many pods, are read. A large cluster is judged by those.
const sampleSize = 200

// facts are what the API shows of a cluster. A user who may not read something leaves its field empty.
type facts struct {
	version string
	groups  []string
	nodes   []corev1.Node
	// daemonSets are those of all namespaces, among which are the network's agents.
	daemonSets []metav1.ObjectMeta
	// cilium is the ConfigMap of Cilium's agents, if the cluster has them.
	cilium *corev1.ConfigMap
	// serviceRanges are declared from Kubernetes 1.33 on. The addresses are samples of what is in use.
	serviceRanges                  []netip.Prefix
	serviceAddresses, podAddresses []netip.Addr
	// refusesNetAdmin says that Autopilot refused a dry-run pod that has the init container's capabilities.
	refusesNetAdmin bool
	// hidden names what the user may not read.
	hidden []string
}

// readFacts reads the cluster once in each pass of the checks.
func readFacts(ctx context.Context, s *snapshot.Snapshot) (*facts, error) {
	return snapshot.Memo(s, "platform", func() (*facts, error) {
		f := &facts{}
		var errs []error
		for _, source := range []struct {
			what string
			read func(context.Context, *snapshot.Snapshot) error
		}{
			{"API groups", f.readServer}, {"nodes", f.readNodes}, {"DaemonSets", f.readNetworkAgents},
			{"Services", f.readServices}, {"pods", f.readPods}, {"what GKE admits", f.tryNetAdmin},
		} {
			if err := source.read(ctx, s); apierrors.IsForbidden(err) {
				f.hidden = append(f.hidden, source.what)
			} else if err != nil && !apierrors.IsNotFound(err) {
				errs = append(errs, fmt.Errorf("reading %s: %w", source.what, err))
			}
		}
		return f, errors.Join(errs...)
	})
}

func (f *facts) readServer(ctx context.Context, s *snapshot.Snapshot) error {
	info, err := s.ServerVersion()
	if err != nil {
		return err
	}
	f.version = info.GitVersion
	var list metav1.APIGroupList
	err = s.Client.Discovery().RESTClient().Get().AbsPath("/apis").Do(ctx).Into(&list)
	for _, group := range list.Groups {
		f.groups = append(f.groups, group.Name)
	}
	return err
}

func (f *facts) readNodes(ctx context.Context, s *snapshot.Snapshot) error {
	// No proxy runs on Windows, so the runtime of those nodes does not matter.
	list, err := s.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: sampleSize, LabelSelector: corev1.LabelOSStable + "!=windows"})
	if err != nil {
		return err
	}
	f.nodes = list.Items
	for _, node := range f.nodes {
		for _, network := range parsePrefixes(node.Spec.PodCIDRs) {
			f.podAddresses = append(f.podAddresses, network.Addr())
		}
	}
	return nil
}

func (f *facts) readNetworkAgents(ctx context.Context, s *snapshot.Snapshot) (err error) {
	if f.daemonSets, err = s.ListMetadata(ctx, appsv1.SchemeGroupVersion.WithResource("daemonsets"), "", metav1.ListOptions{}); err != nil {
		return err
	}
	agents := f.daemonSet("cilium")
	if agents == nil {
		return nil
	}
	live, err := s.Get(ctx, snapshot.CoreObject("ConfigMap", agents.Namespace, "cilium-config"))
	if err == nil {
		f.cilium, err = objects.As[corev1.ConfigMap](live)
	}
	return err
}

func (f *facts) readServices(ctx context.Context, s *snapshot.Snapshot) error {
	resource := schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "servicecidrs"}
	declared, err := s.Client.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
	if err == nil {
		for _, item := range declared.Items {
			cidrs, _, _ := unstructured.NestedStringSlice(item.Object, "spec", "cidrs")
			f.serviceRanges = append(f.serviceRanges, parsePrefixes(cidrs)...)
		}
	} else if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return err
	}
	if len(f.serviceRanges) > 0 {
		return nil
	}
	// An install is held to this same sample, which shows a second IP family too.
	used, err := networks.Sample(ctx, s)
	if finding.Failed(err) {
		return err
	}
	if f.serviceAddresses = slices.SortedFunc(maps.Keys(used.Services), netip.Addr.Compare); len(f.serviceAddresses) == 0 {
		f.hidden = append(f.hidden, "the Service ranges")
	}
	return nil
}

// readPods finds the pod range where the network takes no notice of the nodes' podCIDRs.
func (f *facts) readPods(ctx context.Context, s *snapshot.Snapshot) error {
	list, err := s.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx,
		metav1.ListOptions{Limit: sampleSize, FieldSelector: "status.phase=Running,spec.hostNetwork=false"})
	if err != nil {
		return err
	}
	for _, pod := range list.Items {
		for _, ip := range pod.Status.PodIPs {
			f.podAddresses = append(f.podAddresses, parseAddresses(ip.IP)...)
		}
	}
	return nil
}

// tryNetAdmin asks GKE itself, because no object says whether Autopilot allows the capability.
func (f *facts) tryNetAdmin(ctx context.Context, s *snapshot.Snapshot) error {
	if !f.isGKE() {
		return nil
	}
	pod := dryrun.Pod(metav1.NamespaceDefault)
	pod.Annotations = nil
	pod.Spec.Containers[0].SecurityContext.Capabilities.Add = []corev1.Capability{"NET_ADMIN", "NET_RAW"}
	_, err := dryrun.Admit(ctx, s, pod)
	// The names of Autopilot's constraints have this prefix.
	f.refusesNetAdmin = err != nil && strings.Contains(err.Error(), "autogke-")
	if dryrun.Undecided(err) || apierrors.IsForbidden(err) && !f.refusesNetAdmin {
		return err
	}
	return nil
}

func (f *facts) daemonSet(name string) *metav1.ObjectMeta {
	if i := slices.IndexFunc(f.daemonSets, func(meta metav1.ObjectMeta) bool { return meta.Name == name }); i >= 0 {
		return &f.daemonSets[i]
	}
	return nil
}

func (f *facts) hasNodeLabel(key string) bool {
	return slices.ContainsFunc(f.nodes, func(node corev1.Node) bool { return node.Labels[key] != "" })
}

// hasVersion looks for a vendor's mark in the version of the API server or of a kubelet.
func (f *facts) hasVersion(mark string) bool {
	return strings.Contains(f.version, mark) ||
		slices.ContainsFunc(f.nodes, func(node corev1.Node) bool { return strings.Contains(node.Status.NodeInfo.KubeletVersion, mark) })
}

func (f *facts) isGKE() bool       { return f.hasVersion("-gke.") }
func (f *facts) isEKS() bool       { return f.hasVersion("-eks-") }
func (f *facts) isAKS() bool       { return f.hasNodeLabel("kubernetes.azure.com/cluster") }
func (f *facts) isOpenShift() bool { return slices.Contains(f.groups, "security.openshift.io") }

// isAutopilot does not go by the API group auto.gke.io, which standard clusters serve too.
func (f *facts) isAutopilot() bool {
	return f.refusesNetAdmin ||
		f.isGKE() && len(f.nodes) > 0 && !slices.ContainsFunc(f.nodes, func(node corev1.Node) bool { return !strings.HasPrefix(node.Name, "gk3-") })
}

// overlay names the network that gives pods addresses outside the VPC on EKS, or returns "".
func (f *facts) overlay() string {
	switch {
	case !f.isEKS():
	case f.cilium != nil:
		if f.cilium.Data["ipam"] != "eni" && f.cilium.Data["cni-chaining-mode"] != "aws-cni" {
			return "Cilium"
		}
	// Beside the VPC's own agent, Calico only enforces policy.
	case f.daemonSet("calico-node") != nil && f.daemonSet("aws-node") == nil:
		return "Calico"
	}
	return ""
}

func (f *facts) dockerNodes() (names []string) {
	for _, node := range f.nodes {
		if strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, "docker:") {
			names = append(names, node.Name)
		}
	}
	return names
}

// families reports the IP families of the Services and the pods.
func (f *facts) families() (ipv4, ipv6 bool) {
	all := slices.Concat(f.serviceAddresses, f.podAddresses)
	for _, network := range f.serviceRanges {
		all = append(all, network.Addr())
	}
	return slices.ContainsFunc(all, netip.Addr.Is4), slices.ContainsFunc(all, netip.Addr.Is6)
}

// summary says what was recognised, and what could not be looked at.
func (f *facts) summary() error {
	ipv4, ipv6 := f.families()
	var found []string
	for _, trait := range []struct {
		name  string
		holds bool
	}{
		{"GKE", f.isGKE() && !f.isAutopilot()}, {"GKE Autopilot", f.isAutopilot()}, {"EKS", f.isEKS()}, {"AKS", f.isAKS()},
		{"OpenShift", f.isOpenShift()}, {"Cilium", f.cilium != nil}, {"the Docker runtime", len(f.dockerNodes()) > 0},
		{"IPv4", ipv4}, {"IPv6", ipv6},
	} {
		if trait.holds {
			found = append(found, trait.name)
		}
	}
	var notes []error
	if len(found) > 0 {
		notes = append(notes, finding.Notef("recognised %s", strings.Join(found, ", ")))
	}
	if len(f.hidden) > 0 {
		notes = append(notes, finding.Notef("you may not read %s, so a cluster admin's run of this check may find more", strings.Join(f.hidden, ", ")))
	}
	return finding.All(notes...)
}

func parsePrefixes(texts []string) (prefixes []netip.Prefix) {
	for _, text := range texts {
		if network, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			prefixes = append(prefixes, network.Masked())
		}
	}
	return prefixes
}

func parseAddresses(texts ...string) (addresses []netip.Addr) {
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
