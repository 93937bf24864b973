package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/store"
	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
)

const (
	// maxGuarded is as many names of the greatest length as fit in a ConfigMap's 1 MiB.
	maxGuarded = 16000
	// guardedResync is for what no feed announces: a write that failed, and a watch that has come back.
	guardedResync = 5 * time.Second
)

// Guarded follows the ConfigMap that lists the namespaces that have a Server. A replica that starts without the right
// to read Servers denies calls in those namespaces, and leaves the others alone.
type Guarded struct {
	app     *app.App
	catalog *catalog.Catalog
	store   *store.Store[*store.Shard]
	state   live.Value[guardedState]
}

type guardedState struct {
	// configMap is nil while it is missing.
	configMap  *corev1.ConfigMap
	namespaces []string
}

// FollowGuarded keeps the catalog told of the list until ctx ends.
func FollowGuarded(ctx context.Context, a *app.App, objects *catalog.Catalog) *Guarded {
	// The catalog's gauge is about the admin's grants, so this watch is counted in one that is not exported.
	failing := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "unexported"}, []string{"resource"})
	g := &Guarded{app: a, catalog: objects}
	g.store = store.New[*store.Shard](store.Options{Hub: &feed.Hub{}, Log: a.Log, Clock: a.Clock, Failing: failing})
	g.store.Rescope(ctx, []string{a.Namespace}, nil, func(ctx context.Context, shard *store.Shard) *store.Shard {
		store.Watch(ctx, shard, store.Resource{
			Name: "configmaps/" + names.PolicyStateConfigMap, Client: store.ListWatch(a.Client.ConfigMaps(a.Namespace)), Optional: true,
			Selectors: metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, names.PolicyStateConfigMap).String()},
		}, (*corev1.ConfigMap).DeepCopy).Observe(func(_ store.Key, _, current *corev1.ConfigMap) { g.read(current) })
		return shard
	})
	return g
}

// Synced returns nil once the ConfigMap has been read, or has proved to be missing or unreadable.
func (g *Guarded) Synced() error { return g.store.Synced() }

// read keeps the last list if the ConfigMap is deleted or is replaced by the install's empty one, as neither says that a Server has gone.
func (g *Guarded) read(configMap *corev1.ConfigMap) {
	state, _ := g.state.Get()
	state.configMap = configMap
	if configMap != nil {
		if list, recorded := configMap.Data[names.GuardedKey]; recorded {
			state.namespaces = slices.Compact(slices.Sorted(strings.FieldsSeq(list)))
			g.catalog.SetGuarded(state.namespaces)
		}
	}
	g.state.Set(state)
}

// keep writes the list whenever it differs from what the catalog shows, until ctx ends.
func (g *Guarded) keep(ctx context.Context, failures *failureLog) {
	withServers := open(g.catalog, func(view catalog.View) []string { return view.Namespaces(kinds.Server) })
	defer withServers.Close()
	for ctx.Err() == nil {
		stateChanged := g.state.Changed()
		state, _ := g.state.Get()
		_, serversChanged := withServers.Current()
		var leftOut int
		desired := catalog.Read(g.catalog, nil, func(view catalog.View) (list []string) {
			drop := func(namespace string) bool { return unguarded(view, namespace) }
			list, leftOut = nextGuarded(state.namespaces, view.Namespaces(kinds.Server), drop)
			return list
		})
		if leftOut > 0 {
			failures.warn("some namespaces would open if a replica started without the right to read Servers", names.PolicyStateConfigMap,
				fmt.Errorf("the list is full at %d namespaces, and leaves out %d", maxGuarded, leftOut))
		}
		if err := g.write(ctx, state, desired); err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			failures.warn("cannot record which namespaces have a Server; run `linkerd check`", names.PolicyStateConfigMap, err)
		}
		live.Sleep(ctx, g.app.Clock, guardedResync, stateChanged, serversChanged)
	}
}

// unguarded reports that a namespace has left the scope, or is known at this moment to have no Server.
func unguarded(view catalog.View, namespace string) bool {
	if watched := view.Cluster().Setup.Watched(); !slices.Contains(watched, corev1.NamespaceAll) && !slices.Contains(watched, namespace) {
		return !view.Sees(namespace)
	}
	return view.Current(kinds.Server, namespace) && len(view.Objects(kinds.Server, namespace)) == 0
}

// nextGuarded takes and returns sorted lists. When the list is full, the namespaces that are in it keep their places.
func nextGuarded(recorded, withServers []string, unguarded func(string) bool) (list []string, leftOut int) {
	list = slices.DeleteFunc(slices.Clone(recorded), unguarded)
	for _, namespace := range withServers {
		switch i, listed := slices.BinarySearch(list, namespace); {
		case listed:
		case len(list) >= maxGuarded:
			leftOut++
		default:
			list = slices.Insert(list, i, namespace)
		}
	}
	return list, leftOut
}

func (g *Guarded) write(ctx context.Context, state guardedState, namespaces []string) error {
	text := strings.Join(namespaces, "\n")
	stored := text == "" || state.configMap != nil && state.configMap.Data[names.GuardedKey] == text
	switch {
	case stored && slices.Equal(state.namespaces, namespaces):
		return nil
	case state.configMap == nil:
		return errors.New("the ConfigMap is missing or may not be read")
	}
	configMap := state.configMap.DeepCopy()
	configMap.Data = map[string]string{names.GuardedKey: text}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := g.app.Client.ConfigMaps(g.app.Namespace).Update(ctx, configMap, metav1.UpdateOptions{})
	return err
}
