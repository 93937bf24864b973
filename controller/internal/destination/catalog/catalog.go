// Package catalog keeps the few facts that discovery needs about the pods, Services, EndpointSlices
// and ServiceProfiles in a control plane's scope.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/destination/feed"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

const (
	// handOver is how long a shard that left the scope stays in use while its successors cannot be read.
	// New RoleBindings may take effect a moment after the record that announces them.
	handOver      = 15 * time.Second
	sweepInterval = time.Second
)

// Options are what a Catalog works with.
type Options struct {
	API      API
	Settings *Settings
	Hub      *feed.Hub
	Log      *slog.Logger
	Clock    clock.Clock
	Metrics  prometheus.Registerer
}

// A Catalog follows the objects in a scope, and tells a Hub of each change.
type Catalog struct {
	api      API
	hub      *feed.Hub
	log      *slog.Logger
	clock    clock.Clock
	failing  *prometheus.GaugeVec
	settings atomic.Pointer[Settings]

	mu    sync.RWMutex
	setup *config.Setup
	// shards are in order of preference: the retired ones come last.
	shards []*shard
}

// New returns an empty Catalog; Run fills it.
func New(options Options) *Catalog {
	c := &Catalog{
		api: options.API, hub: options.Hub, log: options.Log, clock: options.Clock,
		failing: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: names.MetricWatchesFailing, Help: "Watches that are refused or cannot reach the API server.",
		}, []string{"resource"}),
	}
	c.settings.Store(options.Settings)
	options.Metrics.MustRegister(c.failing)
	for resource, size := range map[string]func(*shard) int{
		Pods:     func(s *shard) int { return len(s.pods.records) },
		Services: func(s *shard) int { return len(s.services.records) },
		Slices:   func(s *shard) int { return len(s.slices.records) },
		Profiles: func(s *shard) int { return len(s.profiles.records) },
	} {
		c.failing.WithLabelValues(resource)
		options.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "linkerd_destination_objects", Help: "Objects in the cache.", ConstLabels: prometheus.Labels{"resource": resource},
		}, func() float64 { return c.count(size) }))
	}
	return c
}

func (c *Catalog) count(size func(*shard) int) (total float64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, s := range c.shards {
		total += float64(size(s))
	}
	return total
}

// Settings returns the settings in force. An answer that uses them is computed again when they change.
func (c *Catalog) Settings() *Settings { return c.settings.Load() }

// Run follows the scope, the settings and the objects in the scope, until ctx ends.
func (c *Catalog) Run(ctx context.Context, setup *live.Value[*config.Setup], settings *live.Value[*Settings]) {
	for ctx.Err() == nil {
		setupChanged, settingsChanged := setup.Changed(), settings.Changed()
		latest, _ := settings.Get()
		c.mu.Lock()
		if current, ok := setup.Get(); ok && (current != c.setup || latest != c.Settings()) {
			c.settings.Store(latest)
			c.rescope(ctx, current)
		}
		for _, s := range c.shards {
			s.expireReleases(c.clock.Now())
		}
		if slices.ContainsFunc(c.shards, (*shard).isRetired) {
			c.reviewShards()
		}
		c.mu.Unlock()
		live.Sleep(ctx, c.clock, sweepInterval, setupChanged, settingsChanged)
	}
}

func (s *shard) isRetired() bool { return !s.retired.IsZero() }

// rescope starts what is new before it stops what is old, so that a namespace in both scopes is never unknown.
// A shard whose records were made under other settings is replaced in the same way.
func (c *Catalog) rescope(ctx context.Context, setup *config.Setup) {
	c.setup = setup
	var wanted []*shard
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(setup.Watched()))) {
		reusable := func(s *shard) bool { return s.namespace == namespace && s.settings.sameRecords(c.Settings()) }
		if i := slices.IndexFunc(c.shards, reusable); i >= 0 {
			c.shards[i].retired = time.Time{}
			wanted = append(wanted, c.shards[i])
			c.shards = slices.Delete(c.shards, i, i+1)
			continue
		}
		s := newShard(c, namespace)
		s.start(ctx)
		wanted = append(wanted, s)
	}
	for _, s := range c.shards {
		if !s.isRetired() {
			s.retired = c.clock.Now()
		}
	}
	c.shards = append(wanted, c.shards...)
	c.log.Info("following the scope", "scope", setup.Scope, "namespaces", setup.DataPlaneNamespaces)
	c.reviewShards()
}

// reviewShards drops the retired shards that are no longer needed, and has every answer computed again.
func (c *Catalog) reviewShards() {
	usable, settled := true, true
	for _, s := range c.shards {
		if !s.isRetired() {
			usable, settled = usable && s.usable(), settled && s.settled()
		}
	}
	c.shards = slices.DeleteFunc(c.shards, func(s *shard) bool {
		drop := s.isRetired() && (usable || settled && c.clock.Since(s.retired) >= handOver)
		if drop {
			s.stop()
		}
		return drop
	})
	c.hub.Changed(scopeTopic{})
}

// Current returns an error while a watch of pods or Services is down, so that a new one may be missing from the catalog.
// A watch that is refused does not count: its namespace may be gone for good.
func (c *Catalog) Current() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, s := range c.shards {
		if s.pods.behind || s.services.behind || s.slices.behind {
			return fmt.Errorf("a watch of the namespace %q is down", s.namespace)
		}
	}
	return nil
}

// Synced returns nil once every namespace has been read or refused, and at least one has been read.
// A replica that can read nothing would only turn mTLS off, so it must not replace one that can.
func (c *Catalog) Synced() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	switch {
	case c.setup == nil:
		return errors.New("waiting for the linkerd-setup ConfigMap")
	case slices.ContainsFunc(c.shards, func(s *shard) bool { return !s.settled() }):
		return errors.New("waiting for the first lists from the API server")
	case len(c.shards) > 0 && !slices.ContainsFunc(c.shards, (*shard).usable):
		return errors.New("no namespace in the scope may be read; run `linkerd check setup`")
	}
	return nil
}
