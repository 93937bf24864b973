package catalog

import (
	"cmp"
	"net/netip"
	"slices"

	"example.com/linkerd/controller/internal/destination/feed"
	"example.com/linkerd/internal/serviceprofile"
)

// A View is the catalog at one moment. Each look-up through it becomes a dependency of the answer being computed.
type View struct {
	*feed.Tracker
	catalog *Catalog
}

// Read computes something from a View. Writers wait meanwhile, so read must not block.
func Read[T any](c *Catalog, tracker *feed.Tracker, read func(View) T) T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	tracker.Depend(scopeTopic{})
	return read(View{tracker, c})
}

func (v View) shard(namespace string) *shard {
	for _, s := range v.catalog.shards {
		if s.covers(namespace) && s.usable() {
			return s
		}
	}
	return nil
}

// Sees reports whether the namespace's objects are known, so that one not found does not exist.
func (v View) Sees(namespace string) bool { return v.shard(namespace) != nil }

// Pod returns a pod, or nil.
func (v View) Pod(key Key) *Pod {
	v.Depend(podTopic(key))
	if s := v.shard(key.Namespace); s != nil {
		return s.pods.records[key]
	}
	return nil
}

// Service returns a Service, or nil.
func (v View) Service(key Key) *Service {
	v.Depend(serviceTopic(key))
	if s := v.shard(key.Namespace); s != nil {
		return s.services.records[key]
	}
	return nil
}

// Slices returns a Service's EndpointSlices.
func (v View) Slices(service Key) []*Slice {
	v.Depend(slicesTopic(service))
	if s := v.shard(service.Namespace); s != nil {
		return s.slicesOf[service]
	}
	return nil
}

// Profile returns a valid ServiceProfile, or nil.
func (v View) Profile(key Key) *serviceprofile.Spec {
	v.Depend(profileTopic(key))
	if s := v.shard(key.Namespace); s != nil {
		return s.profiles.records[key]
	}
	return nil
}

// OpaqueByDefault reports whether the install lists the port as opaque.
func (v View) OpaqueByDefault(port uint16) bool {
	return v.catalog.Settings().opaque.Contains(int32(port))
}

// Scraped reports whether the install has a Prometheus.
func (v View) Scraped() bool { return v.catalog.setup != nil && v.catalog.setup.Viz }

// Scrapers returns the addresses of its pods. They are known only if the control plane's namespace is in the scope.
func (v View) Scrapers() (ips []netip.Addr, known bool) {
	v.Depend(scrapersTopic{})
	s := v.shard(v.catalog.Settings().Namespace)
	if s == nil {
		return nil, false
	}
	for _, pod := range s.scrapers {
		ips = append(ips, pod.IPs...)
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return ips, true
}

// A Holder is the pod or the Service behind an address. Both are nil if it is unknown.
type Holder struct {
	Pod     *Pod
	Service *Service
}

// At returns who holds an address, and where a connection to it ends up: only a host port leads elsewhere.
func (v View) At(addr netip.AddrPort) (Holder, netip.AddrPort) {
	ip := addr.Addr()
	v.Depend(ip)
	var pod, published *Pod
	var last release
	for _, s := range v.catalog.shards {
		if !s.usable() {
			continue
		}
		if service := s.servicesAt[ip]; service != nil {
			return Holder{Service: service}, addr
		}
		pod = likeliest(pod, s.podsAt[netip.AddrPortFrom(ip, 0)])
		published = likeliest(published, s.podsAt[addr])
		if released := s.released[ip]; released.at.After(last.at) {
			last = released
		}
	}
	switch {
	case pod != nil:
		return Holder{Pod: pod}, addr
	case published != nil:
		return Holder{Pod: published}, published.HostPorts[addr]
	}
	return last.holder, addr
}

// likeliest picks among pods whose status shows the same address. Between two that both seem alive
// the meshed one wins, as a wrong guess then fails a handshake instead of sending plaintext.
func likeliest(best *Pod, others []*Pod) *Pod {
	for _, pod := range others {
		if best == nil || cmp.Or(
			prefer(!pod.Terminating, !best.Terminating), prefer(pod.Meshed(), best.Meshed()),
			cmp.Compare(pod.Started, best.Started), cmp.Compare(pod.UID, best.UID),
		) > 0 {
			best = pod
		}
	}
	return best
}

func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// Expecting reports whether an unknown address may yet turn out to be a meshed pod's:
// one is starting and has not reported its address, or a namespace is still being read.
func (v View) Expecting() bool {
	for _, s := range v.catalog.shards {
		if !s.settled() {
			return true
		}
		for _, since := range s.unplaced {
			if v.catalog.clock.Since(since) < StartingTime {
				return true
			}
		}
	}
	return false
}

// AmongPods reports whether a pod has had an address in the same block as ip.
func (v View) AmongPods(ip netip.Addr) bool {
	return slices.ContainsFunc(v.catalog.shards, func(s *shard) bool { return s.podBlocks[blockOf(ip)] })
}
