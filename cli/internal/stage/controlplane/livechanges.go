package controlplane

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/inventory"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/internal/config"
)

// warnOfLiveChanges names each change of settings that reaches traffic, or the admission of pods, before any workload is restarted.
func (r Request) warnOfLiveChanges(ctx context.Context, setup *config.Setup, before, after *config.Mesh, plan *stage.Plan) {
	for _, setting := range []struct{ key, before, after, effect string }{
		{"proxy.defaultInboundPolicy", before.Proxy.DefaultInboundPolicy, after.Proxy.DefaultInboundPolicy,
			"Running pods that chose no policy of their own refuse at once what the new policy refuses. " +
				"They admit what only the new policy admits once they are restarted"},
		{"proxy.opaquePorts", before.Proxy.OpaquePorts, after.Proxy.OpaquePorts,
			"Running clients follow at once: an added port loses its HTTP routes, retries and metrics, " +
				"and a removed one stalls for ten seconds if its server speaks first"},
		{"proxyInit.ignoreInboundPorts", before.ProxyInit.IgnoreInboundPorts, after.ProxyInit.IgnoreInboundPorts,
			cniOnly(before, "Running clients follow at once for pods that name no such ports themselves, so restart the meshed workloads")},
		{"proxy.outboundTransportMode", before.Proxy.TransportMode(), after.Proxy.TransportMode(),
			"Running clients dial the other port for each new connection, so your NetworkPolicies must allow both until the old ones close"},
		{"clusterDomain", before.ClusterDomain, after.ClusterDomain,
			"Running proxies keep the old domain, under which the control plane no longer knows any Service, " +
				"so restart every meshed workload"},
		{"prometheus.scrapeNetworks", before.Prometheus.ScrapeNetworks, after.Prometheus.ScrapeNetworks,
			"This decides at once who may read the metrics of running proxies"},
	} {
		if setting.before != setting.after && setting.effect != "" {
			plan.Warnf("%s changes from %s to %s. %s.", setting.key, formatValue(setting.before), formatValue(setting.after),
				setting.effect)
		}
	}
	if after.CNIEnabled && !before.CNIEnabled {
		plan.Warnf("from now on a meshed pod starts only on a node that has the CNI plugin. First run 'linkerd check cni'.")
	}
	otherClients := before.Webhook.ClientCA != after.Webhook.ClientCA ||
		!slices.Equal(before.Webhook.ClientNames, after.Webhook.ClientNames)
	if otherClients && after.Webhook.ClientCA != "" {
		plan.Warnf("the webhooks will refuse an API server that does not match webhook.clientCA and webhook.clientNames, "+
			"and no meshed pod could then be created. Run '%s' once this is applied.", stage.Command("check", r.Namespace))
	}
	if before.ClusterNetworks != after.ClusterNetworks {
		r.warnOfNetworks(ctx, setup, parseNetworks(before.ClusterNetworks), parseNetworks(after.ClusterNetworks), plan)
	}
}

// cniOnly returns effect only for a mesh that uses the CNI plugin. In any other, destination reads the setting from each init container.
func cniOnly(mesh *config.Mesh, effect string) string {
	if mesh.CNIEnabled {
		return effect
	}
	return ""
}

type networks []netip.Prefix

func parseNetworks(text string) (list networks) {
	for entry := range strings.SplitSeq(text, ",") {
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(entry)); err == nil {
			list = append(list, prefix.Masked())
		}
	}
	return list
}

func (n networks) contains(address netip.Addr) bool {
	return slices.ContainsFunc(n, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

// notWithin returns the networks that do not lie within one of others.
func (n networks) notWithin(others networks) (outside []string) {
	for _, prefix := range n {
		if !slices.ContainsFunc(others, func(other netip.Prefix) bool {
			return other.Bits() <= prefix.Bits() && other.Contains(prefix.Addr())
		}) {
			outside = append(outside, prefix.String())
		}
	}
	return outside
}

// warnOfNetworks names the meshed pods and the Services that leave or join clusterNetworks.
func (r Request) warnOfNetworks(ctx context.Context, setup *config.Setup, before, after networks, plan *stage.Plan) {
	const leaving = "A cluster-* inbound policy refuses calls from such addresses at once, " +
		"and restarted proxies call them with no ServiceProfile"
	addresses, complete := r.meshAddresses(ctx, setup)
	var left, joined []string
	for _, entry := range addresses {
		switch was, is := before.contains(entry.address), after.contains(entry.address); {
		case was && !is:
			left = append(left, entry.String())
		case is && !was:
			joined = append(joined, entry.String())
		}
	}
	if len(left) > 0 {
		plan.Warnf("clusterNetworks no longer holds %s. %s.", inventory.Summarize(left), leaving)
	} else if dropped := before.notWithin(after); !complete && len(dropped) > 0 {
		plan.Warnf("clusterNetworks no longer holds all of %s, and the pods and Services could not be read to see if any is there. %s.",
			inventory.Summarize(dropped), leaving)
	}
	if len(joined) > 0 {
		plan.Warnf("clusterNetworks gains %s. As their clients are restarted, calls to them follow any ServiceProfile.",
			inventory.Summarize(joined))
	}
}

// A meshAddress is one address of a pod or a Service.
type meshAddress struct {
	object  string
	address netip.Addr
}

func (a meshAddress) String() string { return fmt.Sprintf("%s (%s)", a.object, a.address) }

// meshAddresses returns the addresses of the meshed pods and of the Services in scope, and whether it could read them all.
func (r Request) meshAddresses(ctx context.Context, setup *config.Setup) (addresses []meshAddress, complete bool) {
	if r.Client == nil {
		return nil, false
	}
	add := func(kind string, object *metav1.ObjectMeta, text string) {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, meshAddress{kind + " " + object.Namespace + "/" + object.Name, address})
		}
	}
	pods, err := inventory.MeshedPods(ctx, r.Client, setup)
	complete = err == nil
	for i := range pods {
		for _, ip := range pods[i].Status.PodIPs {
			add("pod", &pods[i].ObjectMeta, ip.IP)
		}
	}
	// The owner can always read the control plane's own Services, and those show the cluster's Service range.
	searched := setup.Watched()
	if !slices.Contains(searched, r.Namespace) {
		searched = append(slices.Clone(searched), r.Namespace)
	}
	for _, namespace := range searched {
		services, err := r.Client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			complete = false
			continue
		}
		for _, service := range services.Items {
			if namespace == corev1.NamespaceAll && !setup.Covers(service.Namespace) {
				continue
			}
			for _, ip := range service.Spec.ClusterIPs {
				add("Service", &service.ObjectMeta, ip)
			}
		}
	}
	return addresses, complete
}
