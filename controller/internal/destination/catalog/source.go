package catalog

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/workload"
	"example.com/linkerd/internal/serviceprofile"
)

const (
	// Each page is reduced to records before the next is fetched, which bounds memory at start.
	// An informer would hold the whole list as full objects.
	pageSize     = 250
	pageTimeout  = 2 * time.Minute
	watchTimeout = 5 * time.Minute
	firstRetry   = 200 * time.Millisecond
	longestRetry = 4 * time.Second
)

// An API lists and watches a resource in one namespace, or in all if that is empty.
type API func(resource, namespace string) cache.ListerWatcherWithContext

// The resources that a Catalog reads.
const (
	Pods     = "pods"
	Services = "services"
	Slices   = "endpointslices"
	Profiles = serviceprofile.Resource
)

// ClusterAPI reads from a real API server.
func ClusterAPI(client *kube.Client) (API, error) {
	custom, err := dynamic.NewForConfigAndClient(client.Config, client.HTTP)
	if err != nil {
		return nil, err
	}
	return func(resource, namespace string) cache.ListerWatcherWithContext {
		switch resource {
		case Pods:
			return listWatch(kube.Resource[corev1.Pod, corev1.PodList](client, client.Core, resource, namespace))
		case Services:
			return listWatch(kube.Resource[corev1.Service, corev1.ServiceList](client, client.Core, resource, namespace))
		case Slices:
			return listWatch(kube.Resource[discoveryv1.EndpointSlice, discoveryv1.EndpointSliceList](client, client.Discovery, resource, namespace))
		}
		profiles := schema.GroupVersionResource{Group: serviceprofile.Group, Version: serviceprofile.Version, Resource: resource}
		return listWatch(custom.Resource(profiles).Namespace(namespace))
	}, nil
}

func listWatch[L runtime.Object](client interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
},
) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: client.Watch,
	}
}

func (s *shard) start(ctx context.Context) {
	c := s.catalog
	ctx, s.stop = context.WithCancel(ctx)
	go newSource(s, Pods, metav1.ListOptions{FieldSelector: workload.Unfinished}, s.pods, s.podShrinker()).run(ctx)
	go newSource(s, Services, metav1.ListOptions{}, s.services, s.shrinkService).run(ctx)
	go newSource(s, Slices, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName}, s.slices, shrinkSlice).run(ctx)
	go newSource(s, Profiles, metav1.ListOptions{}, s.profiles, c.shrinkProfile).run(ctx)
}

// A source keeps one table current. Whatever goes wrong, the table keeps what it last knew.
type source[O metav1.Object, T any] struct {
	*Catalog
	resource, namespace string
	client              cache.ListerWatcherWithContext
	selectors           metav1.ListOptions
	table               *table[T]
	shrink              func(O) *T

	// version is where to resume; empty means that a list is due.
	version string
	// trouble is what was last logged, and is empty while all is well.
	trouble string
}

func newSource[O metav1.Object, T any](s *shard, resource string, selectors metav1.ListOptions, table *table[T], shrink func(O) *T) *source[O, T] {
	return &source[O, T]{
		Catalog: s.catalog, resource: resource, namespace: s.namespace,
		client: s.catalog.api(resource, s.namespace), selectors: selectors, table: table, shrink: shrink,
	}
}

func (s *source[O, T]) run(ctx context.Context) {
	defer s.setTrouble("")
	retry := firstRetry
	for {
		began := s.clock.Now()
		var err error
		if s.version == "" {
			err = s.list(ctx)
		}
		if err == nil {
			err = s.watch(ctx)
		}
		s.setBehind(!isRefusal(err))
		switch {
		case ctx.Err() != nil:
			return
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err), apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			s.version = ""
		case err != nil:
			s.failed(err)
		}
		if s.clock.Since(began) > longestRetry {
			retry = firstRetry
		}
		if err != nil || s.clock.Since(began) < time.Second {
			live.Sleep(ctx, s.clock, wait.Jitter(retry, 0.25))
			retry = min(2*retry, longestRetry)
		}
	}
}

func (s *source[O, T]) list(ctx context.Context) error {
	records := map[Key]*T{}
	options := s.selectors
	options.Limit = pageSize
	for {
		deadline, cancel := context.WithTimeout(ctx, pageTimeout)
		page, err := s.client.ListWithContext(deadline, options)
		cancel()
		if err != nil {
			return err
		}
		if err := meta.EachListItem(page, func(item runtime.Object) error {
			object, err := s.typed(item)
			if err == nil {
				records[keyOf(object)] = s.shrink(object)
			}
			return err
		}); err != nil {
			return err
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return err
		}
		if options.Continue = position.GetContinue(); options.Continue == "" {
			s.version = position.GetResourceVersion()
			break
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.replace(records)
	s.setState(synced)
	return nil
}

func (s *source[O, T]) watch(ctx context.Context) error {
	lifetime := wait.Jitter(watchTimeout, 1)
	// The deadline is for a server that has stopped answering, and so will not end the watch itself.
	ctx, cancel := context.WithTimeout(ctx, lifetime+time.Minute)
	defer cancel()
	options := s.selectors
	options.ResourceVersion, options.AllowWatchBookmarks, options.TimeoutSeconds = s.version, true, new(int64(lifetime.Seconds()))
	watcher, err := s.client.WatchWithContext(ctx, options)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	defer context.AfterFunc(ctx, watcher.Stop)()
	s.setBehind(false)
	if s.setTrouble("") {
		s.log.Info("watching again", "resource", s.resource, "namespace", s.namespace)
	}
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		object, err := s.typed(event.Object)
		if err != nil {
			return err
		}
		s.version = object.GetResourceVersion()
		var record *T
		switch event.Type {
		case watch.Bookmark:
			continue
		case watch.Added, watch.Modified:
			record = s.shrink(object)
		}
		s.mu.Lock()
		s.table.set(keyOf(object), record)
		s.mu.Unlock()
	}
	return nil
}

func (s *source[O, T]) typed(item runtime.Object) (O, error) {
	object, ok := item.(O)
	if !ok {
		return object, fmt.Errorf("got a %T among the %s", item, s.resource)
	}
	return object, nil
}

func (s *source[O, T]) failed(err error) {
	trouble := "cannot reach the API server; answering from what was last seen"
	if isRefusal(err) {
		trouble = "may not watch this resource; going on without it until `linkerd check setup` passes"
		s.mu.Lock()
		if s.table.state == pending {
			s.setState(refused)
		}
		s.mu.Unlock()
	}
	if s.setTrouble(trouble) {
		s.log.Warn(trouble, "resource", s.resource, "namespace", s.namespace, "error", err)
	}
}

func isRefusal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

func (s *source[O, T]) setBehind(behind bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.behind = behind && s.table.state == synced
}

// setTrouble reports whether that is news.
func (s *source[O, T]) setTrouble(trouble string) bool {
	switch {
	case trouble == s.trouble:
		return false
	case s.trouble == "":
		s.failing.WithLabelValues(s.resource).Inc()
	case trouble == "":
		s.failing.WithLabelValues(s.resource).Dec()
	}
	s.trouble = trouble
	return true
}

func (s *source[O, T]) setState(state syncState) {
	if s.table.state != state {
		s.table.state = state
		s.reviewShards()
	}
}

func keyOf(object metav1.Object) Key { return Key{object.GetNamespace(), object.GetName()} }
