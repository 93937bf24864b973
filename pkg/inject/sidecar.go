package inject

import (
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/linkerd/internal/names"
)

const (
	programs    = "/usr/lib/linkerd/"
	identityDir = "/var/run/linkerd/identity/end-entity"
	tokenDir    = "/var/run/secrets/tokens"
	nobody      = 65534
)

func itoa[T int32 | int64](number T) string { return strconv.FormatInt(int64(number), 10) }

// base returns what every added container has.
func (s *settings) base(name string, user int64) *corev1.Container {
	return &corev1.Container{
		Name: name, Image: s.image.Name + ":" + s.image.Version, ImagePullPolicy: s.pullPolicy,
		Resources:                s.resources(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: &user, RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
}

func (s *settings) resources() (requirements corev1.ResourceRequirements) {
	put := func(list *corev1.ResourceList, name corev1.ResourceName, amount *resource.Quantity) {
		if amount == nil {
			return
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name] = amount.DeepCopy()
	}
	for name, b := range map[corev1.ResourceName]bounds{corev1.ResourceCPU: s.cpu, corev1.ResourceMemory: s.memory, corev1.ResourceEphemeralStorage: s.storage} {
		put(&requirements.Requests, name, b.request)
		put(&requirements.Limits, name, b.limit)
	}
	return requirements
}

// proxyContainer returns all of the proxy but its variables.
func (s *settings) proxyContainer() *corev1.Container {
	probe := func(path string, delay int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:        corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(s.ports.Admin)}},
			InitialDelaySeconds: delay,
		}
	}
	c := s.base(ProxyContainerName, s.uid)
	if s.gid >= 0 {
		c.SecurityContext.RunAsGroup = &s.gid
	}
	c.Ports = []corev1.ContainerPort{{Name: "linkerd-proxy", ContainerPort: s.ports.Inbound}, {Name: "linkerd-admin", ContainerPort: s.ports.Admin}}
	c.VolumeMounts = []corev1.VolumeMount{{Name: identityVolume, MountPath: identityDir}, {Name: tokenVolume, MountPath: tokenDir, ReadOnly: true}}
	if s.config.Proxy.Tracing.Enabled {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: podInfoVolume, MountPath: podInfoDir, ReadOnly: true})
	}
	c.LivenessProbe, c.ReadinessProbe = probe("/live", 10), probe("/ready", 2)
	if s.await {
		// The kubelet probes readiness only once the wait is over. A probe that it skips as too early may not come again for ten seconds.
		c.ReadinessProbe.InitialDelaySeconds = 0
	}
	if s.native {
		c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}
	if s.await && !s.awaitsByHook() {
		c.StartupProbe = probe("/ready", 0)
		c.StartupProbe.PeriodSeconds, c.StartupProbe.FailureThreshold = 1, 120
	}
	c.Lifecycle = s.lifecycle()
	return c
}

// awaitsByHook is always true of a classic sidecar that waits, since no probe of one container holds back another.
func (s *settings) awaitsByHook() bool { return s.await && (!s.native || s.awaitMode == AwaitHook) }

func (s *settings) lifecycle() *corev1.Lifecycle {
	run := func(command ...string) *corev1.LifecycleHandler {
		return &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}
	}
	var hooks corev1.Lifecycle
	if s.awaitsByHook() {
		// The first try usually comes just before the proxy is ready, and by default the next would come a second later.
		hooks.PostStart = run(programs+"linkerd-await", "--timeout=2m", "--port="+itoa(s.ports.Admin), "--backoff=25ms")
	}
	if !s.native && s.waitBeforeExit > 0 {
		hooks.PreStop = run("/bin/sleep", itoa(s.waitBeforeExit))
	}
	if hooks == (corev1.Lifecycle{}) {
		return nil
	}
	return new(hooks)
}

// initContainer redirects the pod's traffic to the proxy.
func (s *settings) initContainer() *corev1.Container {
	c := s.base(names.InitContainer, nobody)
	c.Command = []string{programs + "linkerd2-proxy-init"}
	if s.config.ProxyInit.IptablesMode == "nft" {
		c.Args = []string{"--firewall-bin-path", "iptables-nft", "--firewall-save-bin-path", "iptables-nft-save"}
	}
	c.Args = append(c.Args, "--ipv6="+strconv.FormatBool(s.config.ProxyInit.IPv6))
	option := func(name, value string) {
		if value != "" {
			c.Args = append(c.Args, name, value)
		}
	}
	option("--incoming-proxy-port", itoa(s.ports.Inbound))
	option("--outgoing-proxy-port", itoa(s.ports.Outbound))
	option("--proxy-uid", itoa(s.uid))
	if s.gid >= 0 {
		option("--proxy-gid", itoa(s.gid))
	}
	option("--inbound-ports-to-ignore", s.skipInbound.with(s.ports.Control, s.ports.Admin).String())
	option("--outbound-ports-to-ignore", s.skipOutbound.String())
	option("--subnets-to-ignore", s.skipSubnets)
	c.VolumeMounts = []corev1.VolumeMount{{Name: lockVolume, MountPath: "/run"}}

	security, chosen := c.SecurityContext, s.config.ProxyInit
	security.RunAsUser, security.RunAsGroup = initUser(chosen.RunAsUser), initUser(chosen.RunAsGroup)
	security.Capabilities.Add = []corev1.Capability{"NET_ADMIN", "NET_RAW"}
	if s.closeWait > 0 {
		option("--timeout-close-wait-secs", itoa(int64(min(math.Ceil(s.closeWait.Seconds()), math.MaxInt32/1000))))
	}
	// Only root in a privileged container can write the sysctl of that timeout.
	if chosen.RunAsRoot || s.closeWait > 0 {
		runAsRoot(security)
	}
	if chosen.Privileged || s.closeWait > 0 {
		makePrivileged(security)
	}
	return c
}

// validatorContainer holds the pod back unless the CNI plugin has redirected its traffic.
func (s *settings) validatorContainer() *corev1.Container {
	// It must not share the proxy's user or group, whose traffic is left alone.
	free := func(chosen int64) *int64 {
		id, step := initUser(chosen), int64(-1)
		// A cluster that limits users allows a range, and people choose from its start.
		if id != nil && *id != nobody && *id < math.MaxInt32-2 {
			step = 1
		}
		for id != nil && (*id == s.uid || *id == s.gid) {
			*id += step
		}
		return id
	}
	// The targets are reserved for documentation, so a connection that is not redirected reaches nobody.
	listen, target, port := "0.0.0.0:", "192.0.2.2:", int32(1404)
	if s.config.ProxyInit.IPv6 {
		listen, target = "[::]:", "[2001:db8::2]:"
	}
	if s.skipOutbound.Contains(port) {
		port = s.skipOutbound.firstGap()
	}
	c := s.base(names.ValidatorContainer, nobody)
	c.SecurityContext.RunAsUser, c.SecurityContext.RunAsGroup = free(s.config.ProxyInit.RunAsUser), free(s.config.ProxyInit.RunAsGroup)
	c.Command = []string{programs + "linkerd2-network-validator"}
	c.Args = []string{"--listen-addr", listen + itoa(s.ports.Outbound), "--connect-addr", target + itoa(port), "--timeout", "10s"}
	return c
}

func (s *settings) debugContainer() *corev1.Container {
	return &corev1.Container{
		Name: names.DebugContainer, Image: s.debugImage.Name + ":" + s.debugImage.Version, ImagePullPolicy: s.debugPullPolicy,
		Resources:                s.resources(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		// Capturing packets takes root, whatever the pod's own security context says.
		SecurityContext: &corev1.SecurityContext{RunAsUser: new(int64(0)), RunAsNonRoot: new(false)},
	}
}

func volumes() (lock, key, token corev1.Volume) {
	lock.Name, lock.EmptyDir = lockVolume, &corev1.EmptyDirVolumeSource{}
	key.Name, key.EmptyDir = identityVolume, &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}
	token.Name, token.Projected = tokenVolume, &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{
		ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: tokenVolume, Audience: "identity.l5d.io", ExpirationSeconds: new(int64(86400))},
	}}}
	return lock, key, token
}
