// Package inject adds the linkerd2-proxy sidecar to pods. The webhook and the CLI share it.
package inject

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
)

// Config is what an install chooses for every sidecar. Its JSON keys are the install's values;
// the format and enum tags are their schema.
type Config struct {
	// Namespace is the control plane's.
	Namespace string `json:"-"`
	// TrustAnchors are the mesh's roots, as PEM.
	TrustAnchors string `json:"-"`

	ClusterDomain string `json:"clusterDomain" format:"domain"`
	// ClusterNetworks are the pod and Service ranges, separated by commas.
	ClusterNetworks string `json:"clusterNetworks" format:"cidrs"`
	// IdentityTrustDomain ends every mesh identity.
	IdentityTrustDomain string `json:"identityTrustDomain" format:"domain,optional"`
	// CNIEnabled says that the CNI plugin redirects traffic, so pods need no privileged init container.
	CNIEnabled      bool              `json:"cniEnabled"`
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy" enum:"Always,IfNotPresent,Never"`
	// Failover says that the control plane has several replicas, so that proxies learn of each and leave one that is silent.
	// The chart works it out; it is not a value.
	Failover bool `json:"failover,omitempty" values:"-"`
	// Tap lets linkerd-tap, and nobody else, ask each proxy for the requests that it carries.
	Tap bool `json:"tap"`

	Proxy          Proxy          `json:"proxy"`
	ProxyInit      ProxyInit      `json:"proxyInit"`
	DebugContainer DebugContainer `json:"debugContainer"`
}

// Proxy configures the linkerd-proxy container.
type Proxy struct {
	Image     Image     `json:"image"`
	Ports     Ports     `json:"ports"`
	Resources Resources `json:"resources"`
	UID       int64     `json:"uid" range:"1,2147483647"`
	// GID is left to the pod when it is negative.
	GID                    int64  `json:"gid" range:"-1,2147483647"`
	LogLevel               string `json:"logLevel"`
	LogFormat              string `json:"logFormat" enum:"plain,json"`
	NativeSidecar          bool   `json:"nativeSidecar"`
	Await                  bool   `json:"await"`
	WaitBeforeExitSeconds  int64  `json:"waitBeforeExitSeconds" range:"0,86400"`
	DefaultInboundPolicy   string `json:"defaultInboundPolicy" enum:"all-unauthenticated,all-authenticated,cluster-unauthenticated,cluster-authenticated,deny,audit"` //nolint:lll // A struct tag cannot be wrapped.
	OpaquePorts            string `json:"opaquePorts" format:"ports,optional"`
	EnableExternalProfiles bool   `json:"enableExternalProfiles"`
	// AdditionalEnv is merged by name over the proxy's own variables.
	AdditionalEnv []corev1.EnvVar `json:"additionalEnv"`
	// AllowedEnv names the identity, trust and policy variables that annotations may set all the same.
	AllowedEnv []string `json:"allowedEnv"`

	Tracing Tracing `json:"tracing"`

	// These durations are the defaults of the annotations of the same meaning. An empty one is left to the proxy.
	ShutdownGracePeriod                 string `json:"shutdownGracePeriod" format:"duration,optional"`
	InboundConnectTimeout               string `json:"inboundConnectTimeout" format:"duration,optional"`
	OutboundConnectTimeout              string `json:"outboundConnectTimeout" format:"duration,optional"`
	InboundDiscoveryCacheUnusedTimeout  string `json:"inboundDiscoveryCacheUnusedTimeout" format:"duration,optional"`
	OutboundDiscoveryCacheUnusedTimeout string `json:"outboundDiscoveryCacheUnusedTimeout" format:"duration,optional"`

	DisableInboundProtocolDetectTimeout  bool         `json:"disableInboundProtocolDetectTimeout"`
	DisableOutboundProtocolDetectTimeout bool         `json:"disableOutboundProtocolDetectTimeout"`
	Metrics                              ProxyMetrics `json:"metrics"`
	// OutboundTransportMode is carried out by destination, and not by the sidecar. Read it with [Proxy.TransportMode].
	OutboundTransportMode string `json:"outboundTransportMode" enum:",transport-header,transparent"`
	// AwaitMode is how a native sidecar holds the application back, if Await is set. Empty means [AwaitProbe].
	AwaitMode string `json:"awaitMode" enum:",probe,hook"`
}

// The ways in which a native sidecar holds the application until the proxy is ready.
const (
	// AwaitProbe uses a startup probe, which also holds across a restart of the kubelet.
	AwaitProbe = "probe"
	// AwaitHook uses a postStart hook. That saves one of the kubelet's one-second passes over the pod, because the kubelet probes a
	// container only after the pass that finds it running. But a kubelet that restarts during the hook takes it for finished.
	AwaitHook = "hook"
)

// The ways in which a proxy reaches a meshed pod.
const (
	// TransportHeader dials the inbound port of the pod's proxy, and names the application's port inside the connection.
	TransportHeader = "transport-header"
	// TransportTransparent dials the application's port, unless that is opaque.
	TransportTransparent = "transparent"
)

// TransportMode returns OutboundTransportMode, or its default.
func (p Proxy) TransportMode() string { return cmp.Or(p.OutboundTransportMode, TransportHeader) }

// ProxyMetrics configures what the proxy reports.
type ProxyMetrics struct {
	HostnameLabels bool `json:"hostnameLabels"`
}

// ProxyInit configures how traffic is redirected to the proxy.
type ProxyInit struct {
	IptablesMode        string `json:"iptablesMode" enum:"nft,legacy"`
	IPv6                bool   `json:"ipv6"`
	IgnoreInboundPorts  string `json:"ignoreInboundPorts" format:"ports,optional"`
	IgnoreOutboundPorts string `json:"ignoreOutboundPorts" format:"ports,optional"`
	SkipSubnets         string `json:"skipSubnets" format:"cidrs,optional"`

	// RunAsRoot is for runtimes that give capabilities only to root. It outranks RunAsUser and RunAsGroup.
	RunAsRoot  bool `json:"runAsRoot"`
	Privileged bool `json:"privileged"`
	// RunAsUser and RunAsGroup also apply to the validator of the CNI stage. Zero means 65534, and a negative one is left to the cluster.
	RunAsUser  int64 `json:"runAsUser" range:"-1,2147483647"`
	RunAsGroup int64 `json:"runAsGroup" range:"-1,2147483647"`
}

// DebugContainer configures the container that enable-debug-sidecar adds.
type DebugContainer struct {
	Image Image `json:"image"`
}

// Image names a container image.
type Image struct {
	Name    string `json:"name" format:"repository"`
	Version string `json:"version" format:"tag"`
}

// Ports are the proxy's listeners.
type Ports struct {
	Inbound  int32 `json:"inbound" range:"1,65535"`
	Outbound int32 `json:"outbound" range:"1,65535"`
	Control  int32 `json:"control" range:"1,65535"`
	Admin    int32 `json:"admin" range:"1,65535"`
}

// Resources are a container's requests and limits.
type Resources struct {
	CPU              Bounds `json:"cpu"`
	Memory           Bounds `json:"memory"`
	EphemeralStorage Bounds `json:"ephemeralStorage"`
}

// Bounds are the request and the limit of one resource. An empty one is not set.
type Bounds struct {
	Request string `json:"request" format:"quantity,optional"`
	Limit   string `json:"limit" format:"quantity,optional"`
}
