package catalog

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/meshpod"
)

const (
	// ReleaseHold is how long an address stays with a meshed pod or a Service that has gone, unless another takes it.
	// Its next holder may be running before the API says so, and must not be called in plaintext meanwhile.
	ReleaseHold = 30 * time.Second
	// StartingTime is how long a pod without an address counts as about to get one.
	// Past it the pod is stuck, as on a missing volume, and must not go on delaying other people's connections.
	StartingTime = time.Minute
)

// A Holder is the pod or the Service behind an address. Both are nil if it is unknown.
type Holder struct {
	Pod     *meshpod.Pod
	Service *Service
}

type release struct {
	holder Holder
	at     time.Time
}

// followAddresses keeps what the indexes cannot say: which addresses were just given up, and which are about to be taken.
func (s *shard) followAddresses() {
	s.pods.Observe(func(key Key, old, current *meshpod.Pod) {
		if old.Meshed() {
			s.release(Holder{Pod: old}, old.IPs)
		}
		if current != nil {
			for _, ip := range current.IPs {
				delete(s.released, ip)
				s.podBlocks[blockOf(ip)] = true
			}
		}
		if !isUnplaced(current) {
			delete(s.unplaced, key)
		} else if !isUnplaced(old) {
			s.unplaced[key] = s.options.Clock.Now()
		}
	})
	s.services.Observe(func(_ Key, old, current *Service) {
		if old != nil {
			s.release(Holder{Service: old}, old.IPs)
		}
		if current != nil {
			for _, ip := range current.IPs {
				delete(s.released, ip)
			}
		}
	})
}

func isUnplaced(p *meshpod.Pod) bool {
	return p.Meshed() && p.Scheduled && !p.Terminating && len(p.IPs) == 0
}

// blockOf returns the range that network plugins commonly give to one node.
func blockOf(ip netip.Addr) netip.Prefix {
	if ip.Is4() {
		return netip.PrefixFrom(ip, 24).Masked()
	}
	return netip.PrefixFrom(ip, 64).Masked()
}

func (s *shard) release(holder Holder, ips []netip.Addr) {
	for _, ip := range ips {
		s.released[ip] = release{holder, s.options.Clock.Now()}
	}
}

func (s *shard) expireReleases() {
	for ip, release := range s.released {
		if s.options.Clock.Since(release.at) >= ReleaseHold {
			delete(s.released, ip)
			s.options.Hub.Changed(feed.TopicOf(ip))
		}
	}
}

// At returns who holds an address, and where a connection to it ends up: only a host port leads elsewhere.
func (v View) At(addr netip.AddrPort) (Holder, netip.AddrPort) {
	ip := addr.Addr()
	var pod, published *meshpod.Pod
	var last release
	for _, s := range v.shards {
		if !s.Usable() {
			continue
		}
		if services := s.servicesAt.Get(v.tracker, ip); len(services) > 0 {
			return Holder{Service: services[len(services)-1]}, addr
		}
		for _, candidate := range s.podsAt.Get(v.tracker, ip) {
			if slices.Contains(candidate.IPs, ip) {
				pod = likelier(pod, candidate)
			} else if candidate.HostPorts[addr].IsValid() {
				published = likelier(published, candidate)
			}
		}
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

// likelier picks between pods whose status shows the same address; best may be nil. Between two that both seem alive
// the meshed one wins, as a wrong guess then fails a handshake instead of sending plaintext.
func likelier(best, pod *meshpod.Pod) *meshpod.Pod {
	if best == nil || cmp.Or(
		prefer(!pod.Terminating, !best.Terminating), prefer(pod.Meshed(), best.Meshed()),
		cmp.Compare(pod.Started, best.Started), cmp.Compare(pod.UID, best.UID),
	) > 0 {
		return pod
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
	for _, s := range v.shards {
		if !s.Settled() {
			return true
		}
		for _, since := range s.unplaced {
			if s.options.Clock.Since(since) < StartingTime {
				return true
			}
		}
	}
	return false
}

// PodsHaveIPv4 reports whether any pod has had an IPv4 address.
func (v View) PodsHaveIPv4() bool {
	for _, s := range v.shards {
		for block := range s.podBlocks {
			if block.Addr().Is4() {
				return true
			}
		}
	}
	return false
}

// AmongPods reports whether a pod has had an address in the same block as ip.
func (v View) AmongPods(ip netip.Addr) bool {
	return slices.ContainsFunc(v.shards, func(s *shard) bool { return s.podBlocks[blockOf(ip)] })
}
