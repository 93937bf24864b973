package catalog

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/controller/internal/store/feed"
)

// boundTopic changes when a client is found to be bound to a Service's profile.
type boundTopic Key

// boundClients holds, for each Service, the pods that were following its ServiceProfile when that lost its routes.
// Such a proxy reads no policy for the Service until it has had no connection to it for five seconds, which nothing tells us of.
type boundClients struct {
	mu   sync.Mutex
	pods map[Key]map[Key]types.UID
}

// MarkBound records that a pod was following the ServiceProfile of a Service. It forgets the pods that have gone.
func (c *Catalog) MarkBound(service, client Key) {
	c.store.Read(nil, func(shards []*shard) {
		view := View{c.Settings(), c, nil, shards}
		c.bound.mu.Lock()
		defer c.bound.mu.Unlock()
		maps.DeleteFunc(c.bound.pods, func(_ Key, clients map[Key]types.UID) bool {
			maps.DeleteFunc(clients, func(pod Key, uid types.UID) bool { return !view.exists(pod, uid) })
			return len(clients) == 0
		})
		if pod := view.Pod(client); pod.Meshed() {
			if c.bound.pods[service] == nil {
				c.bound.pods[service] = map[Key]types.UID{}
			}
			c.bound.pods[service][client] = pod.UID
		}
	})
	c.options.Hub.Changed(feed.TopicOf(boundTopic(service)))
}

// HasBoundClients reports whether one of the pods that MarkBound recorded still exists, in a namespace or else anywhere.
func (v View) HasBoundClients(service Key, namespace string) bool {
	v.tracker.Depend(feed.TopicOf(boundTopic(service)))
	v.catalog.bound.mu.Lock()
	defer v.catalog.bound.mu.Unlock()
	clients := v.catalog.bound.pods[service]
	return slices.ContainsFunc(slices.Collect(maps.Keys(clients)), func(pod Key) bool {
		return (namespace == "" || pod.Namespace == namespace) && v.exists(pod, clients[pod])
	})
}

func (v View) exists(key Key, uid types.UID) bool {
	pod := v.Pod(key)
	return pod != nil && pod.UID == uid
}
