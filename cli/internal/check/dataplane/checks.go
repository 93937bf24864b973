// Package dataplane checks the proxies, the pods that should have one, and the resources that configure them.
package dataplane

import (
	"example.com/linkerd/cli/internal/check/platform"
	"example.com/linkerd/cli/internal/check/rule"
)

// Checks returns the category's checks, each after those that it needs.
func Checks() []rule.Check {
	return []rule.Check{
		rule.New("data-plane-scope", "the pods in scope can be listed", dataPlaneScope, "control-plane-record"),
		rule.New("data-plane-stranded", "no proxy is left outside the scope", noneStranded, "data-plane-scope"),
		rule.New("data-plane-networks", "clusterNetworks holds the addresses of pods and Services", networksCover, "data-plane-scope"),
		rule.New("data-plane-ip-families", "no meshed pod has an address that bypasses its proxy", everyAddressProxied, "data-plane-scope"),
		rule.New("data-plane-injected", "every pod that asked for a proxy has one", dataPlaneInjected, "data-plane-scope"),
		rule.New("data-plane-pod-spec", "nothing in a meshed pod's spec is at odds with its proxy", podSpecsCompatible, "data-plane-scope"),
		rule.New("data-plane-ready", "the proxies are ready", proxiesReady, "data-plane-scope"),
		rule.New("data-plane-trust", "the proxies trust the present anchors", proxiesTrust, "data-plane-scope"),
		rule.New("data-plane-certificates", "the proxies hold current certificates", proxyCertificates, "data-plane-scope"),
		rule.New("data-plane-connectivity", "the proxies reach identity, destination and policy", proxiesReachControlPlane,
			"data-plane-scope").InMove(rule.RunsOnceSwitched), // Only our destination answers its test.
		rule.New("data-plane-network-policies", "NetworkPolicies let meshed pods reach one another's proxies", inboundPortAllowed,
			"data-plane-scope"),
		rule.New("data-plane-cilium", "Cilium still leaves traffic to the proxies", platform.RunningCilium, "data-plane-scope"),
		// During a move, upstream's injector would give a restarted pod the same proxy again.
		rule.AfterMove("data-plane-version", "the proxies are at the expected version", proxyVersions, "data-plane-scope"),
		rule.AfterMove("data-plane-settings", "the proxies have the settings that a new pod would get", proxySettings, "data-plane-scope"),
		rule.New("data-plane-autoscalers", "autoscalers can measure the meshed pods", autoscalers, "data-plane-scope"),
		rule.New("data-plane-annotations", "annotations are spelt and placed correctly", annotationsValid, "data-plane-scope"),
		rule.New("data-plane-profiles", "every ServiceProfile takes effect", profilesApply, "data-plane-scope"),
		rule.New("data-plane-policy-access", "destination may read the authorization policy", policyReadable, "data-plane-scope"),
		rule.New("data-plane-policy", "every policy object does what it says", policyApplies, "data-plane-scope"),
		rule.New("data-plane-policy-kinds", "no policy is of a kind that this mesh does not enforce", noneUnenforced, "data-plane-scope"),
		rule.New("data-plane-routes", "every route, EgressNetwork and Service annotation takes effect", routesApply, "data-plane-scope"),
		rule.New("data-plane-route-clients", "no client needs a restart to follow a route", clientsFollow, "data-plane-scope"),
		rule.New("data-plane-denied-ports", "no Service leads to a port that is denied by default", servicesReachable, "data-plane-scope"),
		rule.New("data-plane-refusals", "no proxy is refusing calls", noneRefused, "data-plane-scope"),
		rule.New("data-plane-opaque-ports", "Services agree about opaque ports", opaquePortsAgree, "data-plane-scope"),
		rule.New("data-plane-zones", "the zones of clients are known where a Service prefers them", zonesKnown, "data-plane-scope"),
		rule.New("data-plane-pod-security", "Pod Security admits injected pods", podSecurity, "data-plane-scope"),
		rule.New("data-plane-tracing", "the proxies can send spans to the collector", collectorReachable, "data-plane-scope"),
		rule.New("data-plane-quotas", "quotas admit injected pods", quotas, "data-plane-scope"),
		rule.New("data-plane-metrics", "Prometheus scrapes the proxies", proxiesScraped, "data-plane-scope"),
	}
}
