package catalog

import (
	"context"
	"net/netip"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/serviceprofile"
)

// ReleaseHold is how long an address stays with a meshed pod or a Service that has gone, unless another takes it.
// Its next holder may be running before the API says so, and must not be called in plaintext meanwhile.
const ReleaseHold = 30 * time.Second

// StartingTime is how long a pod without an address counts as about to get one.
// Past it the pod is stuck, as on a missing volume, and must not go on delaying other people's connections.
const StartingTime = time.Minute

// The topics that answers depend on, besides netip.Addr for whoever holds an address.
type (
	podTopic      Key
	serviceTopic  Key
	slicesTopic   Key
	profileTopic  Key
	scrapersTopic struct{}
	scopeTopic    struct{}
)

type syncState int

const (
	pending syncState = iota
	refused
	synced
)

// A table holds the records of one resource. Records are never modified, only replaced.
type table[T any] struct {
	records map[Key]*T
	state   syncState
	// behind says that the records were complete once, and that no watch keeps them current.
	behind bool
	// changed updates the indexes. Either record may be nil.
	changed func(key Key, old, current *T)
}

func newTable[T any](changed func(key Key, old, current *T)) *table[T] {
	return &table[T]{records: map[Key]*T{}, changed: changed}
}

// set stores a record, or deletes it if it is nil. Most changes to an object touch nothing that is kept, and end here.
func (t *table[T]) set(key Key, record *T) {
	old := t.records[key]
	if reflect.DeepEqual(old, record) {
		return
	}
	if record == nil {
		delete(t.records, key)
	} else {
		t.records[key] = record
	}
	t.changed(key, old, record)
}

func (t *table[T]) replace(records map[Key]*T) {
	for key := range t.records {
		if records[key] == nil {
			t.set(key, nil)
		}
	}
	for key, record := range records {
		t.set(key, record)
	}
}

// A shard holds one watched namespace, or all of them. The catalog's lock guards it.
type shard struct {
	catalog   *Catalog
	namespace string
	// settings are those under which the records are made.
	settings *Settings
	stop     context.CancelFunc
	// retired is when the shard left the scope; it is zero while it is wanted.
	retired time.Time

	pods     *table[Pod]
	services *table[Service]
	slices   *table[Slice]
	profiles *table[serviceprofile.Spec]

	// podsAt has port 0 for a pod's own address.
	podsAt     map[netip.AddrPort][]*Pod
	servicesAt map[netip.Addr]*Service
	released   map[netip.Addr]release
	slicesOf   map[Key][]*Slice
	scrapers   []*Pod
	// slicesListing and opaquePorts are keyed by pod.
	slicesListing map[Key][]*Slice
	opaquePorts   map[Key][]uint16
	// unplaced holds the meshed pods that are on a node and have not reported an address, and since when.
	unplaced map[Key]time.Time
	// podBlocks holds every block of addresses in which a pod has been seen.
	podBlocks map[netip.Prefix]bool
}

type release struct {
	holder Holder
	at     time.Time
}

func newShard(catalog *Catalog, namespace string) *shard {
	s := &shard{
		catalog: catalog, namespace: namespace, settings: catalog.Settings(),
		unplaced: map[Key]time.Time{}, podBlocks: map[netip.Prefix]bool{},
		podsAt: map[netip.AddrPort][]*Pod{}, servicesAt: map[netip.Addr]*Service{},
		released: map[netip.Addr]release{}, slicesOf: map[Key][]*Slice{},
		slicesListing: map[Key][]*Slice{}, opaquePorts: map[Key][]uint16{},
	}
	s.pods, s.services, s.slices = newTable(s.podChanged), newTable(s.serviceChanged), newTable(s.sliceChanged)
	s.profiles = newTable(func(key Key, _, _ *serviceprofile.Spec) { catalog.hub.Changed(profileTopic(key)) })
	return s
}

// settled reports whether the API server has answered every first list, if only with a refusal.
func (s *shard) settled() bool {
	return s.pods.state != pending && s.services.state != pending && s.slices.state != pending && s.profiles.state != pending
}

// usable reports whether answers may come from the shard. It can do without ServiceProfiles.
func (s *shard) usable() bool {
	return s.pods.state == synced && s.services.state == synced && s.slices.state == synced && s.profiles.state != pending
}

func (s *shard) covers(namespace string) bool {
	return s.namespace == corev1.NamespaceAll || s.namespace == namespace
}

func (s *shard) podChanged(key Key, old, current *Pod) {
	hub := s.catalog.hub
	for _, addr := range old.claims() {
		remove(s.podsAt, addr, old)
		if addr.Port() == 0 && old.Meshed() {
			s.released[addr.Addr()] = release{Holder{Pod: old}, s.catalog.clock.Now()}
		}
		hub.Changed(addr.Addr())
	}
	for _, addr := range current.claims() {
		s.podsAt[addr] = append(s.podsAt[addr], current)
		if addr.Port() == 0 {
			delete(s.released, addr.Addr())
			s.podBlocks[blockOf(addr.Addr())] = true
		}
		hub.Changed(addr.Addr())
	}
	if !current.unplaced() {
		delete(s.unplaced, key)
	} else if !old.unplaced() {
		s.unplaced[key] = s.catalog.clock.Now()
	}
	if s.isScraper(old) || s.isScraper(current) {
		s.scrapers = slices.DeleteFunc(s.scrapers, func(pod *Pod) bool { return pod == old })
		if s.isScraper(current) {
			s.scrapers = append(s.scrapers, current)
		}
		hub.Changed(scrapersTopic{})
	}
	hub.Changed(podTopic(key))
}

func (s *shard) isScraper(pod *Pod) bool {
	return pod != nil && pod.Namespace == s.settings.Namespace && pod.Account == names.Workload(names.Prometheus)
}

func (p *Pod) unplaced() bool { return p.Meshed() && p.Scheduled && !p.Terminating && len(p.IPs) == 0 }

// blockOf returns the range that network plugins commonly give to one node.
func blockOf(ip netip.Addr) netip.Prefix {
	if ip.Is4() {
		return netip.PrefixFrom(ip, 24).Masked()
	}
	return netip.PrefixFrom(ip, 64).Masked()
}

func (p *Pod) claims() []netip.AddrPort {
	if p == nil {
		return nil
	}
	var claims []netip.AddrPort
	for _, ip := range p.IPs {
		claims = append(claims, netip.AddrPortFrom(ip, 0))
	}
	for host := range p.HostPorts {
		claims = append(claims, host)
	}
	return claims
}

func (s *shard) serviceChanged(key Key, old, current *Service) {
	hub := s.catalog.hub
	if old != nil {
		for _, ip := range old.IPs {
			if s.servicesAt[ip] == old {
				delete(s.servicesAt, ip)
				s.released[ip] = release{Holder{Service: old}, s.catalog.clock.Now()}
				hub.Changed(ip)
			}
		}
	}
	if current != nil {
		for _, ip := range current.IPs {
			s.servicesAt[ip] = current
			delete(s.released, ip)
			hub.Changed(ip)
		}
	}
	for _, slice := range s.slicesOf[key] {
		s.reviewOpaquePorts(slice)
	}
	hub.Changed(serviceTopic(key))
}

func (s *shard) sliceChanged(_ Key, old, current *Slice) {
	if old != nil {
		remove(s.slicesOf, old.Service, old)
		s.catalog.hub.Changed(slicesTopic(old.Service))
	}
	if current != nil {
		s.slicesOf[current.Service] = append(s.slicesOf[current.Service], current)
		s.catalog.hub.Changed(slicesTopic(current.Service))
	}
	for pod := range old.listedPods {
		remove(s.slicesListing, pod, old)
	}
	for pod := range current.listedPods {
		s.slicesListing[pod] = append(s.slicesListing[pod], current)
	}
	s.reviewOpaquePorts(old)
	s.reviewOpaquePorts(current)
}

func (s *shard) expireReleases(now time.Time) {
	for ip, release := range s.released {
		if now.Sub(release.at) >= ReleaseHold {
			delete(s.released, ip)
			s.catalog.hub.Changed(ip)
		}
	}
}

func remove[K, V comparable](index map[K][]V, key K, value V) {
	if index[key] = slices.DeleteFunc(index[key], func(other V) bool { return other == value }); len(index[key]) == 0 {
		delete(index, key)
	}
}
