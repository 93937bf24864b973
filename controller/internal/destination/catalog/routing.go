package catalog

import (
	"slices"

	"example.com/linkerd/controller/internal/store"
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

// releasedKey is the key of the pods whose proxies release 0.1 injected.
type releasedKey struct{}

// routeIndexes are a shard's indexes for package routing, with one of each sort for each kind.
type routeIndexes struct {
	routes    []*store.Index[routesKey, kinds.Object]
	consumers []*store.Index[consumersKey, kinds.Object]
	released  *store.Index[releasedKey, meshpod.Pod]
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
	s.routing.released = store.NewIndex(s.pods, func(pod *meshpod.Pod) []releasedKey {
		if pod.Meshed() && pod.Proxy.Predates {
			return []releasedKey{{}}
		}
		return nil
	})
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
	return slices.ContainsFunc(v.shards, func(s *shard) bool {
		return slices.ContainsFunc(s.routing.released.Get(v.tracker, releasedKey{}), func(pod *meshpod.Pod) bool {
			return namespace == "" || pod.Namespace == namespace
		})
	})
}
