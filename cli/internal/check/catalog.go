package check

import "example.com/linkerd/internal/names"

// A Category is a group of checks that one command runs.
type Category string

// The categories, in the order in which they are reported.
const (
	Kubernetes   Category = "kubernetes-api"
	Pre          Category = "pre"
	Setup        Category = "setup"
	CNI          Category = "cni"
	ControlPlane Category = "control-plane"
	DataPlane    Category = "data-plane"
)

// CRDs is the id of the one check that upstream's `check --crds` stands for.
const CRDs = "setup-crds"

// Catalog returns every check, each after those that it needs.
func Catalog() []Check {
	needs := func(ids ...string) []string { return ids }
	api, setup, plane, scope := needs("api-reachable"), needs("setup-record"), needs("control-plane-record"), needs("data-plane-scope")
	exist, unchanged, noSurplus := (*subject).objectsExist, (*subject).objectsUnchanged, (*subject).noSurplus
	return []Check{
		{"api-reachable", Kubernetes, "the API server answers", nil, (*subject).apiReachable},
		{"api-version", Kubernetes, "Kubernetes is " + oldestKubernetes + " or later", api, (*subject).apiVersion},
		{"clock-skew", Kubernetes, "this machine's clock agrees with the API server's", api, (*subject).clockSkew},

		{"pre-permissions", Pre, "you may apply the next stage's objects", api, (*subject).prePermissions},
		{"pre-overlap", Pre, "no other Linkerd covers the same namespaces", api, (*subject).preOverlap},
		{"pre-crds", Pre, "no incompatible CRD is in the way", api, (*subject).preCRDs},
		{"pre-fail-closed", Pre, "an injector runs before the webhook fails closed", api, (*subject).preFailClosed},

		{"setup-record", Setup, "the setup stage is installed", api, (*subject).setupRecord},
		{"setup-orphans", Setup, "no webhook has outlived its namespace", api, (*subject).setupOrphans},
		{"setup-version", Setup, "the setup stage is at the CLI's version", setup, (*subject).setupVersion},
		{"setup-objects", Setup, "every setup object exists", setup, inStage(names.StageSetup, exist)},
		{"setup-drift", Setup, "the setup objects are as they were rendered", setup, inStage(names.StageSetup, unchanged)},
		{"setup-copy", Setup, "the copy of the record matches the admin's", setup, (*subject).setupCopy},
		{CRDs, Setup, "ServiceProfiles are served", api, (*subject).setupCRDs},
		{"setup-surplus", Setup, "no binding or other setup object is surplus", setup, inStage(names.StageSetup, noSurplus)},
		{"setup-grants", Setup, "the admin's own RBAC grants what the control plane needs", setup, (*subject).setupGrants},
		{"setup-selectors", Setup, "the webhooks match their namespaces", setup, (*subject).setupSelectors},
		{"setup-ca-bundle", Setup, "the CA bundle is a valid CA", setup, (*subject).setupCABundle},
		{"setup-hand-off", Setup, "the handed-off key belongs to that CA", setup, (*subject).setupHandOff},

		{"cni-objects", CNI, "every CNI object exists", api, inStage(names.StageCNI, exist)},
		{"cni-drift", CNI, "the CNI objects are as they were rendered", needs("cni-objects"), inStage(names.StageCNI, unchanged)},
		{"cni-pods", CNI, "the CNI plugin is ready on every node", needs("cni-objects"), (*subject).cniPods},
		{"cni-settings", CNI, "the CNI plugin and the control plane agree on the proxy's ports", needs("cni-objects"), (*subject).cniMatchesMesh},

		{"control-plane-record", ControlPlane, "the control plane is installed", setup, (*subject).planeRecord},
		{"control-plane-version", ControlPlane, "the control plane, its setup stage and the CLI are at one version", plane, (*subject).planeVersion},
		{"control-plane-objects", ControlPlane, "every control-plane object exists", plane, inStage(names.StageControlPlane, exist)},
		{"control-plane-drift", ControlPlane, "the control-plane objects are as they were rendered", plane, inStage(names.StageControlPlane, unchanged)},
		{"control-plane-surplus", ControlPlane, "no control-plane object is surplus", plane, inStage(names.StageControlPlane, noSurplus)},
		{"control-plane-settings", ControlPlane, "the controllers' settings are valid", plane, (*subject).planeSettings},
		{"pod-mutations", ControlPlane, "the PodMutations are valid", plane, (*subject).podMutations},
		{"control-plane-pods", ControlPlane, "the control plane's pods are ready", plane, (*subject).planePodsReady},
		{"control-plane-replicas", ControlPlane, "each replica answers, reaches the API server and can be reached", plane, (*subject).replicasHealthy},
		{"control-plane-endpoints", ControlPlane, "each Service has a ready endpoint", needs("control-plane-pods"), (*subject).planeEndpoints},
		{"control-plane-namespace", ControlPlane, "the control plane has its namespace to itself", plane, (*subject).planeAlone},
		{"webhook-ca", ControlPlane, "the webhook CA's key matches the bundle", plane, (*subject).webhookCA},
		{"webhook-certificates", ControlPlane, "each webhook replica serves the right chain, name and dates", needs("webhook-ca"), (*subject).webhookCertificates},
		{"webhook-injects", ControlPlane, "a dry-run pod comes back injected", plane, (*subject).webhookInjects},
		{"webhook-fail-closed", ControlPlane, "a highly available webhook fails closed", plane, (*subject).haFailsClosed},
		{"ca-rotation", ControlPlane, "no rotation of the webhook CA is unfinished", needs("webhook-ca"), (*subject).caRotation},
		{"api-extension", ControlPlane, "the API extension answers", setup, (*subject).apiExtension},
		{"metrics-api", ControlPlane, "the metrics API has Prometheus's samples of the controllers", needs("control-plane-pods", "api-extension"), (*subject).metricsAnswer},
		{"identity-anchors", ControlPlane, "the trust anchors are valid", plane, (*subject).identityAnchors},
		{"identity-issuer", ControlPlane, "the issuer is valid and chains to a trust anchor", needs("identity-anchors"), (*subject).identityIssuer},
		{"mesh-certificates", ControlPlane, "each mesh replica serves the right chain, name and dates", needs("identity-issuer", "control-plane-settings"), (*subject).meshCertificates},
		{"anchor-rotation", ControlPlane, "no rotation of the trust anchor is unfinished", needs("identity-issuer"), (*subject).anchorRotation},

		{"data-plane-scope", DataPlane, "the pods in scope can be listed", plane, (*subject).dataPlaneScope},
		{"data-plane-stranded", DataPlane, "no proxy is left outside the scope", scope, (*subject).noneStranded},
		{"data-plane-networks", DataPlane, "clusterNetworks holds the addresses of pods and Services", scope, (*subject).networksCover},
		{"data-plane-injected", DataPlane, "every pod that asked for a proxy has one", scope, (*subject).dataPlaneInjected},
		{"data-plane-pod-spec", DataPlane, "nothing in a meshed pod's spec is at odds with its proxy", scope, (*subject).podSpecsSuit},
		{"data-plane-ready", DataPlane, "the proxies are ready", scope, (*subject).proxiesReady},
		{"data-plane-trust", DataPlane, "the proxies trust the present anchors", scope, (*subject).proxiesTrust},
		{"data-plane-certificates", DataPlane, "the proxies hold current certificates", scope, (*subject).proxyCertificates},
		{"data-plane-connectivity", DataPlane, "the proxies reach identity, destination and policy", scope, (*subject).proxiesReachControlPlane},
		{"data-plane-version", DataPlane, "the proxies are at the expected version", scope, (*subject).proxyVersions},
		{"data-plane-settings", DataPlane, "the proxies have the settings that a new pod would get", scope, (*subject).proxySettings},
		{"data-plane-autoscalers", DataPlane, "autoscalers can measure the meshed pods", scope, (*subject).autoscalers},
		{"data-plane-annotations", DataPlane, "annotations are spelt and placed correctly", scope, (*subject).annotationsValid},
		{"data-plane-profiles", DataPlane, "every ServiceProfile takes effect", scope, (*subject).profilesApply},
		{"data-plane-opaque-ports", DataPlane, "Services agree about opaque ports", scope, (*subject).opaquePortsAgree},
		{"data-plane-pod-security", DataPlane, "Pod Security admits injected pods", scope, (*subject).podSecurity},
		{"data-plane-quotas", DataPlane, "quotas admit injected pods", scope, (*subject).quotas},
		{"data-plane-metrics", DataPlane, "Prometheus scrapes the proxies", scope, (*subject).proxiesScraped},
	}
}
