package inject

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"example.com/linkerd/internal/names"
)

const (
	prefix      = "config.linkerd.io/"
	alphaPrefix = "config.alpha.linkerd.io/"
	betaPrefix  = "config.beta.linkerd.io/"
	envPrefix   = prefix + names.EnvPrefix
)

// The annotations that the control plane reads from a meshed pod.
const (
	AnnotationOpaquePorts          = prefix + "opaque-ports"
	AnnotationSkipInboundPorts     = prefix + "skip-inbound-ports"
	AnnotationDefaultInboundPolicy = prefix + "default-inbound-policy"
	AnnotationRequireIdentity      = prefix + "proxy-require-identity-inbound-ports"
)

const (
	keyAdditionalEnv = prefix + names.AdditionalEnv
	keyAdminPort     = prefix + "admin-port"
	keyControlPort   = prefix + "control-port"
	keyInboundPort   = prefix + "inbound-port"
	keyOutboundPort  = prefix + "outbound-port"
	keySkipOutbound  = prefix + "skip-outbound-ports"
	keyImage         = prefix + "proxy-image"
	keySkipSubnets   = prefix + "skip-subnets"
	keyUID           = prefix + "proxy-uid"
	keyGID           = prefix + "proxy-gid"
	keyCloseWait     = prefix + "close-wait-timeout"
	keyNative        = prefix + "proxy-enable-native-sidecar"
	keyWaitBeforeEnd = alphaPrefix + "proxy-wait-before-exit-seconds"
)

// An annotation is one row of the table that drives injection, validation and the reference page.
type annotation struct {
	key, effect string
	reader
	flags flag
}

// A reader checks a value and stores it.
type reader struct {
	accepts string
	apply   func(*settings, string) error
}

type flag int

const (
	podOnly flag = 1 << iota
	// notWithCNI marks what only the init container can carry out.
	notWithCNI
)

func set[T any](f format[T], store func(*settings, T)) reader {
	return reader{f.accepts, func(s *settings, text string) error {
		value, err := f.read(text)
		if err == nil {
			store(s, value)
		}
		return err
	}}
}

// shapes is set for a value that a default variable is made from. It undoes a less specific override of that variable.
func shapes[T any](variable string, f format[T], store func(*settings, T)) reader {
	return set(f, func(s *settings, value T) {
		s.unsetEnv(proxyPrefix + variable)
		store(s, value)
	})
}

func setEnv[T any](variable string, f format[T], text func(T) string) reader {
	return set(f, func(s *settings, value T) { s.setEnv(corev1.EnvVar{Name: proxyPrefix + variable, Value: text(value)}) })
}

func same(text string) string { return text }

func disableDetectTimeout(variable string) reader {
	return shapes(variable, boolean, func(s *settings, disable bool) {
		if disable {
			s.setEnv(corev1.EnvVar{Name: proxyPrefix + variable, Value: "365d"})
		}
	})
}

type namedPorts struct {
	numbers PortSet
	names   []string
}

var (
	namedPortList = format[namedPorts]{"ports, ranges and container port names separated by commas", func(text string) (namedPorts, error) {
		numbers, names, err := parsePortList(text)
		return namedPorts{numbers, names}, err
	}}
	// The proxy keeps a stream open for each of these ports.
	watchedPorts = format[PortSet]{fmt.Sprintf("up to %d ports, as numbers and ranges separated by commas", maxListEntries), func(text string) (PortSet, error) {
		ports, err := ParsePorts(text)
		if err == nil {
			err = validIf(ports.size() <= maxListEntries)
		}
		return ports, err
	}}
	nativeSidecar = set(boolean, func(s *settings, v bool) { s.native = v })
)

// annotations are applied in this order, so a later row outranks an earlier one on the same object.
var annotations = []annotation{
	{keyImage, "The image of the proxy and its init container.", set(repository, func(s *settings, v string) { s.image.Name = v }), 0},
	{prefix + "proxy-version", "The tag of that image.", set(tag, func(s *settings, v string) { s.image.Version = v }), 0},
	{prefix + "image-pull-policy", "The pull policy of that image.", set(pullPolicy, func(s *settings, v string) { s.pullPolicy = corev1.PullPolicy(v) }), 0},
	{prefix + "enable-debug-sidecar", "Adds the `linkerd-debug` container, which runs as root.", set(boolean, func(s *settings, v bool) { s.debug = v }), podOnly},
	{prefix + "debug-image", "The debug container's image.", set(repository, func(s *settings, v string) { s.debugImage.Name = v }), podOnly},
	{prefix + "debug-image-version", "The tag of that image.", set(tag, func(s *settings, v string) { s.debugImage.Version = v }), podOnly},
	{prefix + "debug-image-pull-policy", "The pull policy of that image.",
		set(pullPolicy, func(s *settings, v string) { s.debugPullPolicy = corev1.PullPolicy(v) }), podOnly},

	{keyAdminPort, "The port of the proxy's probes and metrics.",
		shapes("ADMIN_LISTEN_ADDR", portNumber, func(s *settings, v int64) { s.ports.Admin = int32(v) }), 0},
	{keyControlPort, "The proxy's control port.", shapes("CONTROL_LISTEN_ADDR", portNumber, func(s *settings, v int64) { s.ports.Control = int32(v) }), 0},
	{keyInboundPort, "The port that inbound traffic is redirected to.",
		shapes("INBOUND_LISTEN_ADDR", portNumber, func(s *settings, v int64) { s.ports.Inbound = int32(v) }), notWithCNI},
	{keyOutboundPort, "The port that outbound traffic is redirected to.",
		shapes("OUTBOUND_LISTEN_ADDRS", portNumber, func(s *settings, v int64) { s.ports.Outbound = int32(v) }), notWithCNI},
	{AnnotationSkipInboundPorts, "Inbound ports that bypass the proxy, in place of the install's.",
		set(portList, func(s *settings, v PortSet) { s.skipInbound = v }), 0},
	{keySkipOutbound, "Outbound ports that bypass the proxy, in place of the install's.", set(portList, func(s *settings, v PortSet) { s.skipOutbound = v }), 0},
	{keySkipSubnets, "Clients in these subnets bypass the proxy and its policy, in place of the install's. Outbound traffic is not affected. " +
		"Not with `proxyInit.ipv6`.", set(subnets, func(s *settings, v string) { s.skipSubnets = v }), 0},
	{AnnotationOpaquePorts, "Ports whose protocol is not detected, in place of the install's. Also read from Services.",
		shapes("INBOUND_PORTS_DISABLE_PROTOCOL_DETECTION", namedPortList, func(s *settings, v namedPorts) { s.opaque = v }), 0},
	{prefix + "pod-inbound-ports", "The ports whose policy is fetched at start, in place of the declared and probed ones.",
		setEnv("INBOUND_PORTS", watchedPorts, PortSet.String), 0},

	{prefix + "proxy-cpu-request", "CPU request of each added container. Rounded up, the proxy's least number of threads.",
		set(quantity, func(s *settings, v *resource.Quantity) { s.cpu.request = v }), 0},
	{prefix + "proxy-cpu-limit", "CPU limit of each added container. Rounded up, the proxy's greatest number of threads.",
		set(quantity, func(s *settings, v *resource.Quantity) { s.cpu.limit = v }), 0},
	{prefix + "proxy-cpu-ratio-limit", "The proxy's threads, as a share of the node's cores.", setEnv("CORES_MAX_RATIO", ratio, same), podOnly},
	{prefix + "proxy-memory-request", "Memory request of each added container.",
		set(quantity, func(s *settings, v *resource.Quantity) { s.memory.request = v }), 0},
	{prefix + "proxy-memory-limit", "Memory limit of each added container.", set(memoryLimit, func(s *settings, v *resource.Quantity) { s.memory.limit = v }), 0},
	{prefix + "proxy-ephemeral-storage-request", "Ephemeral storage request of each added container.",
		set(quantity, func(s *settings, v *resource.Quantity) { s.storage.request = v }), 0},
	{prefix + "proxy-ephemeral-storage-limit", "Ephemeral storage limit of each added container.",
		set(quantity, func(s *settings, v *resource.Quantity) { s.storage.limit = v }), 0},
	{keyUID, "The proxy's user. Its traffic is not redirected.", set(userID, func(s *settings, v int64) { s.uid = v }), 0},
	{keyGID, "The proxy's group. Its traffic is not redirected.", set(groupID, func(s *settings, v int64) { s.gid = v }), 0},

	{prefix + "proxy-log-level", "The proxy's log filter.", shapes("LOG", logFilter, func(s *settings, v string) { s.logLevel = v }), 0},
	{prefix + "proxy-log-format", "The proxy's log format.", shapes("LOG_FORMAT", logFormat, func(s *settings, v string) { s.logFormat = v }), 0},
	{prefix + "proxy-log-http-headers", "`insecure` lets HTTP headers into the log.",
		set(oneOf("off", "insecure"), func(s *settings, v string) { s.logHeaders = v == "insecure" }), 0},
	{prefix + "access-log", "Logs each inbound HTTP request to stderr.", setEnv("ACCESS_LOG", oneOf("apache", "json"), same), 0},
	{prefix + "proxy-metrics-hostname-labels", "Labels outbound metrics with the host name.",
		setEnv("OUTBOUND_METRICS_HOSTNAME_LABELS", boolean, strconv.FormatBool), 0},
	{names.AnnotationDisableTap, "Keeps the pod from being [tapped](../tap.md#opting-out). A pod cannot undo its namespace's `true`.",
		reader{boolean.accepts, disableTap}, 0},

	{AnnotationDefaultInboundPolicy, "Who may call the pod.", shapes("INBOUND_DEFAULT_POLICY", inboundPolicy, func(s *settings, v string) { s.policy = v }), 0},
	{AnnotationRequireIdentity, "Ports that only meshed clients may call.", setEnv("INBOUND_PORTS_REQUIRE_IDENTITY", portList, PortSet.String), 0},
	{prefix + "enable-external-profiles", "Has the proxy ask about names outside the cluster too. This control plane serves no ServiceProfile for them.",
		shapes("DESTINATION_PROFILE_SUFFIXES", boolean, func(s *settings, v bool) { s.externalProfiles = v }), 0},
	{prefix + "enable-gateway", "Relays meshed inbound traffic to the cluster's Services.",
		shapes("INBOUND_GATEWAY_SUFFIXES", boolean, func(s *settings, v bool) { s.gateway = v }), podOnly},

	{prefix + "proxy-inbound-connect-timeout", "How long a connection to the application may take.",
		setEnv("INBOUND_CONNECT_TIMEOUT", duration, proxyDuration), 0},
	{prefix + "proxy-outbound-connect-timeout", "How long a connection to another host may take.", setEnv("OUTBOUND_CONNECT_TIMEOUT", duration, proxyDuration), 0},
	{prefix + "proxy-inbound-discovery-cache-unused-timeout", "How long an unused inbound policy is kept.",
		setEnv("INBOUND_DISCOVERY_IDLE_TIMEOUT", duration, proxyDuration), 0},
	{prefix + "proxy-outbound-discovery-cache-unused-timeout", "How long an unused destination is kept.",
		setEnv("OUTBOUND_DISCOVERY_IDLE_TIMEOUT", duration, proxyDuration), 0},
	{prefix + "proxy-disable-inbound-protocol-detect-timeout", "Waits indefinitely for an inbound client's first bytes.",
		disableDetectTimeout("INBOUND_DETECT_TIMEOUT"), 0},
	{prefix + "proxy-disable-outbound-protocol-detect-timeout", "Waits indefinitely for the application's first bytes.",
		disableDetectTimeout("OUTBOUND_DETECT_TIMEOUT"), 0},
	{keyCloseWait, "The conntrack timeout for CLOSE_WAIT. The init container then runs as root and privileged, and its image needs `sysctl`.",
		set(duration, func(s *settings, v time.Duration) { s.closeWait = v }), podOnly | notWithCNI},

	{alphaPrefix + "proxy-enable-native-sidecar", "Deprecated spelling of `" + keyNative + "`.", nativeSidecar, 0},
	{betaPrefix + "proxy-enable-native-sidecar", "Deprecated spelling of `" + keyNative + "`.", nativeSidecar, podOnly},
	{keyNative, "Runs the proxy as an init container that keeps running, rather than as a container.", nativeSidecar, 0},
	{prefix + "proxy-await", "Holds the application until the proxy is ready.", set(toggle, func(s *settings, v bool) { s.await = v }), 0},
	{prefix + "proxy-await-mode", "How a native sidecar does that. `hook` is a second faster, and [gives up a guarantee](../injection.md#start-up-time).",
		set(awaitMode, func(s *settings, v string) { s.awaitMode = v }), 0},
	{prefix + "proxy-admin-shutdown", "Lets the pod's own containers stop the proxy with `POST /shutdown`.",
		setEnv("SHUTDOWN_ENDPOINT_ENABLED", toggle, strconv.FormatBool), 0},
	{prefix + "shutdown-grace-period", "How long the proxy drains connections when it stops.", setEnv("SHUTDOWN_GRACE_PERIOD", duration, proxyDuration), 0},
	{keyWaitBeforeEnd, "Seconds that a classic sidecar keeps running after its pod is told to stop.",
		set(seconds, func(s *settings, v int64) { s.waitBeforeExit = v }), 0},

	{keyAdditionalEnv, "Variables for the proxy, merged by name.", reader{envList.accepts, (*settings).applyAdditionalEnv}, 0},
}

// rows finds a key's place in annotations.
var rows = func() map[string]int {
	index := make(map[string]int, len(annotations))
	for i := range annotations {
		index[annotations[i].key] = i
	}
	return index
}()

// isSetting reports whether key is under one of the prefixes of the table.
func isSetting(key string) bool {
	return strings.HasPrefix(key, prefix) || strings.HasPrefix(key, alphaPrefix) || strings.HasPrefix(key, betaPrefix) ||
		key == names.AnnotationDisableTap
}
