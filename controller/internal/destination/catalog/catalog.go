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
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/destination/feed"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/pkg/inject"
)

const (
	// handOver is how long a shard that left the scope stays in use while its successors cannot be read.
	// New RoleBindings may take effect a moment after the record that announces them.
	handOver      = 15 * time.Second
	sweepInterval = time.Second
)

// Options are what a Catalog works with.
type Options struct {
	API     API
	Mesh    *config.Mesh
	Hub     *feed.Hub
	Log     *slog.Logger
	Clock   clock.Clock
	Metrics prometheus.Registerer
}

// A Catalog follows the objects in a scope, and tells a Hub of each change.
type Catalog struct {
	api     API
	mesh    *config.Mesh
	hub     *feed.Hub
	log     *slog.Logger
	clock   clock.Clock
	failing *prometheus.GaugeVec
	// The install's defaults.
	opaque, skipped inject.PortSet

	mu    sync.RWMutex
	setup *config.Setup
	// shards are in order of preference: the retired ones come last.
	shards []*shard
}

// New returns an empty Catalog; Run fills it.
func New(options Options) (*Catalog, error) {
	c := &Catalog{
		api: options.API, mesh: options.Mesh, hub: options.Hub, log: options.Log, clock: options.Clock,
		failing: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "linkerd_destination_watches_failing", Help: "Watches that are refused or cannot reach the API server.",
		}, []string{"resource"}),
	}
	var err error
	if c.opaque, err = inject.ParsePorts(c.mesh.Proxy.OpaquePorts); err != nil {
		return nil, fmt.Errorf("proxy.opaquePorts: %w", err)
	}
	if c.skipped, err = inject.ParsePorts(c.mesh.ProxyInit.IgnoreInboundPorts); err != nil {
		return nil, fmt.Errorf("proxyInit.ignoreInboundPorts: %w", err)
	}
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
	return c, nil
}

func (c *Catalog) count(size func(*shard) int) (total float64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, s := range c.shards {
		total += float64(size(s))
	}
	return total
}

// Run follows the scope, and the objects in it, until ctx ends.
func (c *Catalog) Run(ctx context.Context, setup *live.Value[*config.Setup]) {
	for ctx.Err() == nil {
		changed := setup.Changed()
		c.mu.Lock()
		if current, ok := setup.Get(); ok && current != c.setup {
			c.rescope(ctx, current)
		}
		for _, s := range c.shards {
			s.expireReleases(c.clock.Now())
		}
		if slices.ContainsFunc(c.shards, (*shard).isRetired) {
			c.reviewShards()
		}
		c.mu.Unlock()
		live.Sleep(ctx, c.clock, sweepInterval, changed)
	}
}

func (s *shard) isRetired() bool { return !s.retired.IsZero() }

// rescope starts what is new before it stops what is old, so that a namespace in both scopes is never unknown.
func (c *Catalog) rescope(ctx context.Context, setup *config.Setup) {
	c.setup = setup
	var wanted []*shard
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(setup.Watched()))) {
		if i := slices.IndexFunc(c.shards, func(s *shard) bool { return s.namespace == namespace }); i >= 0 {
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
