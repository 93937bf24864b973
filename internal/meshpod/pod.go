// Package meshpod is the one reader of a pod: its workload, its addresses and ports, and the settings of its proxy.
package meshpod

import (
	"cmp"
	"iter"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/serviceport"
	"example.com/linkerd/pkg/inject"
)

const grpcHealthCheck = "/grpc.health.v1.Health/Check"

// Defaults are the install's settings that stand in for what a pod does not say.
type Defaults struct {
	// Namespace is the control plane's. A pod with another's proxy is not meshed.
	Namespace       string
	Ports           inject.Ports
	Opaque, Skipped inject.PortSet
}

// A Workload is what identities and metric labels say of a pod.
type Workload struct {
	types.NamespacedName
	Account string
	// OwnerKind is in lower case. A pod with no controller owns itself.
	OwnerKind, OwnerName string
}

// A Pod is what is kept of a pod that has not finished.
type Pod struct {
	Workload
	UID types.UID
	// IPs is empty for a pod on the host network, which has no address of its own.
	IPs []netip.Addr
	// HostPorts maps addresses on the node to those of a meshed pod.
	HostPorts              map[netip.AddrPort]netip.AddrPort
	Started                int64
	Scheduled, Terminating bool
	Opaque                 inject.PortSet
	// Labels are kept only for a meshed pod, which Servers may select.
	Labels map[string]string
	// Proxy is nil unless the pod is in this control plane's mesh.
	Proxy *Proxy
}

// A Proxy holds the settings of a pod's sidecar.
type Proxy struct {
	InboundPort, AdminPort, ControlPort uint16
	Skipped, RequireIdentity            inject.PortSet
	// Policy is the default inbound policy that the proxy was started with.
	Policy string
	// PolicyChosen says that it came from an annotation, and not from the install.
	PolicyChosen bool
	// Predates says that release 0.1 injected it, whose control plane knew no routes and no appProtocol of HTTP.
	Predates bool
	// Upstream says that upstream Linkerd injected it, and Stable that it is as old as the proxy of stable-2.14.
	Upstream, Stable bool
	Ingress          bool
	// OnlyIPv4 says that the proxy does not listen on the pod's IPv6 address.
	OnlyIPv4 bool
	Probes   []Probe
	// Ports are the TCP ports that the pod's containers declare.
	Ports []Port
	// Watched are the ports whose policy the proxy asks for when it starts, and not when the first call comes.
	Watched inject.PortSet
}

// A Port is a container's port, whose name may be empty.
type Port struct {
	Name   string
	Number uint16
}

// A Probe is a request that the kubelet makes.
type Probe struct {
	Port         uint16
	Method, Path string
	// Host is that of the probe's Host header, without a port. It is empty if the kubelet names the pod's address.
	Host string
}

// Meshed reports whether p is a pod of this mesh. p may be nil.
func (p *Pod) Meshed() bool { return p != nil && p.Proxy != nil }

// Probed reports whether the kubelet sends HTTP or gRPC probes to a port.
func (p *Proxy) Probed(port uint16) bool {
	return slices.ContainsFunc(p.Probes, func(probe Probe) bool { return probe.Port == port })
}

// Addresses returns the pod's own addresses, and those of its node at which it has a host port.
func (p *Pod) Addresses() []netip.Addr {
	all := slices.Clip(p.IPs)
	for host := range p.HostPorts {
		if !slices.Contains(all, host.Addr()) {
			all = append(all, host.Addr())
		}
	}
	return all
}

// Read returns what the mesh needs to know of a pod.
func Read(pod *corev1.Pod, defaults Defaults) *Pod {
	kept := &Pod{
		Workload: Workload{
			NamespacedName: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name},
			Account:        cmp.Or(pod.Spec.ServiceAccountName, "default"),
		},
		UID: pod.UID, Started: cmp.Or(pod.Status.StartTime, &pod.CreationTimestamp).Unix(),
		Scheduled: pod.Spec.NodeName != "", Terminating: pod.DeletionTimestamp != nil,
		Opaque: annotatedPorts(pod, inject.AnnotationOpaquePorts, defaults.Opaque),
	}
	kept.OwnerKind, kept.OwnerName = workload.InMetrics(pod)
	if pod.Spec.HostNetwork {
		return kept
	}
	for _, ip := range pod.Status.PodIPs {
		kept.IPs = AppendIP(kept.IPs, ip.IP)
	}
	if inject.ProxyContainer(&pod.Spec) == nil || pod.Labels[names.LabelNamespace] != defaults.Namespace {
		return kept
	}

	// The environment is what the injector settled. An annotation may be one that it refused, or may have been edited since.
	ports := defaults.Ports
	kept.Proxy = &Proxy{
		InboundPort:     listenPort(pod, "INBOUND", ports.Inbound),
		AdminPort:       listenPort(pod, "ADMIN", ports.Admin),
		ControlPort:     listenPort(pod, "CONTROL", ports.Control),
		Skipped:         skippedPorts(pod, defaults.Skipped),
		RequireIdentity: identityPorts(pod),
		OnlyIPv4:        ListensOnlyOnIPv4(pod),
		Probes:          probes(pod),
		Ports:           declaredPorts(pod),
	}
	kept.Labels = pod.Labels
	kept.Proxy.Watched, _ = inject.ParsePorts(Setting(pod, "INBOUND_PORTS"))
	kept.Proxy.Policy, kept.Proxy.PolicyChosen = defaultPolicy(pod)
	_, recorded := variable(pod, names.EnvPolicySource)
	kept.Proxy.Upstream, kept.Proxy.Stable = Origin(pod)
	kept.Proxy.Predates, kept.Proxy.Ingress = !recorded && !kept.Proxy.Upstream, Setting(pod, "INGRESS_MODE") == "true"
	if text, set := variable(pod, proxyPrefix+"INBOUND_PORTS_DISABLE_PROTOCOL_DETECTION"); set {
		if opaque, err := inject.ParsePorts(text); err == nil {
			kept.Opaque = opaque
		}
	}
	kept.HostPorts = hostPorts(pod, kept.IPs)
	return kept
}

// defaultPolicy returns the policy that a proxy started with, and whether an annotation chose it.
func defaultPolicy(pod *corev1.Pod) (policy string, chosen bool) {
	annotated := pod.Annotations[inject.AnnotationDefaultInboundPolicy]
	policy, _ = variable(pod, names.EnvPolicy)
	policy = cmp.Or(policy, Setting(pod, "INBOUND_DEFAULT_POLICY"), annotated)
	if source, recorded := variable(pod, names.EnvPolicySource); recorded {
		return policy, source == names.PolicyFromAnnotation
	}
	// An earlier injector recorded no source. It took the annotation only if the proxy has the same value.
	return policy, annotated != "" && annotated == policy
}

// identityPorts returns the ports that admit only meshed clients. Annotating a running pod can add to them,
// and a list that cannot be read stands for every port.
func identityPorts(pod *corev1.Pod) inject.PortSet {
	settled := Setting(pod, "INBOUND_PORTS_REQUIRE_IDENTITY")
	annotated := annotatedPorts(pod, inject.AnnotationRequireIdentity, inject.PortSet{}).String()
	if annotated != settled {
		settled = strings.Trim(settled+","+annotated, ",")
	}
	ports, err := inject.ParsePorts(settled)
	if err != nil {
		ports, _ = inject.ParsePorts("1-65535")
	}
	return ports
}

func listenPort(pod *corev1.Pod, listener string, fallback int32) uint16 {
	text := Setting(pod, listener+"_LISTEN_ADDR")
	if addr, err := netip.ParseAddrPort(text); err == nil {
		return addr.Port()
	}
	return uint16(fallback)
}

// ListensOnlyOnIPv4 reports whether a pod's proxy was injected without proxyInit.ipv6.
func ListensOnlyOnIPv4(pod *corev1.Pod) bool {
	addr, err := netip.ParseAddrPort(Setting(pod, "INBOUND_LISTEN_ADDR"))
	return err == nil && addr.Addr().Is4()
}

func annotatedPorts(pod *corev1.Pod, annotation string, fallback inject.PortSet) inject.PortSet {
	if text, ok := pod.Annotations[annotation]; ok {
		if ports, err := inject.ParseNamedPorts(text, &pod.Spec); err == nil {
			return ports
		}
	}
	return fallback
}

// skippedPorts returns what the init container or the CNI plugin was told. An earlier injector told the plugin only by annotation.
func skippedPorts(pod *corev1.Pod, fallback inject.PortSet) inject.PortSet {
	if text, recorded := variable(pod, names.EnvSkipInbound); recorded {
		ports, _ := inject.ParsePorts(text) // A port that is wrongly not skipped fails its handshake, and is never plaintext.
		return ports
	}
	for _, container := range pod.Spec.InitContainers {
		i := slices.Index(container.Args, "--inbound-ports-to-ignore")
		if container.Name == names.InitContainer && i >= 0 && i+1 < len(container.Args) {
			if ports, err := inject.ParsePorts(container.Args[i+1]); err == nil {
				return ports
			}
		}
	}
	return annotatedPorts(pod, inject.AnnotationSkipInboundPorts, fallback)
}

// containers returns the init containers and then the others. They are large, so it copies none.
func containers(pod *corev1.Pod) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

func declaredPorts(pod *corev1.Pod) (ports []Port) {
	for container := range containers(pod) {
		for _, port := range container.Ports {
			if serviceport.IsTCP(port.Protocol) {
				ports = append(ports, Port{port.Name, uint16(port.ContainerPort)})
			}
		}
	}
	return ports
}

func probes(pod *corev1.Pod) []Probe {
	var found []Probe
	for container := range containers(pod) {
		for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
			var request Probe
			switch {
			case probe == nil:
			case probe.GRPC != nil:
				request = Probe{Port: uint16(probe.GRPC.Port), Method: http.MethodPost, Path: grpcHealthCheck}
			case probe.HTTPGet != nil && probe.HTTPGet.Host == "" && probe.HTTPGet.Scheme != corev1.URISchemeHTTPS:
				get := probe.HTTPGet
				request = Probe{containerPort(container, get.Port), http.MethodGet, probePath(get.Path), probeHost(get.HTTPHeaders)}
			}
			if request.Port != 0 && !slices.Contains(found, request) {
				found = append(found, request)
			}
		}
	}
	return found
}

func probeHost(headers []corev1.HTTPHeader) string {
	for _, header := range headers {
		if strings.EqualFold(header.Name, "Host") {
			return (&url.URL{Host: header.Value}).Hostname()
		}
	}
	return ""
}

// probePath returns the path as the kubelet sends it: rooted, escaped and without its query.
func probePath(text string) string {
	parsed, err := url.Parse(text)
	if err != nil {
		parsed = &url.URL{Path: text}
	}
	return "/" + strings.TrimPrefix(parsed.EscapedPath(), "/")
}

func containerPort(container *corev1.Container, port intstr.IntOrString) uint16 {
	for _, declared := range container.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			return uint16(declared.ContainerPort)
		}
	}
	return uint16(port.IntValue())
}

// hostPorts leaves out init containers. The kubelet publishes none of their ports, and the scheduler may give those to another pod.
func hostPorts(pod *corev1.Pod, ips []netip.Addr) map[netip.AddrPort]netip.AddrPort {
	var mapped map[netip.AddrPort]netip.AddrPort
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort == 0 || !serviceport.IsTCP(port.Protocol) {
				continue
			}
			for _, host := range hostAddresses(pod, port) {
				if i := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Is4() == host.Is4() }); i >= 0 {
					if mapped == nil {
						mapped = map[netip.AddrPort]netip.AddrPort{}
					}
					mapped[netip.AddrPortFrom(host, uint16(port.HostPort))] = netip.AddrPortFrom(ips[i], uint16(port.ContainerPort))
				}
			}
		}
	}
	return mapped
}

// hostAddresses returns only addresses that the kubelet reports for its node. The pod's author may write any hostIP,
// such as a database's, and would otherwise receive every meshed client's traffic to it.
func hostAddresses(pod *corev1.Pod, port corev1.ContainerPort) []netip.Addr {
	var node []netip.Addr
	for _, host := range pod.Status.HostIPs {
		node = AppendIP(node, host.IP)
	}
	if bound, err := netip.ParseAddr(port.HostIP); err == nil && !bound.IsUnspecified() {
		return slices.DeleteFunc(node, func(ip netip.Addr) bool { return ip != bound.Unmap() })
	}
	return node
}

// AppendIP adds the address in text to ips, if it is one.
func AppendIP(ips []netip.Addr, text string) []netip.Addr {
	if ip, err := netip.ParseAddr(text); err == nil {
		return append(ips, ip.Unmap())
	}
	return ips
}
