package catalog

import (
	"slices"

	"example.com/linkerd/controller/internal/store"
	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/routing"
)

// routesKey is the key of a namespace's routes that have one parent.
type routesKey struct {
	namespace string
	parent    routing.Parent
}

// consumersKey is the key of the objects that give a namespace's clients a policy of their own.
type consumersKey string

// earlierTopic changes when a namespace gets its first pod whose proxy release 0.1 injected, or loses its last.
type earlierTopic struct{}

// routeIndexes are a shard's indexes for package routing, with one of each sort for each kind.
type routeIndexes struct {
	routes    []*store.Index[routesKey, kinds.Object]
	consumers []*store.Index[consumersKey, kinds.Object]
	// earlier counts the pods whose proxies release 0.1 injected, in each namespace that has any.
	earlier map[string]int
}

func (s *shard) indexRoutes() {
	for _, kind := range routing.RouteKinds() {
		s.routing.routes = append(s.routing.routes, store.NewIndex(s.objects[kind], func(route *kinds.Object) (keys []routesKey) {
			for _, parent := range routing.Parents(route) {
				keys = append(keys, routesKey{route.Namespace, parent})
			}
			return keys
		}))
	}
	for _, kind := range append(routing.RouteKinds(), kinds.EgressNetwork, kinds.ServiceProfile) {
		s.routing.consumers = append(s.routing.consumers, store.NewIndex(s.objects[kind], func(object *kinds.Object) []consumersKey {
			if routing.IsConsumer(object) {
				return []consumersKey{consumersKey(object.Namespace)}
			}
			return nil
		}))
	}
	s.routing.earlier = map[string]int{}
	s.pods.Observe(func(key Key, old, current *meshpod.Pod) {
		counts := s.routing.earlier
		before := counts[key.Namespace]
		after := before + predates(current) - predates(old)
		if counts[key.Namespace] = after; after == 0 {
			delete(counts, key.Namespace)
		}
		if (before == 0) != (after == 0) {
			s.options.Hub.Changed(feed.TopicOf(earlierTopic{}))
		}
	})
}

// predates is 1 for a pod whose proxy release 0.1 injected, and otherwise 0.
func predates(pod *meshpod.Pod) int {
	if pod.Meshed() && pod.Proxy.Predates {
		return 1
	}
	return 0
}

// Routes returns a namespace's routes that have a parent.
func (v View) Routes(namespace string, parent routing.Parent) (routes []*kinds.Object) {
	if s := v.shard(namespace); s != nil {
		for _, index := range s.routing.routes {
			routes = append(routes, index.Get(v.tracker, routesKey{namespace, parent})...)
		}
	}
	return routes
}

// RoutedService returns what routing needs of a Service, or nil.
func (v View) RoutedService(key Key) *routing.Service {
	if service := v.Service(key); service != nil {
		return service.Routing
	}
	return nil
}

// HasConsumers reports whether a namespace's clients may have a policy that differs from other clients'.
func (v View) HasConsumers(namespace string) bool {
	s := v.shard(namespace)
	return s != nil && slices.ContainsFunc(s.routing.consumers, func(index *store.Index[consumersKey, kinds.Object]) bool {
		return len(index.Get(v.tracker, consumersKey(namespace))) > 0
	})
}

// HasEarlierProxies reports whether release 0.1 injected a pod that still exists, in a namespace or else anywhere.
func (v View) HasEarlierProxies(namespace string) bool {
	v.tracker.Depend(feed.TopicOf(earlierTopic{}))
	return slices.ContainsFunc(v.shards, func(s *shard) bool {
		return s.routing.earlier[namespace] > 0 || namespace == "" && len(s.routing.earlier) > 0
	})
}
