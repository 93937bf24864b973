package inject

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
)

const annotationExtraNetworks = "k8s.v1.cni.cncf.io/networks"

// A Caveat is a way in which a pod cannot work, or behaves differently, because it has a proxy.
type Caveat struct {
	// Message gives the cause and, after a semicolon, what to do.
	Message string
	// Fatal says that the pod cannot start, become ready or complete. Otherwise it runs, but not as it would without a proxy.
	Fatal bool
}

// Caveats returns those of a pod that has its proxy, such as one read from a cluster, and nil for any other pod.
// It reads the pod's annotations, whole spec and status. installPolicy is the install's current
// [Proxy.DefaultInboundPolicy], which also binds running pods that chose no policy; it may be empty.
func Caveats(pod *corev1.Pod, installPolicy string) []Caveat {
	m := readMeshedPod(pod)
	if m == nil {
		return nil
	}
	if !m.policyChosen() {
		m.installPolicy = installPolicy
	}
	return m.caveats()
}

// A review gathers the caveats of one pod.
type review struct {
	*meshedPod
	found []Caveat
}

func (r *review) add(fatal bool, format string, args ...any) {
	r.found = append(r.found, Caveat{Message: fmt.Sprintf(format, args...), Fatal: fatal})
}

func (r *review) fails(format string, args ...any)   { r.add(true, format, args...) }
func (r *review) differs(format string, args ...any) { r.add(false, format, args...) }

func (m *meshedPod) caveats() []Caveat {
	r := review{meshedPod: m}
	r.checkProxyCanStart()
	r.checkStartOrder()
	r.checkShutdown()
	for c := range m.redirected {
		r.checkProbes(c)
		r.checkHook(c, "postStart", c.Lifecycle.PostStart)
		r.checkHook(c, "preStop", c.Lifecycle.PreStop)
		r.checkPorts(c)
		r.checkUser(c)
	}
	r.checkNetwork()
	if !m.guaranteed && !m.spec.Resources.any() && m.spec.every(requirements.guaranteed) {
		r.differs("the proxy lowers the pod's QoS class from Guaranteed to Burstable; "+
			"set %sproxy-cpu-limit and proxy-memory-limit, with no lower requests", prefix)
	}
	// The webhook passes on only the first few warnings, so those that stop the pod come first.
	if len(r.found) > 1 {
		fatal := slices.DeleteFunc(slices.Clone(r.found), func(c Caveat) bool { return !c.Fatal })
		return append(fatal, slices.DeleteFunc(r.found, func(c Caveat) bool { return c.Fatal })...)
	}
	return r.found
}

func (r *review) checkProxyCanStart() {
	if r.ready || r.proxyReady {
		return
	}
	searchesCluster := func(domain string) bool {
		return strings.HasPrefix(domain, "svc.") || strings.Contains(domain, ".svc.")
	}
	switch {
	case r.spec.DNSPolicy == corev1.DNSDefault:
		r.fails("dnsPolicy Default uses the node's resolver, and unless that knows the cluster's Services the proxy cannot find " +
			"the control plane and never becomes ready; use dnsPolicy ClusterFirst")
	case r.spec.DNSPolicy == corev1.DNSNone && !slices.ContainsFunc(r.spec.DNSConfig.Searches, searchesCluster):
		r.differs("with dnsPolicy None the proxy becomes ready only if dnsConfig.nameservers resolve the cluster's Services; " +
			"list the cluster's DNS server first, or use dnsPolicy ClusterFirst")
	}
	if r.runsSysctl && r.annotations[keyImage] == "" {
		r.differs("the init container runs sysctl for %s, and the stock image is built without it; "+
			"if the pod does not start, remove the annotation or name an image that has sysctl in %s", keyCloseWait, keyImage)
	}
	// Only a pod that relies on the CNI plugin has this variable.
	if users := r.spec.HostUsers; users != nil && !*users && indexEnv(r.env, names.EnvSkipInbound) >= 0 {
		r.fails("the CNI plugin cannot redirect a pod with hostUsers false, so its network is never set up; " +
			"remove hostUsers, or set linkerd.io/inject to disabled")
	}
	// A RuntimeClass may have any name, but these are the ones that the runtimes' own installers give.
	class := r.spec.RuntimeClassName
	if strings.Contains(class, "gvisor") || strings.Contains(class, "runsc") || strings.HasPrefix(class, "kata") {
		r.differs("runtimeClassName %s is a sandbox with its own network stack, where the iptables rules that redirect traffic may fail; "+
			"if the pod does not start, use another runtime or set linkerd.io/inject to disabled", quote(class))
	}
}

// checkStartOrder covers the init containers ahead of the proxy: all of them with a classic sidecar, or one that another webhook adds.
func (r *review) checkStartOrder() {
	advice := "set " + keyNative + " to true"
	if r.native {
		advice = "move it after " + ProxyContainerName
	}
	for i := range r.proxyAt {
		c := &r.spec.InitContainers[i]
		cutOff := i >= r.redirectAt
		switch user := cmp.Or(c.SecurityContext.User, r.spec.SecurityContext.User); {
		case cutOff && c.StartupProbe != nil && r.dialsProxy(c, c.StartupProbe):
			r.fails("the startupProbe of init container %s is redirected to a proxy that starts only after it passes; %s",
				quote(c.Name), advice)
		case user != nil && *user == r.uid:
			// Running as the proxy's user is the usual way to give an early container a network.
		case c.isSidecar():
			r.differs("sidecar %s starts before the proxy and stops after it, and its TCP connections fail while the proxy is away; %s",
				quote(c.Name), advice)
		case cutOff:
			r.differs("init container %s runs after traffic is redirected and before the proxy starts, so its TCP connections fail; %s",
				quote(c.Name), advice)
		case r.refusal(0) != "":
			r.differs("init container %s runs before the proxy, so it has no identity and servers under %s refuse it; %s",
				quote(c.Name), r.refusal(0), advice)
		}
	}
}

func (r *review) dialsProxy(c *container, p *probe) bool {
	return r.proxied(cmp.Or(c.port(p.HTTPGet), c.port(p.GRPC), c.port(p.TCPSocket)))
}

// checkShutdown covers a classic sidecar. The kubelet stops a native one after the application.
func (r *review) checkShutdown() {
	if r.native {
		return
	}
	runsOnce := r.spec.RestartPolicy == corev1.RestartPolicyNever || r.spec.RestartPolicy == corev1.RestartPolicyOnFailure
	if runsOnce && r.variable("SHUTDOWN_ENDPOINT_ENABLED") != "true" {
		r.fails("the pod will not complete while a classic sidecar runs; set %s to true", keyNative)
	}
	grace := *cmp.Or(r.spec.GracePeriod, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	if r.waitBeforeExit > 0 && r.waitBeforeExit >= grace {
		r.differs("the proxy waits %d s before it drains, so the grace period of %d s ends first and its connections are cut; "+
			"raise terminationGracePeriodSeconds or lower %s", r.waitBeforeExit, grace, keyWaitBeforeEnd)
	}
	hooked := slices.IndexFunc(r.spec.Containers, func(c container) bool { return c.Lifecycle.PreStop != nil })
	if hooked >= 0 && r.waitBeforeExit == 0 {
		r.differs("a classic sidecar stops taking connections while the preStop hook of container %s still runs; set %s to true, or set %s",
			quote(r.spec.Containers[hooked].Name), keyNative, keyWaitBeforeEnd)
	}
}

// checkProbes gives at most one caveat of each kind, as a container's probes are usually alike.
func (r *review) checkProbes(c *container) {
	var blind, refused bool
	for field, p := range c.probes {
		if port := c.port(p.TCPSocket); !blind && r.proxied(port) {
			blind = true
			r.differs("the tcpSocket %s of container %s passes even when nothing listens on port %d, as the proxy accepts the connection; "+
				"use an httpGet, grpc or exec probe", field, quote(c.Name), port)
		}
		port := cmp.Or(c.port(p.HTTPGet), c.port(p.GRPC))
		if refused || !r.proxied(port) {
			continue
		}
		if cause, advice := r.unreadable(p, port); cause != "" && r.refusal(port) != "" {
			refused = true
			r.fails("the %s of container %s always fails, as %s refuses the kubelet and the proxy cannot recognise a probe %s; "+
				"%s, or use an exec probe", field, quote(c.Name), r.refusal(port), cause, advice)
		}
	}
}

// unreadable says why the proxy cannot see the path of a request from the kubelet, if it cannot, and how to let it.
func (r *review) unreadable(p *probe, port int32) (cause, advice string) {
	switch {
	case p.HTTPGet.Scheme == corev1.URISchemeHTTPS:
		return "over HTTPS", "probe a plain HTTP port"
	case r.opaque.Contains(port):
		return "on the opaque port " + itoa(port), "leave the port out of " + AnnotationOpaquePorts
	}
	return "", ""
}

func (r *review) checkHook(c *container, field string, hook *probe) {
	if hook == nil {
		return
	}
	port := c.port(hook.HTTPGet)
	if !r.proxied(port) || r.refusal(port) == "" {
		return
	}
	cause, _ := r.unreadable(hook, port)
	for _, p := range c.probes {
		exempt := c.port(p.HTTPGet) == port && p.HTTPGet.Scheme != corev1.URISchemeHTTPS
		if cause == "" && exempt && samePath(p.HTTPGet.Path, hook.HTTPGet.Path) {
			return
		}
	}
	// The kubelet ignores the status of an answer, so only a closed connection fails a hook. That kills a container which is starting.
	r.add(cause != "" && field == "postStart",
		"the httpGet %s hook of container %s never reaches it, as %s refuses the kubelet; use an exec hook",
		field, quote(c.Name), r.refusal(port))
}

func samePath(a, b string) bool {
	a, _, _ = strings.Cut(a, "?")
	b, _, _ = strings.Cut(b, "?")
	return strings.TrimPrefix(a, "/") == strings.TrimPrefix(b, "/")
}

func (r *review) checkPorts(c *container) {
	for _, declared := range c.Ports {
		port := declared.ContainerPort
		switch key := r.ports.keyOf(port); {
		case !isPort(port):
		case !isTCP(declared):
			if r.refusal(port) != "" {
				r.differs("%s port %d of container %s is open to every client in spite of %s, as the proxy carries only TCP; "+
					"restrict it with a NetworkPolicy", declared.Protocol, port, quote(c.Name), r.refusal(port))
			}
		case key == keyControlPort:
			r.differs("container %s declares port %d, which is kept for the proxy, so traffic to it bypasses the mesh; "+
				"move the proxy with %s", quote(c.Name), port, key)
		case key != "":
			r.add(!r.ready, "container %s declares port %d, which is the proxy's, so it cannot listen there; move the proxy with %s",
				quote(c.Name), port, key)
		case serverFirst(declared) != "" && r.proxied(port) && !r.opaque.Contains(port):
			r.differs("port %d of container %s looks like %s, where the server speaks first, so each connection stalls for 10 s "+
				"unless a Service marks the port as opaque; add it to %s", port, quote(c.Name), serverFirst(declared), AnnotationOpaquePorts)
		}
	}
}

// serverFirst names the port's protocol if, by its usual number or name, its client waits for a greeting.
func serverFirst(port corev1.ContainerPort) string {
	for _, known := range [...]struct {
		protocol string
		number   int32
	}{{"FTP", 21}, {"SMTP", 25}, {"POP3", 110}, {"IMAP", 143}, {"SMTP", 587}, {"MySQL", 3306}, {"NATS", 4222}, {"VNC", 5900}} {
		if port.ContainerPort == known.number && !strings.HasPrefix(port.Name, "http") || strings.EqualFold(port.Name, known.protocol) {
			return known.protocol
		}
	}
	return ""
}

func (r *review) checkUser(c *container) {
	if user := cmp.Or(c.SecurityContext.User, r.spec.SecurityContext.User); user != nil && *user == r.uid {
		r.differs("container %s runs as the proxy's user %d, so its outbound traffic bypasses the mesh; change that or %s",
			quote(c.Name), r.uid, keyUID)
	}
	// The iptables rules never exempt the group 0.
	if group := cmp.Or(c.SecurityContext.Group, r.spec.SecurityContext.Group); group != nil && *group == r.gid && r.gid > 0 {
		r.differs("container %s runs in the proxy's group %d, so its outbound traffic bypasses the mesh; change that or %s",
			quote(c.Name), r.gid, keyGID)
	}
}

func (r *review) checkNetwork() {
	for c := range r.spec.all {
		added := c.SecurityContext.Capabilities.Add
		if slices.Contains(added, "NET_ADMIN") || slices.Contains(added, "ALL") {
			r.differs("container %s has NET_ADMIN, and routes or iptables rules that it sets can undo the redirection to the proxy; "+
				"drop the capability, or set linkerd.io/inject to disabled if the pod is a VPN or a router", quote(c.Name))
		}
	}
	if r.annotations[annotationExtraNetworks] != "" && !r.skipsSubnets {
		r.differs("the proxy refuses TCP connections to the addresses that %s adds; list those networks in %s",
			annotationExtraNetworks, keySkipSubnets)
	}
}
