package check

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

// Catalog returns every check, each after those that it needs.
func Catalog() []Check {
	api := []string{"api-reachable"}
	return []Check{
		{"api-reachable", Kubernetes, "the API server answers", nil, (*subject).apiReachable},
		{"api-version", Kubernetes, "Kubernetes is " + oldestKubernetes + " or later", api, (*subject).apiVersion},
		{"clock-skew", Kubernetes, "this machine's clock agrees with the API server's", api, (*subject).clockSkew},

		{"pre-permissions", Pre, "you may apply the stage's objects", api, (*subject).prePermissions},
		{"pre-overlap", Pre, "no other Linkerd covers the same namespaces", api, (*subject).preOverlap},
		{"pre-crds", Pre, "no CRD of another owner is in the way", api, (*subject).preCRDs},
		{"pre-fail-closed", Pre, "an injector runs before the webhook fails closed", api, (*subject).preFailClosed},
	}
}
