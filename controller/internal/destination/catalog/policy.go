package catalog

import (
	"cmp"
	"maps"
	"slices"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
)

// objectsKey is the key of a namespace's objects of one kind, and meshedKey that of its meshed pods.
type (
	objectsKey struct {
		kind      kinds.ID
		namespace string
	}
	meshedKey string
)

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
	v.tracker.Depend(guardedTopic{})
	guarded := v.catalog.guarded.Load()
	return guarded != nil && slices.Contains(*guarded, namespace)
}

// SetGuarded tells the catalog which namespaces had Servers when some replica could last read them.
func (c *Catalog) SetGuarded(namespaces []string) {
	c.guarded.Store(&namespaces)
	c.options.Hub.Changed(guardedTopic{})
}

// MeshedPods returns a namespace's meshed pods, in order of name.
func (v View) MeshedPods(namespace string) []*meshpod.Pod {
	s := v.shard(namespace)
	if s == nil {
		return nil
	}
	pods := slices.Clone(s.meshedIn.Get(v.tracker, meshedKey(namespace)))
	slices.SortFunc(pods, func(a, b *meshpod.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

// Namespaces returns, in order, the namespaces that have an object of one of the kinds.
func (v View) Namespaces(of ...kinds.ID) []string {
	found := map[string]bool{}
	for _, kind := range of {
		v.tracker.Depend(namespacesTopic(kind))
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
