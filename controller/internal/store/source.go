package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"example.com/linkerd/controller/internal/live"
)

const (
	watchTimeout = 5 * time.Minute
	firstRetry   = 200 * time.Millisecond
	longestRetry = 4 * time.Second
	// optionalWait is how long the API server's errors for an optional resource, as from a broken conversion webhook, hold up its shard.
	optionalWait = 10 * time.Second
)

// ErrAbsent is what a Resource's client returns from a list if the cluster has no such resource. Its table is then empty.
var ErrAbsent = errors.New("the cluster has no such resource")

// A Resource says what to watch.
type Resource struct {
	// Name is what logs and metrics call it.
	Name      string
	Client    cache.ListerWatcherWithContext
	Selectors metav1.ListOptions
	// Optional says that a shard can be used while this resource may not be read.
	Optional bool
}

// Watch returns a table that follows a resource until ctx ends. transform reduces an object to its record, or to nil to leave it out.
// Watch is for the function that builds a shard, which holds the store's lock, so observers can be added before the first record.
func Watch[O metav1.Object, T any](ctx context.Context, shard *Shard, resource Resource, transform func(O) *T) *Table[T] {
	table := &Table[T]{syncStatus: &syncStatus{optional: resource.Optional}, hub: shard.options.Hub, records: map[Key]*T{}}
	shard.tables = append(shard.tables, table.syncStatus)
	go (&source[O, T]{Shard: shard, resource: resource, table: table, transform: transform}).run(ctx)
	return table
}

// A source keeps one table current. Whatever goes wrong, the table keeps what it last knew.
type source[O metav1.Object, T any] struct {
	*Shard
	resource  Resource
	table     *Table[T]
	transform func(O) *T

	// version is where to resume; empty means that a list is due.
	version string
	// lastWarning is what was last logged, and is empty while all is well.
	lastWarning string
	// firstError is when the API server first answered with an error other than a refusal.
	firstError time.Time
}

func (s *source[O, T]) run(ctx context.Context) {
	defer s.setWarning("")
	retry := firstRetry
	for {
		began := s.options.Clock.Now()
		var err error
		if s.version == "" {
			err = s.list(ctx)
		}
		if err == nil {
			err = s.watch(ctx)
		}
		s.setProgress(false, !isRefusal(err) && !errors.Is(err, ErrAbsent))
		switch {
		case ctx.Err() != nil:
			return
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err), apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			s.version = ""
		case errors.Is(err, ErrAbsent):
			s.setWarning("")
			s.fill(nil)
		case apierrors.IsNotFound(err):
			// The CRD has gone, or no longer has this version. The next list finds out which.
			s.version = ""
			s.failed(err)
		case err != nil:
			s.failed(err)
		}
		if s.options.Clock.Since(began) > longestRetry {
			retry = firstRetry
		}
		if err != nil || s.options.Clock.Since(began) < time.Second {
			live.Sleep(ctx, s.options.Clock, wait.Jitter(retry, 0.25))
			retry = min(2*retry, longestRetry)
		}
	}
}

func (s *source[O, T]) list(ctx context.Context) error {
	records := map[Key]*T{}
	version, err := listAll(ctx, s.resource.Client, s.resource.Selectors, func(item runtime.Object) error {
		object, err := s.typed(item)
		if err == nil {
			records[keyOf(object)] = s.transform(object)
		}
		return err
	})
	if err != nil {
		return err
	}
	s.version = version
	s.fill(records)
	return nil
}

func (s *source[O, T]) fill(records map[Key]*T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.replace(records)
	s.table.absent, s.table.current = records == nil, true
	s.setState(synced)
}

func (s *source[O, T]) watch(ctx context.Context) error {
	lifetime := wait.Jitter(watchTimeout, 1)
	// The deadline is for a server that has stopped answering, and so will not end the watch itself.
	ctx, cancel := context.WithTimeout(ctx, lifetime+time.Minute)
	defer cancel()
	options := s.resource.Selectors
	options.ResourceVersion, options.AllowWatchBookmarks, options.TimeoutSeconds = s.version, true, new(int64(lifetime.Seconds()))
	watcher, err := s.resource.Client.WatchWithContext(ctx, options)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	defer context.AfterFunc(ctx, watcher.Stop)()
	s.setProgress(true, false)
	if s.setWarning("") {
		s.options.Log.Info("watching again", "resource", s.resource.Name, "namespace", s.Namespace)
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
			record = s.transform(object)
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
		return object, fmt.Errorf("got a %T among the %s", item, s.resource.Name)
	}
	return object, nil
}

func (s *source[O, T]) failed(err error) {
	warning := "cannot reach the API server; answering from what was last seen"
	if isRefusal(err) {
		warning = "may not watch this resource; going on without it until `linkerd check setup` passes"
		s.mu.Lock()
		if s.table.state == pending || s.table.absent && apierrors.IsForbidden(err) {
			s.setState(refused)
		}
		s.mu.Unlock()
	} else if _, answered := errors.AsType[*apierrors.StatusError](err); answered && s.resource.Optional {
		s.giveUpWaiting()
	}
	if s.setWarning(warning) {
		s.options.Log.Warn(warning, "resource", s.resource.Name, "namespace", s.Namespace, "error", err)
	}
}

// giveUpWaiting counts a resource that has never been read as refused, once its errors have lasted for optionalWait.
func (s *source[O, T]) giveUpWaiting() {
	if s.firstError.IsZero() {
		s.firstError = s.options.Clock.Now()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.table.state == pending && s.options.Clock.Since(s.firstError) >= optionalWait {
		s.setState(refused)
	}
}

func isRefusal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

func (s *source[O, T]) setProgress(current, behind bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.current, s.table.behind = current, behind && s.table.state == synced
}

// setWarning reports whether the warning differs from the last one.
func (s *source[O, T]) setWarning(warning string) bool {
	switch {
	case warning == s.lastWarning:
		return false
	case s.lastWarning == "":
		s.options.Failing.WithLabelValues(s.resource.Name).Inc()
	case warning == "":
		s.options.Failing.WithLabelValues(s.resource.Name).Dec()
	}
	s.lastWarning = warning
	return true
}

func (s *source[O, T]) setState(state syncState) {
	if s.table.state != state {
		s.table.state = state
		s.review()
	}
}

func keyOf(object metav1.Object) Key {
	return Key{Namespace: object.GetNamespace(), Name: object.GetName()}
}
