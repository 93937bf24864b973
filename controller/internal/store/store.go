// Package store keeps small records of Kubernetes objects current, for the namespaces of a scope, and tells a feed.Hub of
// each change. It knows no kind of object: its user says what to watch, and what to keep of each object.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/store/feed"
)

// handOver is how long a shard that left the scope stays in use while its successors cannot be read.
// New RoleBindings may take effect a moment after the record that announces them.
const handOver = 15 * time.Second

// scopeTopic changes when the set of usable shards does.
type scopeTopic struct{}

// Options are what a Store works with.
type Options struct {
	Hub   *feed.Hub
	Log   *slog.Logger
	Clock clock.Clock
	// Failing counts the watches that are down, by resource.
	Failing *prometheus.GaugeVec
}

// A Shard holds the tables of one watched namespace, or of all if Namespace is empty.
type Shard struct {
	Namespace string

	options *Options
	// mu is the store's lock, and review is called with it held when a table's state changes.
	mu     *sync.RWMutex
	review func()
	stop   context.CancelFunc
	tables []*syncStatus
	// retired is when the shard left the scope; it is zero while it is wanted.
	retired time.Time
}

type syncState int

const (
	pending syncState = iota
	refused
	synced
)

// A syncStatus says how far a table can be believed.
type syncStatus struct {
	state syncState
	// optional says that the shard can be used while the table is refused.
	optional bool
	// absent says that the table is empty because the cluster has no such resource.
	absent bool
	// behind says that the records were complete once, and that no watch keeps them current.
	behind bool
	// current says that a watch is open, or that the resource was absent when last asked for.
	current bool
}

func (s *Shard) base() *Shard { return s }

func (s *Shard) isRetired() bool { return !s.retired.IsZero() }

// Covers reports whether the shard watches a namespace.
func (s *Shard) Covers(namespace string) bool {
	return s.Namespace == corev1.NamespaceAll || s.Namespace == namespace
}

// Settled reports whether the API server has answered every first list, if only with a refusal.
func (s *Shard) Settled() bool {
	return !slices.ContainsFunc(s.tables, func(table *syncStatus) bool { return table.state == pending })
}

// Usable reports whether answers may come from the shard.
func (s *Shard) Usable() bool {
	return !slices.ContainsFunc(s.tables, func(table *syncStatus) bool {
		return table.state == pending || table.state == refused && !table.optional
	})
}

// Complete reports whether every table has been read, including the optional ones.
func (s *Shard) Complete() bool {
	return !slices.ContainsFunc(s.tables, func(table *syncStatus) bool { return table.state != synced })
}

// A Store holds the shards of a scope. S is its user's type, which embeds a *Shard beside the tables and indexes.
type Store[S interface{ base() *Shard }] struct {
	options Options

	mu sync.RWMutex
	// shards are in order of preference: the retired ones come last.
	shards []S
}

// New returns a Store with no shards.
func New[S interface{ base() *Shard }](options Options) *Store[S] { return &Store[S]{options: options} }

// Read calls read with the shards in order of preference. Writers wait meanwhile, so read must not block.
func (s *Store[S]) Read(tracker *feed.Tracker, read func([]S)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	tracker.Depend(feed.TopicOf(scopeTopic{}))
	read(s.shards)
}

// Sweep lets the user change each shard, and drops the retired shards whose time is up. It is to be called regularly.
func (s *Store[S]) Sweep(change func(S)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, shard := range s.shards {
		change(shard)
	}
	if slices.ContainsFunc(s.shards, func(shard S) bool { return shard.base().isRetired() }) {
		s.review()
	}
}

// Rescope gives each namespace a shard: a running one if that is reusable, or else one from build, whose watches end with the
// context that build gets. It starts what is new before it stops what is old, so a namespace in both scopes is never unknown.
func (s *Store[S]) Rescope(ctx context.Context, namespaces []string, reusable func(S) bool, build func(context.Context, *Shard) S) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var wanted []S
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		if i := slices.IndexFunc(s.shards, func(shard S) bool { return shard.base().Namespace == namespace && reusable(shard) }); i >= 0 {
			s.shards[i].base().retired = time.Time{}
			wanted = append(wanted, s.shards[i])
			s.shards = slices.Delete(s.shards, i, i+1)
			continue
		}
		running, stop := context.WithCancel(ctx)
		wanted = append(wanted, build(running, &Shard{Namespace: namespace, options: &s.options, mu: &s.mu, review: s.review, stop: stop}))
	}
	for _, shard := range s.shards {
		if !shard.base().isRetired() {
			shard.base().retired = s.options.Clock.Now()
		}
	}
	s.shards = append(wanted, s.shards...)
	s.review()
}

// review drops the retired shards that are no longer needed, and has every answer computed again.
func (s *Store[S]) review() {
	complete, settled := true, true
	for _, shard := range s.shards {
		if base := shard.base(); !base.isRetired() {
			complete, settled = complete && base.Complete(), settled && base.Settled()
		}
	}
	s.shards = slices.DeleteFunc(s.shards, func(shard S) bool {
		base := shard.base()
		drop := base.isRetired() && (complete || settled && s.options.Clock.Since(base.retired) >= handOver)
		if drop {
			base.stop()
		}
		return drop
	})
	s.options.Hub.Changed(feed.TopicOf(scopeTopic{}))
}

// Current returns an error while a watch that the shards cannot do without is down, so that a new object may be missing.
// A watch that is refused does not count: its namespace may be gone for good.
func (s *Store[S]) Current() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, shard := range s.shards {
		if slices.ContainsFunc(shard.base().tables, func(table *syncStatus) bool { return table.behind && !table.optional }) {
			return fmt.Errorf("a watch of the namespace %q is down", shard.base().Namespace)
		}
	}
	return nil
}

// Synced returns nil once every namespace has been read or refused, and at least one has been read.
// A replica that can read nothing would only turn mTLS off, so it must not replace one that can.
func (s *Store[S]) Synced() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch {
	case slices.ContainsFunc(s.shards, func(shard S) bool { return !shard.base().Settled() }):
		return errors.New("waiting for the first lists from the API server")
	case len(s.shards) > 0 && !slices.ContainsFunc(s.shards, func(shard S) bool { return shard.base().Usable() }):
		return errors.New("no namespace in the scope may be read; run `linkerd check setup`")
	}
	return nil
}
