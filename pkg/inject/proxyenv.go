package inject

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"example.com/linkerd/internal/names"
)

// maxCores keeps an absurd CPU request from becoming an absurd number of threads.
const maxCores = 1024

func proxyVar(name, value string) corev1.EnvVar {
	return corev1.EnvVar{Name: proxyPrefix + name, Value: value}
}

func fieldVar(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
}

// installEnv returns the variables that are the same in every pod of an install.
func installEnv(c *Config) []corev1.EnvVar {
	address := func(service string, port int32) string {
		return service + "." + c.Namespace + ".svc." + c.ClusterDomain + ".:" + itoa(port)
	}
	// A ClusterIP outlives the rollout of a single replica, which a DNS record of its pod would not.
	identityService, destinationService := names.Workload(names.Identity), names.Workload(names.Destination)
	idleTimeout, retryPause, heartbeat := "5m", "10s", ""
	if c.Failover {
		// The proxy sends no pings to the control plane, and the kernel takes minutes to give up on a quiet connection.
		// So only the idle timeout gets a proxy off a replica that is frozen or out of reach.
		identityService, destinationService = names.IdentityHeadless, names.DestinationHeadless
		idleTimeout, retryPause, heartbeat = "8s", "3s", `,"heartbeat":true`
	}
	identity := func(account, namespace string) string {
		return names.MeshIdentity(account, namespace, c.Namespace, c.IdentityTrustDomain)
	}
	return []corev1.EnvVar{
		fieldVar("_pod_name", "metadata.name"),
		fieldVar("_pod_ns", "metadata.namespace"),
		fieldVar("_pod_sa", "spec.serviceAccountName"),
		fieldVar("_pod_nodeName", "spec.nodeName"),
		fieldVar(proxyPrefix+"INBOUND_IPS", "status.podIPs"),

		proxyVar("IDENTITY_SVC_ADDR", address(identityService, names.IdentityPort)),
		proxyVar("IDENTITY_SVC_NAME", identity(names.Workload(names.Identity), c.Namespace)),
		proxyVar("IDENTITY_LOCAL_NAME", identity("$(_pod_sa)", "$(_pod_ns)")),
		proxyVar("IDENTITY_DIR", identityDir),
		proxyVar("IDENTITY_TOKEN_FILE", tokenDir+"/"+tokenVolume),
		proxyVar("IDENTITY_TRUST_ANCHORS", c.TrustAnchors),
		proxyVar("IDENTITY_MIN_REFRESH", retryPause),

		proxyVar("DESTINATION_SVC_ADDR", address(destinationService, names.DestinationPort)),
		proxyVar("DESTINATION_SVC_NAME", identity(names.Workload(names.Destination), c.Namespace)),
		proxyVar("DESTINATION_CONTEXT", `{"ns":"$(_pod_ns)","nodeName":"$(_pod_nodeName)","pod":"$(_pod_name)"`+heartbeat+`}`),
		proxyVar("DESTINATION_PROFILE_NETWORKS", c.ClusterNetworks),

		proxyVar("POLICY_SVC_ADDR", address(destinationService, names.DestinationPort)),
		proxyVar("POLICY_SVC_NAME", identity(names.Workload(names.Destination), c.Namespace)),
		proxyVar("POLICY_WORKLOAD", `{"ns":"$(_pod_ns)","pod":"$(_pod_name)"}`),
		proxyVar("POLICY_CLUSTER_NETWORKS", c.ClusterNetworks),

		proxyVar("CONTROL_STREAM_INITIAL_TIMEOUT", "3s"),
		proxyVar("CONTROL_STREAM_IDLE_TIMEOUT", idleTimeout),
		proxyVar("CONTROL_STREAM_LIFETIME", "1h"),
		proxyVar("INBOUND_ACCEPT_KEEPALIVE", "10000ms"),
		proxyVar("INBOUND_ACCEPT_USER_TIMEOUT", "30s"),
		proxyVar("OUTBOUND_CONNECT_KEEPALIVE", "10000ms"),
		proxyVar("OUTBOUND_CONNECT_USER_TIMEOUT", "30s"),
		// Destination tells each client to ping in the same way.
		proxyVar("INBOUND_SERVER_HTTP2_KEEP_ALIVE_INTERVAL", "10s"),
		proxyVar("INBOUND_SERVER_HTTP2_KEEP_ALIVE_TIMEOUT", "3s"),
	}
}

// A sharedEnv is the install's variables with their JSON. They are most of a patch, and seldom differ between pods.
type sharedEnv struct {
	variables []corev1.EnvVar
	encoded   [][]byte
	size      int
}

func newSharedEnv(variables []corev1.EnvVar) sharedEnv {
	shared := sharedEnv{variables: variables}
	for _, variable := range variables {
		text := marshal(variable)
		shared.encoded, shared.size = append(shared.encoded, text), shared.size+len(text)
	}
	return shared
}

// encode returns the JSON of container with env as its variables.
func (s sharedEnv) encode(container *corev1.Container, env []corev1.EnvVar) []byte {
	const usualVariable = 100
	text := marshal(container)
	out := make([]byte, 0, len(text)+s.size+(len(env)-len(s.variables))*usualVariable)
	out = append(append(out, text[:len(text)-len("}")]...), `,"env":[`...)
	for i, variable := range env {
		switch {
		case i < len(s.variables) && variable == s.variables[i]:
			out = append(out, s.encoded[i]...)
		case variable.Value == "":
			out = append(out, marshal(variable)...)
		default:
			out = appendString(append(out, `{"name":`...), variable.Name)
			out = append(appendString(append(out, `,"value":`...), variable.Value), '}')
		}
		out = append(out, ',')
	}
	return append(out[:len(out)-len(",")], "]}"...)
}

// proxyEnv returns the install's variables, then those made from the settings, with the overrides merged in.
func (s *settings) proxyEnv(install []corev1.EnvVar, served []int32) []corev1.EnvVar {
	anyHost, outbound := "0.0.0.0:", "127.0.0.1:"+itoa(s.ports.Outbound)
	if s.config.ProxyInit.IPv6 {
		anyHost, outbound = "[::]:", outbound+",[::1]:"+itoa(s.ports.Outbound)
	}
	services := "svc." + s.config.ClusterDomain + "."
	profiles := services
	if s.externalProfiles {
		profiles = "."
	}
	log := s.logLevel
	if !s.logHeaders && !strings.EqualFold(log, "off") {
		log += ",[{headers}]=off,[{request}]=off"
	}

	const room = 16
	env := append(make([]corev1.EnvVar, 0, len(install)+room+len(s.env)), install...)
	put := func(name, value string) {
		if value != "" {
			env = append(env, proxyVar(name, value))
		}
	}
	put("LOG", log)
	put("LOG_FORMAT", s.logFormat)
	put("INBOUND_LISTEN_ADDR", anyHost+itoa(s.ports.Inbound))
	put("OUTBOUND_LISTEN_ADDRS", outbound)
	put("CONTROL_LISTEN_ADDR", anyHost+itoa(s.ports.Control))
	put("ADMIN_LISTEN_ADDR", anyHost+itoa(s.ports.Admin))
	put("DESTINATION_PROFILE_SUFFIXES", profiles)
	put("INBOUND_DEFAULT_POLICY", s.policy)
	put("INBOUND_PORTS", s.watchedFromStart(served).String())
	// Even an empty list is written, as the control plane reads it to learn that the install's does not apply.
	env = append(env, proxyVar("INBOUND_PORTS_DISABLE_PROTOCOL_DETECTION", s.opaque.numbers.String()))
	put("CORES_MIN", cores(s.cpu.request))
	put("CORES_MAX", cores(s.cpu.limit))
	if s.gateway {
		put("INBOUND_GATEWAY_SUFFIXES", services)
	}
	if s.ingress {
		put("INGRESS_MODE", "true")
	}
	env = append(append(env, s.tapEnv()...), s.tracingEnv()...)
	source := names.PolicyFromInstall
	if _, chosen := s.chosen[AnnotationDefaultInboundPolicy]; chosen {
		source = names.PolicyFromAnnotation
	}
	env = append(env, corev1.EnvVar{Name: names.EnvPolicySource, Value: source})
	if s.config.CNIEnabled {
		env = append(env, corev1.EnvVar{Name: names.EnvSkipInbound, Value: s.skipInbound.String()})
	}

	for _, override := range s.env {
		env = mergeEnv(env, override)
	}
	if strings.Trim(s.chosen[AnnotationRequireIdentity].value, ", ") != "" {
		env = closeUntilAnswered(env)
	}
	if slices.ContainsFunc(s.env, func(override corev1.EnvVar) bool { return strings.Contains(override.Value, "$(") }) {
		return orderEnv(env)
	}
	return env
}

// watchedFromStart returns the ports whose policy the proxy fetches at once. Any other has the default policy until
// its first use brings an answer, which would let an unmeshed client into a port that requires an identity.
func (s *settings) watchedFromStart(served []int32) PortSet {
	served = served[:min(len(served), maxListEntries)]
	required, _ := ParsePorts(s.chosen[AnnotationRequireIdentity].value)
	if all := required.with(served...); all.size() <= maxListEntries {
		return all
	}
	return PortSet{}.with(served...)
}

// closeUntilAnswered starts the proxy with a default policy that admits only meshed clients, and records the real one for
// destination. The proxy does not itself know which ports require an identity, so they would be open until destination answers.
func closeUntilAnswered(env []corev1.EnvVar) []corev1.EnvVar {
	i := indexEnv(env, proxyPrefix+"INBOUND_DEFAULT_POLICY")
	stricter := map[string]string{
		"all-unauthenticated": "all-authenticated", "audit": "all-authenticated", "cluster-unauthenticated": "cluster-authenticated",
	}[env[i].Value]
	if stricter != "" {
		env = append(env, corev1.EnvVar{Name: names.EnvPolicy, Value: env[i].Value})
		env[i].Value = stricter
	}
	return env
}

func cores(cpu *resource.Quantity) string {
	if cpu == nil || cpu.IsZero() {
		return ""
	}
	return itoa(min(max(cpu.Value(), 1), maxCores))
}
