package catalog

import (
	"net/netip"
	"slices"

	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
)

// A View is the catalog at one moment. Each look-up through it becomes a dependency of the answer being computed.
type View struct {
	Settings *Settings

	catalog *Catalog
	tracker *feed.Tracker
	shards  []*shard
}

// Read computes something from a View. Writers wait meanwhile, so read must not block.
func Read[T any](c *Catalog, tracker *feed.Tracker, read func(View) T) (answer T) {
	c.store.Read(tracker, func(shards []*shard) { answer = read(View{c.Settings(), c, tracker, shards}) })
	return answer
}

// For returns the same moment of the catalog, for another answer.
func (v View) For(tracker *feed.Tracker) View {
	v.tracker = tracker
	return v
}

// shard prefers one that has read every kind. During a change of scope, the new one may be refused some of them for a moment.
func (v View) shard(namespace string) (found *shard) {
	for _, s := range v.shards {
		switch {
		case !s.Covers(namespace):
		case s.Complete():
			return s
		case found == nil && s.Usable():
			found = s
		}
	}
	return found
}

// Sees reports whether the namespace's objects are known, so that one not found does not exist.
func (v View) Sees(namespace string) bool { return v.shard(namespace) != nil }

// Pod returns a pod, or nil.
func (v View) Pod(key Key) *meshpod.Pod {
	if s := v.shard(key.Namespace); s != nil {
		return s.pods.Get(v.tracker, key)
	}
	return nil
}

// Service returns a Service, or nil.
func (v View) Service(key Key) *Service {
	if s := v.shard(key.Namespace); s != nil {
		return s.services.Get(v.tracker, key)
	}
	return nil
}

// Slices returns a Service's EndpointSlices.
func (v View) Slices(service Key) []*Slice {
	if s := v.shard(service.Namespace); s != nil {
		return s.slicesOf.Get(v.tracker, serviceKey(service))
	}
	return nil
}

// Object returns an object of a registered kind, which may be invalid, or nil.
func (v View) Object(kind kinds.ID, key Key) *kinds.Object {
	if s := v.shard(key.Namespace); s != nil {
		return s.objects[kind].Get(v.tracker, key)
	}
	return nil
}

// Scraped reports whether the install has a Prometheus.
func (v View) Scraped() bool { return v.catalog.setup.Load() != nil && v.catalog.setup.Load().Viz }

// Scrapers returns the addresses of its pods. They are known only if the control plane's namespace is in the scope.
func (v View) Scrapers() (ips []netip.Addr, known bool) {
	s := v.shard(v.Settings.Namespace)
	if s == nil {
		return nil, false
	}
	for _, pod := range s.scrapers.Get(v.tracker, scrapersKey{}) {
		ips = append(ips, pod.IPs...)
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return ips, true
}

// LookUp returns the addresses of a DNS name. It never waits: the first call starts the query, and its answer comes as a change.
func (v View) LookUp(host string) (ips []netip.Addr, answered bool) {
	return v.catalog.hosts.lookup(v.tracker, host)
}
