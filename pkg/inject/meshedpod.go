package inject

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
)

const opaqueVariable = "INBOUND_PORTS_DISABLE_PROTOCOL_DETECTION"

// A meshedPod is a pod's own containers and the facts about its proxy. The injector fills it from the settings, so that
// it need not decode its own patch, and [Caveats] fills it from a pod that has its proxy.
type meshedPod struct {
	spec        *podSpec
	annotations map[string]string
	env         []corev1.EnvVar

	ports                                Ports
	uid, gid, waitBeforeExit             int64
	skipInbound, opaque, requireIdentity PortSet
	native, guaranteed, skipsSubnets     bool
	// runsSysctl says that the init container sets a timeout of the kernel.
	runsSysctl bool
	// policy is the proxy's own default policy, and installPolicy is one that applies on top of it.
	policy, installPolicy string
	// redirectAt and proxyAt count the pod's own init containers that start before traffic is redirected, and before the proxy.
	redirectAt, proxyAt int
	// A pod or a proxy that is running and ready disproves some caveats.
	ready, proxyReady bool
}

func (s *settings) meshedPod(p *pod, env []corev1.EnvVar) *meshedPod {
	m := &meshedPod{
		spec: &p.Spec, annotations: p.Metadata.Annotations, env: env,
		ports: s.ports, uid: s.uid, gid: s.gid, waitBeforeExit: s.waitBeforeExit, skipInbound: s.skipInbound,
		native: s.native, guaranteed: s.cpu.guaranteed() && s.memory.guaranteed(), skipsSubnets: s.skipSubnets != "",
		runsSysctl: s.closeWait > 0,
	}
	m.readPolicy()
	// Parsing the variable back would add a tenth to an admission, so that is left for the rare pod that overrides it.
	m.opaque = s.opaque.numbers
	if indexEnv(s.env, proxyPrefix+opaqueVariable) >= 0 {
		m.opaque, _ = ParsePorts(m.variable(opaqueVariable))
	}
	if !s.native {
		m.proxyAt = len(p.Spec.InitContainers)
		if !s.config.CNIEnabled {
			m.redirectAt = m.proxyAt
		}
	}
	return m
}

// readMeshedPod returns nil if the pod has no proxy.
func readMeshedPod(typed *corev1.Pod) *meshedPod {
	proxy, spec := ProxyContainer(&typed.Spec), &podSpec{}
	if proxy == nil || json.Unmarshal(marshal(typed.Spec), spec) != nil {
		return nil
	}
	m := &meshedPod{spec: spec, annotations: typed.Annotations, env: proxy.Env, native: proxy.RestartPolicy != nil, uid: -1, gid: -1}
	m.readPolicy()
	m.opaque, _ = ParsePorts(m.variable(opaqueVariable))
	m.ports = Ports{
		Inbound: m.listenPort("INBOUND_LISTEN_ADDR"), Outbound: m.listenPort("OUTBOUND_LISTEN_ADDRS"),
		Control: m.listenPort("CONTROL_LISTEN_ADDR"), Admin: m.listenPort("ADMIN_LISTEN_ADDR"),
	}
	m.readRedirection(&typed.Spec)
	if hooks := proxy.Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.Exec != nil && len(hooks.PreStop.Exec.Command) == 2 {
		m.waitBeforeExit, _ = seconds.parse(hooks.PreStop.Exec.Command[1])
	}
	m.ready = slices.ContainsFunc(typed.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	statuses := slices.Concat(typed.Status.InitContainerStatuses, typed.Status.ContainerStatuses)
	m.proxyReady = slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool { return c.Name == ProxyContainerName && c.Ready })
	m.removeSidecar()
	return m
}

func (m *meshedPod) variable(name string) string {
	for i := range m.env {
		if short, ours := strings.CutPrefix(m.env[i].Name, proxyPrefix); ours && short == name {
			return m.env[i].Value
		}
	}
	return ""
}

func (m *meshedPod) readPolicy() {
	m.policy = m.variable("INBOUND_DEFAULT_POLICY")
	if i := indexEnv(m.env, names.EnvPolicy); i >= 0 {
		m.policy = m.env[i].Value
	}
	m.requireIdentity, _ = ParsePorts(m.variable("INBOUND_PORTS_REQUIRE_IDENTITY"))
}

// policyChosen reports whether an annotation chose the policy. An earlier injector recorded no source.
func (m *meshedPod) policyChosen() bool {
	if i := indexEnv(m.env, names.EnvPolicySource); i >= 0 {
		return m.env[i].Value == names.PolicyFromAnnotation
	}
	return m.annotations[AnnotationDefaultInboundPolicy] == m.policy
}

func (m *meshedPod) listenPort(name string) int32 {
	first, _, _ := strings.Cut(m.variable(name), ",")
	address, _ := netip.ParseAddrPort(first)
	return int32(address.Port())
}

// readRedirection takes what bypasses the proxy from the init container's arguments, or else from where the CNI plugin does.
func (m *meshedPod) readRedirection(spec *corev1.PodSpec) {
	setting := func(_, annotation string) string { return m.annotations[annotation] }
	if i := slices.IndexFunc(spec.InitContainers, func(c corev1.Container) bool { return c.Name == names.InitContainer }); i >= 0 {
		args := spec.InitContainers[i].Args
		setting = func(option, _ string) string {
			if at := slices.Index(args, option); at >= 0 && at+1 < len(args) {
				return args[at+1]
			}
			return ""
		}
	}
	m.skipInbound, _ = ParsePorts(setting("--inbound-ports-to-ignore", AnnotationSkipInboundPorts))
	m.skipsSubnets = setting("--subnets-to-ignore", keySkipSubnets) != ""
	m.runsSysctl = setting("--timeout-close-wait-secs", "") != ""
	if uid, err := userID.parse(setting("--proxy-uid", keyUID)); err == nil {
		m.uid = uid
	}
	if gid, err := groupID.parse(setting("--proxy-gid", keyGID)); err == nil {
		m.gid = gid
	}
}

// removeSidecar leaves the pod's own containers, and notes where the sidecar's were.
func (m *meshedPod) removeSidecar() {
	record, own := readUndo(m.annotations), 0
	for _, c := range m.spec.InitContainers {
		switch {
		case c.Name == names.InitContainer:
			m.redirectAt = own
		case c.Name == ProxyContainerName:
			m.proxyAt = own
		case !record.injected(c):
			own++
		}
	}
	if !m.native {
		m.proxyAt = own
	}
	m.guaranteed = true
	for c := range m.spec.all {
		m.guaranteed = m.guaranteed && (!record.injected(*c) || c.Resources.guaranteed())
	}
	m.spec.InitContainers = slices.DeleteFunc(m.spec.InitContainers, record.injected)
	m.spec.Containers = slices.DeleteFunc(m.spec.Containers, record.injected)
}

// redirected yields the pod's own containers whose traffic goes to a running proxy.
func (m *meshedPod) redirected(yield func(*container) bool) {
	index := 0
	for c := range m.spec.all {
		if index++; (index > m.proxyAt || c.isSidecar()) && !yield(c) {
			return
		}
	}
}

// proxied reports whether the proxy takes the connections to a port of the application.
func (m *meshedPod) proxied(port int32) bool {
	return isPort(port) && !m.skipInbound.Contains(port) && m.ports.keyOf(port) == ""
}

// refusal names the setting that keeps unmeshed clients, such as the kubelet, from a port. It is empty if they may call.
func (m *meshedPod) refusal(port int32) string {
	for _, policy := range []string{m.policy, m.installPolicy} {
		if policy == "deny" || strings.HasSuffix(policy, "-authenticated") {
			return "the policy " + policy
		}
	}
	if m.requireIdentity.Contains(port) {
		return strings.TrimPrefix(AnnotationRequireIdentity, prefix)
	}
	return ""
}

func (c *container) isSidecar() bool { return c.RestartPolicy == corev1.RestartPolicyAlways }

// port returns the port of the pod that a probe or a hook dials, or 0 if it dials none.
func (c *container) port(target probeTarget) int32 {
	if target.Host != "" {
		return 0
	}
	for _, declared := range c.Ports {
		if declared.Name != "" && declared.Name == target.Port.StrVal {
			return declared.ContainerPort
		}
	}
	return target.Port.IntVal
}

func (c *container) probes(yield func(field string, p *probe) bool) {
	fields := [...]string{"startupProbe", "readinessProbe", "livenessProbe"}
	for i, p := range [...]*probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
		if p != nil && !yield(fields[i], p) {
			return
		}
	}
}
