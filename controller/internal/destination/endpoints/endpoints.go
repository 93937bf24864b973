// Package endpoints works out which endpoints a name leads to, and how a proxy reaches each.
package endpoints

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/destination/target"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/pkg/inject"
)

// maxAliases bounds a chain of ExternalName Services, which may be a loop.
const maxAliases = 8

// A transport says how a client's proxy reaches an endpoint.
type transport uint8

const (
	plaintext transport = iota
	// directTLS is for the proxy's own ports, which traffic is not redirected from, and for Prometheus's gateway.
	directTLS
	meshHTTP
	meshOpaque
)

// An Endpoint is everything that a proxy is told about one address.
type Endpoint struct {
	addr        netip.AddrPort
	workload    *meshpod.Workload
	zone        string
	locality    locality
	transport   transport
	inboundPort uint16
	// transparent has the client dial addr itself, and not the inbound port of the pod's proxy.
	transparent bool
}

// Opaque reports whether the endpoint is a meshed pod's opaque port.
func (e Endpoint) Opaque() bool { return e.transport == meshOpaque }

// equal ignores changes to a pod that a proxy is not told about.
func (e Endpoint) equal(other Endpoint) bool {
	sameWorkload := ptr.Equal(e.workload, other.workload)
	e.workload, other.workload = nil, nil
	return sameWorkload && e == other
}

// New describes an address of a pod, or of something else if pod is nil.
func New(view catalog.View, pod *meshpod.Pod, addr netip.AddrPort) Endpoint {
	e := Endpoint{addr: addr}
	if pod != nil {
		e.workload = &pod.Workload
	}
	if !pod.Meshed() {
		if isPrometheusGateway(view, pod, addr.Port()) {
			e.transport = directTLS
		}
		return e
	}
	switch proxy, port := pod.Proxy, addr.Port(); {
	case port == proxy.AdminPort, port == proxy.ControlPort:
		e.transport = directTLS
	case proxy.Skipped.Contains(int32(port)):
	case OpaqueAddress(view, pod, port):
		e.transport, e.inboundPort = meshOpaque, proxy.InboundPort
	default:
		e.transport, e.inboundPort = meshHTTP, proxy.InboundPort
		// An opaque port is left out, because a proxy does not look for TLS on a connection that is redirected from one.
		e.transparent = view.Settings.Proxy.OutboundTransportMode == inject.TransportTransparent
	}
	return e
}

// A candidate is an endpoint that serves.
type candidate struct {
	Endpoint
	node     string
	hints    *catalog.Hints
	draining bool
}

// A Resolution is what a name leads to.
type Resolution struct {
	// pending says that DNS has not answered yet.
	pending    bool
	exists     bool
	nodeLocal  bool
	candidates []candidate
}

// Usable returns the ready endpoints that a client should use, in order of address. Like kube-proxy, it falls back on those
// that are draining when none is ready.
func (r Resolution) Usable(client Client) []Endpoint {
	serves := func(c candidate) bool { return !r.nodeLocal || client.Node == "" || c.node == client.Node }
	preferred := r.preference(client)
	ready := make([]Endpoint, 0, len(r.candidates))
	var draining []Endpoint
	for _, c := range r.candidates {
		c.locality = localityOf(c.zone, client.Zone)
		switch {
		case !serves(c):
		case c.draining:
			draining = append(draining, c.Endpoint)
		case preferred(c):
			ready = append(ready, c.Endpoint)
		}
	}
	if len(ready) == 0 {
		ready = draining
	}
	// An endpoint may be in two slices while it moves between them.
	slices.SortStableFunc(ready, func(a, b Endpoint) int { return cmp.Or(a.addr.Compare(b.addr), cmp.Compare(b.transport, a.transport)) })
	return slices.Clone(slices.CompactFunc(ready, func(a, b Endpoint) bool { return a.addr == b.addr }))
}

// Resolve returns the endpoints behind a name.
func Resolve(view catalog.View, n target.Name) Resolution {
	for range maxAliases {
		if !view.Sees(n.Service.Namespace) {
			return resolveHost(view, n.Host(view.Settings.ClusterDomain), n.Port)
		}
		service := view.Service(n.Service)
		switch {
		case service == nil:
			return Resolution{}
		case service.ExternalName == "":
			return ResolveService(view, service, n)
		}
		alias, inCluster := target.ParseName(service.ExternalName, n.Port, view.Settings.ClusterDomain)
		if !inCluster {
			return resolveHost(view, service.ExternalName, n.Port)
		}
		n = alias
	}
	return Resolution{}
}

// resolveHost asks DNS, for a name that the catalog cannot know. Its addresses may still be the mesh's.
func resolveHost(view catalog.View, host string, port uint16) Resolution {
	ips, answered := view.LookUp(host)
	found := Resolution{pending: !answered, exists: len(ips) > 0}
	for _, ip := range ips {
		holder, addr := view.At(netip.AddrPortFrom(ip, port))
		if holder.Service != nil {
			found.candidates = append(found.candidates, ResolveService(view, holder.Service, target.Name{Port: port}).candidates...)
		} else {
			found.candidates = append(found.candidates, candidate{Endpoint: New(view, holder.Pod, addr)})
		}
	}
	// A name outside the cluster often has addresses of both families, and IPv4 is the likelier to be routed wherever pods have it.
	found.candidates = oneFamily(found.candidates, view.Settings.ProxyInit.IPv6 && !view.PodsHaveIPv4())
	return found
}

// ResolveService is Resolve for a Service that is already in hand.
func ResolveService(view catalog.View, service *catalog.Service, n target.Name) Resolution {
	found := Resolution{exists: true, nodeLocal: service.NodeLocal && n.Instance == ""}
	for _, slice := range view.Slices(service.Key) {
		port, ok := targetPort(service, slice, n.Port)
		if !ok {
			continue
		}
		if n.Instance == "" {
			found.candidates = slices.Grow(found.candidates, len(slice.Endpoints))
		}
		for _, entry := range slice.Endpoints {
			if !entry.Ready && !entry.Draining || n.Instance != "" && !isInstance(entry, n.Instance) {
				continue
			}
			pod, ok := podBehind(view, entry)
			if !ok {
				continue
			}
			// The pod says that it is going one controller sooner than the slice does.
			leaving := pod != nil && pod.Terminating && !service.PublishNotReady
			e := New(view, pod, netip.AddrPortFrom(entry.IP, port))
			e.zone = entry.Zone
			found.candidates = append(found.candidates, candidate{Endpoint: e, node: entry.Node, hints: entry.Hints, draining: !entry.Ready || leaving})
		}
	}
	// Only the header on the inbound port tells the pod's proxy not to wait for the first bytes of what this Service calls opaque.
	if port, _ := service.Port(n.Port); port.Opaque {
		for i := range found.candidates {
			found.candidates[i].transparent = false
		}
	}
	// Proxies accept IPv6 only where the install redirects it.
	found.candidates = oneFamily(found.candidates, service.PrimaryIPv6 && view.Settings.ProxyInit.IPv6)
	if view.Settings.ProxyInit.IPv6 {
		reachOlderProxies(view, found.candidates)
	}
	return found
}

// targetPort maps a Service's port to that of a slice's endpoints. A headless Service need not declare its ports.
func targetPort(service *catalog.Service, slice *catalog.Slice, number uint16) (uint16, bool) {
	declared, ok := service.Port(number)
	if !ok {
		return number, len(service.IPs) == 0
	}
	for _, port := range slice.Ports {
		if port.Name == declared.Name {
			return port.Number, true
		}
	}
	return 0, false
}

// isInstance matches the label that cluster DNS gives an Endpoint: its hostname, or else its address with dashes.
func isInstance(entry catalog.Endpoint, instance string) bool {
	if entry.Hostname != "" {
		return entry.Hostname == instance
	}
	return strings.NewReplacer(".", "-", ":", "-").Replace(entry.IP.String()) == instance
}

// podBehind returns an endpoint's pod, which is nil if it has none that can be seen. It reports false for an endpoint
// that must be withheld: slices and pods arrive by separate watches, and a guess could send plaintext to a meshed pod.
func podBehind(view catalog.View, entry catalog.Endpoint) (*meshpod.Pod, bool) {
	holder := func() *meshpod.Pod {
		holder, _ := view.At(netip.AddrPortFrom(entry.IP, 0))
		return holder.Pod
	}
	if entry.Pod == (catalog.Key{}) || !view.Sees(entry.Pod.Namespace) {
		return holder(), true
	}
	pod := view.Pod(entry.Pod)
	if pod == nil || entry.UID != "" && entry.UID != pod.UID {
		return nil, false
	}
	return pod, pod.Meshed() || !holder().Meshed()
}

// oneFamily keeps a dual-stack pod from being counted twice.
func oneFamily(candidates []candidate, ipv6 bool) []candidate {
	other := func(c candidate) bool { return c.addr.Addr().Is6() != ipv6 }
	if !slices.ContainsFunc(candidates, func(c candidate) bool { return !other(c) }) {
		return candidates
	}
	return slices.DeleteFunc(candidates, other)
}

// reachOlderProxies gives its IPv4 address to each pod that was injected before proxyInit.ipv6 was set, as its proxy listens on no other.
func reachOlderProxies(view catalog.View, candidates []candidate) {
	for i := range candidates {
		c := &candidates[i]
		if c.transport == plaintext || !c.addr.Addr().Is6() {
			continue
		}
		if pod := view.Pod(c.workload.NamespacedName); pod.Meshed() && pod.Proxy.OnlyIPv4 {
			if at := slices.IndexFunc(pod.IPs, netip.Addr.Is4); at >= 0 {
				c.addr = netip.AddrPortFrom(pod.IPs[at], c.addr.Port())
			}
		}
	}
}

// OpaqueService reports whether a Service's port is opaque, by its own word or by its pods'.
// One pod speaks for each slice, so that a large Service costs little.
func OpaqueService(view catalog.View, service *catalog.Service, number uint16) bool {
	if port, _ := service.Port(number); port.Opaque {
		return true
	}
	for _, slice := range view.Slices(service.Key) {
		port, ok := targetPort(service, slice, number)
		if !ok {
			continue
		}
		for _, entry := range slice.Endpoints {
			if pod, ok := podBehind(view, entry); ok {
				if OpaqueAddress(view, pod, port) {
					return true
				}
				break
			}
		}
	}
	return false
}

// OpaqueAddress reports whether a port is opaque on a pod, or on something else if pod is nil.
func OpaqueAddress(view catalog.View, pod *meshpod.Pod, port uint16) bool {
	switch {
	case pod == nil:
		return view.Settings.OpaqueByDefault(port)
	case pod.Meshed():
		return authz.Opaque(view, pod, port, MarkedOpaque(view, pod, port))
	}
	return MarkedOpaque(view, pod, port)
}

// MarkedOpaque reports whether a pod or its Services say that a port is opaque. A Server may say otherwise.
func MarkedOpaque(view catalog.View, pod *meshpod.Pod, port uint16) bool {
	if pod.Opaque.Contains(int32(port)) {
		return true
	}
	// A probed port speaks HTTP whatever a Service says, and making it opaque would subject the probes to the port's policy.
	return view.OpaqueByService(pod, port) && (!pod.Meshed() || !pod.Proxy.Probed(port))
}
