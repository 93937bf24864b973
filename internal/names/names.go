// Package names holds the object names, labels and ports that the charts, the CLI and the controllers agree on.
package names

// DefaultNamespace holds the control plane unless the user picks another.
const DefaultNamespace = "linkerd"

// DefaultCNINamespace holds the CNI stage unless the user picks another.
const DefaultCNINamespace = "linkerd-cni"

// A Stage is one part of an install, applied with one set of privileges.
type Stage string

// The values of LabelStage. Objects of StageShared serve every control plane and carry no LabelNamespace.
const (
	StageShared       Stage = "shared"
	StageSetup        Stage = "setup"
	StageControlPlane Stage = "control-plane"
	StageCNI          Stage = "cni"
)

// Labels and annotations.
const (
	// LabelNamespace names the control plane that an object, or a meshed pod, belongs to.
	LabelNamespace = "linkerd.io/control-plane-ns"
	LabelStage     = "linkerd.io/stage"
	LabelComponent = "linkerd.io/control-plane-component"
	LabelCNI       = "linkerd.io/cni-resource"
	// LabelProbe marks the dry-run pod with which check exercises the webhook.
	LabelProbe = "linkerd.io/probe"
	// Inject asks for a proxy, as an annotation or a label.
	Inject = "linkerd.io/inject"
	// AnnotationRecord holds the admin's choices on the ClusterRole named by Record.
	AnnotationRecord = "linkerd.io/setup"
	// AnnotationVersion tells which release rendered a shared object or the CNI stage.
	AnnotationVersion = "linkerd.io/version"
	// AnnotationTrustRoots is the hex SHA-256 of the PEM trust anchors a pod was injected with.
	AnnotationTrustRoots = "linkerd.io/trust-root-sha256"
)

// Components: the values of LabelComponent and the subcommands of linkerd-controller.
const (
	Injector    = "proxy-injector"
	Identity    = "identity"
	Destination = "destination"
	// Profiles is the Job that creates the ServiceProfiles of a bare install.
	Profiles = "profiles"
)

// The containers that injection adds.
const (
	ProxyContainer     = "linkerd-proxy"
	InitContainer      = "linkerd-init"
	ValidatorContainer = "linkerd-network-validator"
	DebugContainer     = "linkerd-debug"
)

// The names, after the prefix, of the annotations that set the proxy's variables. Their values may be secret.
const (
	AdditionalEnv = "proxy-additional-env"
	EnvPrefix     = "env-"
)

// The variables in which the injector records, on the proxy's container, what it settled. The proxy does not read them.
// Destination does, because a pod's annotations may be wrong or may be edited, and its environment cannot be.
const (
	// EnvPolicySource says where the default inbound policy came from: PolicyFromAnnotation or PolicyFromInstall.
	EnvPolicySource      = "_pod_policySource"
	PolicyFromAnnotation = "annotation"
	PolicyFromInstall    = "install"
	// EnvPolicy holds the default inbound policy, where the proxy itself is started with a stricter one.
	EnvPolicy = "_pod_policy"
	// EnvSkipInbound holds the inbound ports that the CNI plugin was told to leave alone.
	EnvSkipInbound = "_pod_skipInboundPorts"
)

// Ports of the control-plane pods.
const (
	AdminPort       = 9990
	InjectorPort    = 8443
	IdentityPort    = 8080
	DestinationPort = 8086
)

// The metrics from which check learns how each replica is doing.
const (
	MetricAPIServerLost  = "linkerd_api_server_lost"
	MetricStandingAside  = "linkerd_standing_aside"
	MetricPeerReachable  = "linkerd_peer_reachable"
	MetricWatchesFailing = "linkerd_destination_watches_failing"
)

// The headless Services, through which a proxy knows every replica. The names are upstream Linkerd's.
const (
	IdentityHeadless    = "linkerd-identity-headless"
	DestinationHeadless = "linkerd-dst-headless"
)

// Paths of the injector's webhooks.
const (
	PathInject   = "/inject"
	PathValidate = "/validate"
)

// ConfigMaps and Secrets in the control-plane namespace, each with its keys.
const (
	SetupConfigMap = "linkerd-setup"
	SetupKey       = "setup.json"

	ChoicesConfigMap = "linkerd-config"
	ChoicesKey       = "config.json"

	MeshConfigMap = "linkerd-mesh"
	MeshKey       = "mesh.json"

	TrustRootsConfigMap = "linkerd-identity-trust-roots"
	TrustRootsKey       = "ca-bundle.crt"

	// PodMutationsConfigMap holds one PodMutation under each key, applied in the keys' order.
	PodMutationsConfigMap = "linkerd-pod-mutations"

	// PolicyStateConfigMap lists under GuardedKey, one on each line, the namespaces that have a Server. Destination writes it.
	PolicyStateConfigMap = "linkerd-policy-state"
	GuardedKey           = "guarded-namespaces"
	// PolicyRole names the Role and RoleBinding that let destination read policy and write its status in its own namespace.
	PolicyRole = "linkerd-destination-policy"

	// The Secrets keep a CA as tls.crt and tls.key.
	HandOffSecret   = "linkerd-setup-ca"
	WebhookCASecret = "linkerd-webhook-ca"
	IssuerSecret    = "linkerd-identity-issuer"
	// AnchorSecret holds the self-signed trust anchor that cert-manager makes. Each Certificate is named after its Secret.
	AnchorSecret = "linkerd-trust-anchor"
	// CABundleKey holds the certificates that a Secret's CA chains to.
	CABundleKey = "ca.crt"
	// NextCertKey and NextKeyKey hold the CA that a rotation is about to switch to.
	NextCertKey = "next.crt"
	NextKeyKey  = "next.key"
)

// CNIConfigMap holds the CNI stage's choices under ChoicesKey, in that stage's namespace.
const CNIConfigMap = "linkerd-cni-config"

// PublicNamespace holds the note that lets any namespace's owner install without an admin.
const PublicNamespace = "kube-public"

// ServiceProfileCRD is the one CustomResourceDefinition of the install.
const ServiceProfileCRD = "serviceprofiles.linkerd.io"

// Workload returns the name of a component's Deployment, Service and ServiceAccount.
func Workload(component string) string { return "linkerd-" + component }

// StatusController returns the controllerName of a control plane's entries in the status of routes.
func StatusController(namespace string) string { return "linkerd.io/" + Destination + "/" + namespace }

// ClusterScoped returns the name of a control plane's cluster-scoped object.
func ClusterScoped(namespace, suffix string) string { return "linkerd-" + namespace + "-" + suffix }

// Record returns the name of the empty ClusterRole that carries AnnotationRecord.
func Record(namespace string) string { return ClusterScoped(namespace, "setup") }

// MutatingWebhook returns the name of the injector's webhook configuration.
func MutatingWebhook(namespace string) string { return ClusterScoped(namespace, Injector) }

// ValidatingWebhook returns the name of the ServiceProfile validator's webhook configuration.
func ValidatingWebhook(namespace string) string { return ClusterScoped(namespace, "sp-validator") }

// ServiceHosts returns the names in the serving certificate of a Service that the API server calls.
func ServiceHosts(service, namespace, clusterDomain string) []string {
	host := service + "." + namespace + ".svc"
	return []string{host, host + "." + clusterDomain}
}

// MeshIdentity returns the TLS name that the mesh gives to a ServiceAccount.
func MeshIdentity(account, namespace, controlPlane, trustDomain string) string {
	return account + "." + namespace + ".serviceaccount.identity." + controlPlane + "." + trustDomain
}

// IdentityService returns the mesh identity of linkerd-identity itself.
func IdentityService(controlPlane, trustDomain string) string {
	return MeshIdentity(Workload(Identity), controlPlane, controlPlane, trustDomain)
}
