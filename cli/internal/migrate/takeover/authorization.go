package takeover

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"

	"example.com/linkerd/cli/internal/check/dataplane"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/policy"
)

func describe(object *kinds.Object) string {
	return kinds.Get(object.Kind).Name + " " + object.String()
}

// examineAuthorization follows the table "Differences from upstream" in docs/policy-resources.md.
func (r *Report) examineAuthorization(ctx context.Context) error {
	index := r.cluster.Policy()
	if index.Unread != nil {
		return fmt.Errorf("the report would be incomplete without the policy objects: %w", index.Unread)
	}
	all, byNamespace := index.Of(""), map[string][]*meshpod.Pod{}
	for i := range r.pods {
		if pod := meshpod.Read(&r.pods[i], index.Settings.Defaults); pod.Meshed() {
			byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], pod)
			r.examinePorts(all, pod, snapshot.WorkloadOf(r.pods[i].ObjectMeta))
		}
	}
	r.facts = append(r.facts, [2]string{"policy objects and routes", fmt.Sprint(len(all.All))})
	for _, server := range all.Objects(kinds.Server, r.in.Namespace) {
		r.riskf(riskPolicy, "%s cannot guard our controllers, which have no proxy. Guard them with a NetworkPolicy.", describe(server))
	}
	for _, namespace := range index.InUse {
		for _, found := range all.Review(namespace, byNamespace[namespace]) {
			// Upstream, too, does nothing with an object that refers to nothing.
			dangling := slices.Contains([]string{authz.ReasonNoMatchingTarget, authz.ReasonNoMatchingParent, authz.ReasonUnresolvedRef}, found.Reason)
			if found.Rejected && !dangling || found.Reason == authz.ReasonOverlap {
				r.riskf(riskPolicy, "%s: %s.", describe(found.Object), found.Message)
			} else {
				r.notef("%s: %s.", describe(found.Object), found.Message)
			}
		}
	}
	return r.runChecks(ctx, dataplane.Checks(), func(f *finding.Finding) { r.riskf(riskPolicy, "%s.", f.Text) }, "data-plane-policy-kinds")
}

func (r *Report) examinePorts(all *policies.Policy, pod *meshpod.Pod, owner snapshot.Workload) {
	for _, server := range all.Servers(pod.Namespace) {
		for _, port := range server.Ports(pod) {
			if pod.Proxy.RequireIdentity.Contains(int32(port)) {
				r.riskf(riskPolicy, "Port %d of %s requires an identity, and %s would no longer override that. Callers with no proxy would be refused; "+
					"if there are any, take the port out of the annotation.", port, owner, describe(server.Object))
			}
			unknown := server.ProxyProtocol == "" || server.ProxyProtocol == policy.ProtocolUnknown
			if unknown && pod.Opaque.Contains(int32(port)) && authz.Opaque(all, pod, port, true) {
				r.notef("Port %d of %s is marked opaque, and will be so although %s gives no protocol.", port, owner, describe(server.Object))
			}
		}
	}
	for _, probe := range pod.Proxy.Probes {
		inbound := all.Inbound(authz.Port{Pod: pod, Number: probe.Port})
		routes := routeNames(inbound.GetProtocol())
		exempt := slices.ContainsFunc(routes, func(route *metapb.Metadata) bool { return route.GetDefault() == "probe" })
		routed := slices.ContainsFunc(routes, func(route *metapb.Metadata) bool { return route.GetResource() != nil })
		// Upstream opens only HTTP probes, and only on a port that has no route.
		if exempt && (routed || probe.Method != http.MethodGet) && inbound.GetLabels()["name"] != "all-unauthenticated" {
			r.riskf(riskProbes, "Any client would be able to call the probe %s on port %d of %s. To choose who may, give that path a route and "+
				"an AuthorizationPolicy with a NetworkAuthentication.", probe.Path, probe.Port, owner)
		}
	}
}

func routeNames(protocol *inboundpb.ProxyProtocol) (found []*metapb.Metadata) {
	for _, route := range slices.Concat(protocol.GetDetect().GetHttpRoutes(), protocol.GetHttp1().GetRoutes(), protocol.GetHttp2().GetRoutes()) {
		found = append(found, route.GetMetadata())
	}
	for _, route := range protocol.GetGrpc().GetRoutes() {
		found = append(found, route.GetMetadata())
	}
	return found
}
