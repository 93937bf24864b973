package store

import (
	"iter"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/controller/internal/store/feed"
)

// A Key names an object.
type Key = types.NamespacedName

// recordTopic is the topic of one record. It is the same in every shard, so an answer need not know which shard holds it.
type recordTopic[T any] struct{ key Key }

// A Table holds the records of one resource in one shard. Records are never modified, only replaced.
type Table[T any] struct {
	*syncStatus

	hub       *feed.Hub
	records   map[Key]*T
	observers []func(key Key, old, current *T)
}

// Get returns a record, or nil. The answer that tracker belongs to is computed again when the record changes.
func (t *Table[T]) Get(tracker *feed.Tracker, key Key) *T {
	tracker.Depend(feed.TopicOf(recordTopic[T]{key}))
	return t.records[key]
}

// Refused reports that the resource has never been read, because that is not allowed. Every answer is computed again when this changes.
func (t *Table[T]) Refused() bool { return t.state == refused }

// Current reports that the records are being kept up to date, and are not merely the last that were seen. It records no dependency.
func (t *Table[T]) Current() bool { return t.current }

// Len returns the number of records.
func (t *Table[T]) Len() int { return len(t.records) }

// All returns the records in no order, and records no dependency.
func (t *Table[T]) All() iter.Seq[*T] { return maps.Values(t.records) }

// Touch has the answers that read a record computed again, for a change in something that was derived for it.
func (t *Table[T]) Touch(key Key) { t.hub.Changed(feed.TopicOf(recordTopic[T]{key})) }

// Observe calls changed after each change, in the order in which observers were added. Either record may be nil.
func (t *Table[T]) Observe(changed func(key Key, old, current *T)) {
	t.observers = append(t.observers, changed)
}

// set stores a record, or deletes it if it is nil. Most changes to an object touch nothing that is kept, and end here.
func (t *Table[T]) set(key Key, record *T) {
	old := t.records[key]
	if reflect.DeepEqual(old, record) {
		return
	}
	if record == nil {
		delete(t.records, key)
	} else {
		t.records[key] = record
	}
	for _, changed := range t.observers {
		changed(key, old, record)
	}
	t.Touch(key)
}

func (t *Table[T]) replace(records map[Key]*T) {
	for key := range t.records {
		if records[key] == nil {
			t.set(key, nil)
		}
	}
	for key, record := range records {
		t.set(key, record)
	}
}

// Derive returns a table with one part of each of table's records. Its readers hear nothing of changes to the other parts.
func Derive[T, Part any](table *Table[T], part func(*T) *Part) *Table[Part] {
	derived := &Table[Part]{syncStatus: table.syncStatus, hub: table.hub, records: map[Key]*Part{}}
	table.Observe(func(key Key, _, current *T) {
		if current == nil {
			derived.set(key, nil)
		} else {
			derived.set(key, part(current))
		}
	})
	return derived
}

// An Index finds a table's records by something other than their names. Each of its keys is a topic,
// so indexes with the same type of key share their topics, and the type should say what the key means.
type Index[K comparable, T any] struct {
	entries map[K][]*T
}

// NewIndex returns an Index that lists each record of table under all of its keys.
func NewIndex[K comparable, T any](table *Table[T], keys func(*T) []K) *Index[K, T] {
	index := &Index[K, T]{entries: map[K][]*T{}}
	table.Observe(func(_ Key, old, current *T) {
		if old != nil {
			for _, key := range keys(old) {
				index.entries[key] = slices.DeleteFunc(index.entries[key], func(other *T) bool { return other == old })
				if len(index.entries[key]) == 0 {
					delete(index.entries, key)
				}
				table.hub.Changed(feed.TopicOf(key))
			}
		}
		if current != nil {
			for _, key := range keys(current) {
				index.entries[key] = append(index.entries[key], current)
				table.hub.Changed(feed.TopicOf(key))
			}
		}
	})
	return index
}

// Keys returns the keys that have a record, in no order, and records no dependency.
func (i *Index[K, T]) Keys() iter.Seq[K] { return maps.Keys(i.entries) }

// Get returns the records under a key, of which the one that changed last comes last. The caller must not modify the slice.
func (i *Index[K, T]) Get(tracker *feed.Tracker, key K) []*T {
	tracker.Depend(feed.TopicOf(key))
	return i.entries[key]
}
