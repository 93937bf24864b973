package destination

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"example.com/linkerd/controller/internal/destination/catalog"
)

// maxAliases bounds a chain of ExternalName Services, which may be a loop.
const maxAliases = 8

// A transport says how a client's proxy reaches an endpoint.
type transport uint8

const (
	plaintext transport = iota
	// directTLS is for the proxy's own ports, which traffic is not redirected from.
	directTLS
	meshHTTP
	meshOpaque
)

// An endpoint is everything that a proxy is told about one address.
type endpoint struct {
	addr        netip.AddrPort
	workload    *catalog.Workload
	transport   transport
	inboundPort uint16
}

// equal ignores changes to a pod that a proxy is not told about.
func (e endpoint) equal(other endpoint) bool {
	sameWorkload := ptr.Equal(e.workload, other.workload)
	e.workload, other.workload = nil, nil
	return sameWorkload && e == other
}

// newEndpoint describes an address of a pod, or of something else if pod is nil.
func newEndpoint(view catalog.View, pod *catalog.Pod, addr netip.AddrPort) endpoint {
	e := endpoint{addr: addr}
	if pod != nil {
		e.workload = &pod.Workload
	}
	if !pod.Meshed() {
		return e
	}
	switch proxy, port := pod.Proxy, addr.Port(); {
	case port == proxy.AdminPort, port == proxy.ControlPort:
		e.transport = directTLS
	case proxy.Skipped.Contains(int32(port)):
	case opaqueAddress(view, pod, port):
		e.transport, e.inboundPort = meshOpaque, proxy.InboundPort
	default:
		e.transport, e.inboundPort = meshHTTP, proxy.InboundPort
	}
	return e
}

// A candidate is an endpoint that serves.
type candidate struct {
	endpoint
	node     string
	draining bool
}

// A resolution is what a name leads to.
type resolution struct {
	// pending says that DNS has not answered yet.
	pending    bool
	exists     bool
	nodeLocal  bool
	candidates []candidate
}

// usable returns the ready endpoints in order of address. Like kube-proxy, it falls back on those
// that are draining when none is ready.
func (r resolution) usable(clientNode string) []endpoint {
	var ready, draining []endpoint
	for _, c := range r.candidates {
		switch {
		case r.nodeLocal && clientNode != "" && c.node != clientNode:
		case c.draining:
			draining = append(draining, c.endpoint)
		default:
			ready = append(ready, c.endpoint)
		}
	}
	if len(ready) == 0 {
		ready = draining
	}
	// An endpoint may be in two slices while it moves between them.
	slices.SortStableFunc(ready, func(a, b endpoint) int { return cmp.Or(a.addr.Compare(b.addr), cmp.Compare(b.transport, a.transport)) })
	return slices.Clone(slices.CompactFunc(ready, func(a, b endpoint) bool { return a.addr == b.addr }))
}

func (s *server) resolve(view catalog.View, n name) resolution {
	for range maxAliases {
		if !view.Sees(n.service.Namespace) {
			return s.resolveHost(view, s.host(n), n.port)
		}
		service := view.Service(n.service)
		switch {
		case service == nil:
			return resolution{}
		case service.ExternalName == "":
			return s.resolveService(view, service, n)
		}
		alias, inCluster := s.parseName(service.ExternalName, n.port)
		if !inCluster {
			return s.resolveHost(view, service.ExternalName, n.port)
		}
		n = alias
	}
	return resolution{}
}

// resolveHost asks DNS, for a name that the catalog cannot know. Its addresses may still be the mesh's.
func (s *server) resolveHost(view catalog.View, host string, port uint16) resolution {
	ips, answered := s.hosts.lookup(view.Tracker, host)
	found := resolution{pending: !answered, exists: len(ips) > 0}
	for _, ip := range ips {
		holder, addr := view.At(netip.AddrPortFrom(ip, port))
		if holder.Service != nil {
			found.candidates = append(found.candidates, s.resolveService(view, holder.Service, name{port: port}).candidates...)
		} else {
			found.candidates = append(found.candidates, candidate{endpoint: newEndpoint(view, holder.Pod, addr)})
		}
	}
	found.candidates = oneFamily(found.candidates, false)
	return found
}

func (s *server) resolveService(view catalog.View, service *catalog.Service, n name) resolution {
	found := resolution{exists: true, nodeLocal: service.NodeLocal && n.instance == ""}
	for _, slice := range view.Slices(service.Key) {
		port, ok := targetPort(service, slice, n.port)
		if !ok {
			continue
		}
		for _, entry := range slice.Endpoints {
			if !entry.Ready && !entry.Draining || n.instance != "" && !isInstance(entry, n.instance) {
				continue
			}
			pod, ok := podBehind(view, entry)
			if !ok {
				continue
			}
			// The pod says that it is going one controller sooner than the slice does.
			leaving := pod != nil && pod.Terminating && !service.PublishNotReady
			found.candidates = append(found.candidates, candidate{
				endpoint: newEndpoint(view, pod, netip.AddrPortFrom(entry.IP, port)), node: entry.Node, draining: !entry.Ready || leaving,
			})
		}
	}
	// Proxies accept IPv6 only where the install redirects it.
	found.candidates = oneFamily(found.candidates, service.PrimaryIPv6 && s.settings().ProxyInit.IPv6)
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

// isInstance matches the label that cluster DNS gives an endpoint: its hostname, or else its address with dashes.
func isInstance(entry catalog.Endpoint, instance string) bool {
	if entry.Hostname != "" {
		return entry.Hostname == instance
	}
	return strings.NewReplacer(".", "-", ":", "-").Replace(entry.IP.String()) == instance
}

// podBehind returns an endpoint's pod, which is nil if it has none that can be seen. It reports false for an endpoint
// that must be withheld: slices and pods arrive by separate watches, and a guess could send plaintext to a meshed pod.
func podBehind(view catalog.View, entry catalog.Endpoint) (*catalog.Pod, bool) {
	holder := func() *catalog.Pod {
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

// opaqueService reports whether a Service's port is opaque, by its own word or by its pods'.
// One pod speaks for each slice, so that a large Service costs little.
func opaqueService(view catalog.View, service *catalog.Service, number uint16) bool {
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
				if opaqueAddress(view, pod, port) {
					return true
				}
				break
			}
		}
	}
	return false
}

// opaqueAddress reports whether a port is opaque on a pod, or on something else if pod is nil.
func opaqueAddress(view catalog.View, pod *catalog.Pod, port uint16) bool {
	switch {
	case pod == nil:
		return view.OpaqueByDefault(port)
	case pod.Meshed() && port == pod.Proxy.AdminPort:
		return false
	case pod.Opaque.Contains(int32(port)):
		return true
	}
	// A probed port speaks HTTP whatever a Service says, and making it opaque would subject the probes to the port's policy.
	return view.OpaqueByService(pod, port) && !(pod.Meshed() && pod.Proxy.Probed(port))
}
