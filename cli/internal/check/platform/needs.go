package platform

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// A need is a setting that the cluster calls for, and that the install lacks.
type need struct {
	stage names.Stage
	// set is the argument of --set.
	set, reason string
	// certain says that no meshed pod could start without it. Any other need rests on signs that can mislead.
	certain bool
}

// needs compares a cluster with the settings of the two stages.
func (f *facts) needs(setup *config.Setup, plane *values.ControlPlane) (needs []need) {
	add := func(lacks bool, stage names.Stage, set, reason string) {
		if lacks {
			needs = append(needs, need{stage: stage, set: set, reason: reason})
		}
	}
	redirect := plane.ProxyInit
	if nodes := f.dockerNodes(); len(nodes) > 0 && !plane.CNIEnabled && !redirect.RunAsRoot {
		needs = append(needs, need{
			stage: names.StageControlPlane, set: "proxyInit.runAsRoot=true", certain: true,
			reason: "the Docker runtime of " + finding.FirstFew(nodes) + " lets only root redirect a pod's traffic",
		})
	}
	add(f.overlay() != "" && setup.HasWebhook() && !plane.WebhookHostNetwork, names.StageSetup, "webhookHostNetwork=true",
		"the API server of EKS cannot call a pod on "+f.overlay()+"'s overlay network")
	add(f.isAutopilot() && plane.Proxy.Resources.CPU.Request == "" && plane.Proxy.Resources.Memory.Request == "", names.StageControlPlane,
		"proxy.resources.cpu.request=50m,proxy.resources.memory.request=64Mi",
		"Autopilot gives large requests to a container that has none, and bills for them")
	if f.isOpenShift() {
		add(plane.Controller.UID >= 0 || plane.Controller.GID >= 0, names.StageControlPlane, "controller.uid=-1,controller.gid=-1",
			"OpenShift admits only the users that it assigns to a namespace")
		add(plane.CNIEnabled && (redirect.RunAsUser >= 0 || redirect.RunAsGroup >= 0), names.StageControlPlane,
			"proxyInit.runAsUser=-1,proxyInit.runAsGroup=-1", "OpenShift assigns the user of the network validator too")
		add(!plane.CNIEnabled && (!redirect.RunAsRoot || !redirect.Privileged), names.StageControlPlane,
			"proxyInit.runAsRoot=true,proxyInit.privileged=true",
			"OpenShift's nodes let only a privileged container redirect traffic, so meshed accounts also need the privileged SCC")
	}
	_, ipv6 := f.families()
	add(ipv6 && !redirect.IPv6, names.StageControlPlane, "proxyInit.ipv6=true", "the cluster has IPv6, which would bypass the proxies")

	missing, estimated := f.missingNetworks(plane.ClusterNetworks)
	reason := "clusterNetworks leaves out " + strings.Join(missing, " and ") + ", where Services or pods are"
	if len(estimated) > 0 {
		reason += fmt.Sprintf(" (%s is estimated from addresses in use; give the cluster's own range if you know it)", strings.Join(estimated, " and "))
	}
	networks := strings.Join(append([]string{plane.ClusterNetworks}, missing...), ",")
	add(len(missing) > 0, names.StageControlPlane, "clusterNetworks="+strings.ReplaceAll(networks, ",", `\,`), reason)
	return needs
}

// missingNetworks returns the ranges to add to clusterNetworks, and those among them that the cluster does not declare.
func (f *facts) missingNetworks(clusterNetworks string) (missing, estimated []string) {
	covered := parsePrefixes(strings.Split(clusterNetworks, ","))
	add := func(network netip.Prefix) {
		covered, missing = append(covered, network), append(missing, network.String())
	}
	for _, network := range f.serviceRanges {
		if !slices.ContainsFunc(covered, func(other netip.Prefix) bool { return other.Bits() <= network.Bits() && other.Contains(network.Addr()) }) {
			add(network)
		}
	}
	// These are the sizes that installers usually give to each range.
	const usualIPv4, usualIPv6Services, usualIPv6Pods = 16, 108, 56
	estimate := func(addresses []netip.Addr, ipv6Bits int) {
		for _, address := range addresses {
			if slices.ContainsFunc(covered, func(network netip.Prefix) bool { return network.Contains(address) }) {
				continue
			}
			bits := ipv6Bits
			if address.Is4() {
				bits = usualIPv4
			}
			add(netip.PrefixFrom(address, bits).Masked())
			estimated = append(estimated, missing[len(missing)-1])
		}
	}
	estimate(f.podAddresses, usualIPv6Pods)
	estimate(f.serviceAddresses, usualIPv6Services)
	return missing, estimated
}
