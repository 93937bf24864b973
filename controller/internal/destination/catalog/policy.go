package catalog

import (
	"maps"
	"slices"

	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
)

// objectsKey is the key of a namespace's objects of one kind.
type objectsKey struct {
	kind      kinds.ID
	namespace string
}

// linkKey is the key of a namespace's objects that have a link. It leaves out their kind, so that one topic serves for all kinds.
type linkKey struct {
	namespace string
	link      authz.Link
}

// guardedTopic changes with the namespaces that are known to have had Servers.
type guardedTopic struct{}

// Cluster returns the view as package authz reads it.
func (v View) Cluster() authz.Cluster {
	return authz.Cluster{Source: v, Mesh: v.Settings.Mesh, Setup: v.catalog.setup.Load(), Networks: v.Settings.Networks}
}

// Objects returns a namespace's objects of one kind, valid or not.
func (v View) Objects(kind kinds.ID, namespace string) []*kinds.Object {
	if s := v.shard(namespace); s != nil {
		return s.objectsIn[kind].Get(v.tracker, objectsKey{kind, namespace})
	}
	return nil
}

// Linked implements authz.Index.
func (v View) Linked(kind kinds.ID, namespace string, link authz.Link) []*kinds.Object {
	s := v.shard(namespace)
	if s == nil {
		return nil
	}
	if kind == kinds.Server {
		// A topic for each label of each pod would cost more than it saves, as Servers seldom change.
		v.tracker.Depend(feed.TopicOf(objectsKey{kind, namespace}))
		return s.linked[kind].Get(nil, linkKey{namespace, link})
	}
	return s.linked[kind].Get(v.tracker, linkKey{namespace, link})
}

// Refused reports that the cluster serves a kind, and that this replica has never been allowed to read it in a namespace.
// A kind whose CRD is missing is not refused: it has no objects.
func (v View) Refused(kind kinds.ID, namespace string) bool {
	s := v.shard(namespace)
	return s == nil || s.objects[kind].Refused()
}

// Unreadable reports that policy objects may be missing. A namespace whose Servers are refused counts only if it is known to have
// had one, so that a missing grant neither opens a guarded port nor takes down a mesh that uses no policy.
func (v View) Unreadable(kind kinds.ID, namespace string) bool {
	if refused := v.Refused(kind, namespace); !refused || kind != kinds.Server {
		return refused
	}
	v.tracker.Depend(feed.TopicOf(guardedTopic{}))
	guarded := v.catalog.guarded.Load()
	return guarded != nil && slices.Contains(*guarded, namespace)
}

// SetGuarded tells the catalog which namespaces had Servers when some replica could last read them.
func (c *Catalog) SetGuarded(namespaces []string) {
	c.guarded.Store(&namespaces)
	c.options.Hub.Changed(feed.TopicOf(guardedTopic{}))
}

// Namespaces returns, in order, the namespaces that have an object of one of the kinds.
func (v View) Namespaces(of ...kinds.ID) []string {
	found := map[string]bool{}
	for _, kind := range of {
		v.tracker.Depend(feed.TopicOf(namespacesTopic(kind)))
		for _, s := range v.shards {
			for key := range s.objectsIn[kind].Keys() {
				if v.shard(key.namespace) == s {
					found[key.namespace] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// Current reports that a namespace's objects of a kind can be read at this moment. It records no dependency.
func (v View) Current(kind kinds.ID, namespace string) bool {
	s := v.shard(namespace)
	return s != nil && s.objects[kind].Current()
}
