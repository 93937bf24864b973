// Package catalog says what destination keeps in its store: the few facts that discovery needs about the pods, Services,
// EndpointSlices and custom resources in a control plane's scope. Answers read them through a View.
package catalog

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/store"
	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

const sweepInterval = time.Second

// A Key names an object.
type Key = store.Key

// Options are what a Catalog works with.
type Options struct {
	API      API
	DNS      Resolver
	Settings *Settings
	Hub      *feed.Hub
	Log      *slog.Logger
	Clock    clock.Clock
	Metrics  prometheus.Registerer
}

// A Catalog follows the objects in a scope, and tells a Hub of each change.
type Catalog struct {
	options  Options
	store    *store.Store[*shard]
	hosts    *hosts
	settings atomic.Pointer[Settings]
	setup    atomic.Pointer[config.Setup]
	guarded  atomic.Pointer[[]string]
	bound    boundClients
	// scoped is set once the store has shards for the first scope.
	scoped atomic.Bool
}

// New returns an empty Catalog, which Run fills. Its DNS look-ups end with ctx.
func New(ctx context.Context, options Options) *Catalog {
	failing := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: names.MetricWatchesFailing, Help: "Watches that are refused or cannot reach the API server.",
	}, []string{"resource"})
	c := &Catalog{
		options: options,
		store:   store.New[*shard](store.Options{Hub: options.Hub, Log: options.Log, Clock: options.Clock, Failing: failing}),
		hosts:   &hosts{running: ctx, resolver: options.DNS, hub: options.Hub, clock: options.Clock, entries: map[string]hostEntry{}},
	}
	c.bound.pods = map[Key]map[Key]types.UID{}
	c.settings.Store(options.Settings)
	options.Metrics.MustRegister(failing)
	for _, resource := range Resources() {
		failing.WithLabelValues(resource)
		options.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "linkerd_destination_objects", Help: "Objects in the cache.", ConstLabels: prometheus.Labels{"resource": resource},
		}, func() float64 { return c.count(resource) }))
	}
	return c
}

func (c *Catalog) count(resource string) (total float64) {
	c.store.Read(nil, func(shards []*shard) {
		for _, s := range shards {
			if size, watched := s.sizes[resource]; watched {
				total += float64(size())
			}
		}
	})
	return total
}

// Hub returns the hub that hears of the catalog's changes.
func (c *Catalog) Hub() *feed.Hub { return c.options.Hub }

// Settings returns the settings in force.
func (c *Catalog) Settings() *Settings { return c.settings.Load() }

// Run follows the scope, the settings and the objects in the scope, until ctx ends.
func (c *Catalog) Run(ctx context.Context, setup *live.Value[*config.Setup], settings *live.Value[*Settings]) {
	for ctx.Err() == nil {
		setupChanged, settingsChanged := setup.Changed(), settings.Changed()
		latest, _ := settings.Get()
		if current, ok := setup.Get(); ok && (current != c.setup.Load() || latest != c.Settings()) {
			c.settings.Store(latest)
			c.setup.Store(current)
			// A shard whose records were made under other settings is replaced, as one that left the scope is.
			c.store.Rescope(ctx, current.Watched(), func(s *shard) bool { return s.settings.sameRecords(latest) }, c.newShard)
			c.scoped.Store(true)
			c.options.Log.Info("following the scope", "scope", current.Scope, "namespaces", current.DataPlaneNamespaces)
		}
		c.store.Sweep((*shard).expireReleases)
		live.Sleep(ctx, c.options.Clock, sweepInterval, setupChanged, settingsChanged)
	}
}

// Current returns an error while a new pod or Service may be missing from the catalog.
func (c *Catalog) Current() error { return c.store.Current() }

// Synced returns nil once the catalog has read its first scope.
func (c *Catalog) Synced() error {
	if !c.scoped.Load() {
		return errors.New("waiting for the linkerd-setup ConfigMap")
	}
	return c.store.Synced()
}
