package catalog

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/controller/internal/store"
	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
)

// namespacesTopic changes when an object of the kind is created or deleted.
type namespacesTopic kinds.ID

// Stored is a custom resource with the parts that only the writer of its status needs. Proxies' answers do not depend on those.
type Stored struct {
	Object          *kinds.Object
	ResourceVersion string
	// Status is JSON, or empty if the object has none.
	Status []byte
}

// Stored returns an object of a registered kind with its status, or nil.
func (v View) Stored(kind kinds.ID, key Key) *Stored {
	if s := v.shard(key.Namespace); s != nil {
		return s.stored[kind].Get(v.tracker, key)
	}
	return nil
}

// watchKind keeps an object that is not valid, with its faults: one can be stored while the webhook is away.
func (s *shard) watchKind(ctx context.Context, kind kinds.Kind) {
	stored := watch(ctx, s, store.Resource{Name: kind.Label(), Optional: true}, func(object *unstructured.Unstructured) *Stored {
		text, _ := object.MarshalJSON() // It was decoded from JSON a moment ago.
		record := &Stored{Object: kind.Decode(text), ResourceVersion: object.GetResourceVersion()}
		if status, ok := object.Object["status"]; ok {
			record.Status, _ = json.Marshal(status)
		}
		return record
	})
	objects := store.Derive(stored, func(record *Stored) *kinds.Object { return record.Object })
	s.stored[kind.ID], s.objects[kind.ID] = stored, objects
	s.objectsIn[kind.ID] = store.NewIndex(objects, func(object *kinds.Object) []objectsKey {
		return []objectsKey{{kind.ID, object.Namespace}}
	})
	s.linked[kind.ID] = store.NewIndex(objects, func(object *kinds.Object) (keys []linkKey) {
		for _, link := range authz.Links(object) {
			keys = append(keys, linkKey{object.Namespace, link})
		}
		return keys
	})
	objects.Observe(func(key Key, old, current *kinds.Object) {
		if old == nil || current == nil {
			s.options.Hub.Changed(feed.TopicOf(namespacesTopic(kind.ID)))
		}
		if current != nil && len(current.Faults) > 0 {
			s.options.Log.Warn("an object is not valid; `linkerd check` says what follows", "kind", kind.Name,
				"namespace", key.Namespace, "name", key.Name, "error", current.Err())
		}
	})
}
