package injector

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
)

const (
	readTimeout = 5 * time.Second
	// A namespace that is known but no longer watched is read afresh only if that is quick.
	refreshTimeout        = time.Second
	firstRetry, lastRetry = 250 * time.Millisecond, 30 * time.Second
	watchSeconds          = 600
)

// namespaces knows the labels and settings of the namespaces in scope.
type namespaces struct {
	app               *app.App
	reads             singleflight.Group
	unwatched, unread *onceLog
	// followsOne is set once the API server is known to report changes to the watch of one namespace.
	followsOne atomic.Bool

	mu    sync.RWMutex
	known map[string]knownNamespace
}

type knownNamespace struct {
	meta metav1.ObjectMeta
	// watched says that a watch keeps meta current.
	watched bool
}

func newNamespaces(a *app.App) *namespaces {
	return &namespaces{app: a, unwatched: newOnceLog(a.Log), unread: newOnceLog(a.Log), known: map[string]knownNamespace{}}
}

// get calls the API server only for a namespace that no watch has brought, and falls back on what it last knew.
func (n *namespaces) get(ctx context.Context, name string) (metav1.ObjectMeta, error) {
	n.mu.RLock()
	last, known := n.known[name]
	n.mu.RUnlock()
	if last.watched {
		return last.meta, nil
	}
	if known {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
	}
	var read singleflight.Result
	select {
	case read = <-n.reads.DoChan(name, func() (any, error) { return n.read(context.WithoutCancel(ctx), name) }):
	case <-ctx.Done():
		read.Err = ctx.Err()
	}
	if read.Err != nil && known {
		return last.meta, nil
	}
	meta, _ := read.Val.(metav1.ObjectMeta)
	return meta, read.Err
}

func (n *namespaces) read(ctx context.Context, name string) (metav1.ObjectMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	client := kube.Resource[corev1.Namespace, corev1.NamespaceList](n.app.Client, n.app.Client.Core, "namespaces", "")
	object, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		n.unread.warn(name, "cannot read the Namespace", err)
		return metav1.ObjectMeta{}, err
	}
	n.unread.clear(name)
	meta := trim(&object.ObjectMeta)
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.known[name].watched {
		n.known[name] = knownNamespace{meta: meta}
	}
	return meta, nil
}

// trim keeps what injection and selectors read.
func trim(meta *metav1.ObjectMeta) metav1.ObjectMeta {
	var annotations map[string]string
	for key, value := range meta.Annotations {
		if strings.Contains(key, "linkerd.io/") {
			if annotations == nil {
				annotations = map[string]string{}
			}
			annotations[key] = value
		}
	}
	return metav1.ObjectMeta{Name: meta.Name, Labels: meta.Labels, Annotations: annotations}
}

func (n *namespaces) store(meta *metav1.ObjectMeta, watched bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.known[meta.Name] = knownNamespace{meta: trim(meta), watched: watched}
}

func (n *namespaces) forget(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.known, name)
}

// distrust notes that the watch of one namespace, or of all if name is empty, has ended.
func (n *namespaces) distrust(name string, complete bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for key, entry := range n.known {
		switch {
		case name != corev1.NamespaceAll && key != name:
		case entry.watched:
			n.known[key] = knownNamespace{meta: entry.meta}
		case complete:
			// A whole watch did not bring it, so it was deleted between two watches.
			delete(n.known, key)
		}
	}
}

// follow watches the namespaces that the setup names, until ctx ends.
func (n *namespaces) follow(ctx context.Context, setup *live.Value[*config.Setup]) {
	for ctx.Err() == nil {
		current, err := setup.Wait(ctx)
		if err != nil {
			return
		}
		scope, stop := context.WithCancel(ctx)
		var watches sync.WaitGroup
		for _, name := range current.Watched() {
			watches.Go(func() { n.keepWatching(scope, name) })
		}
		waitForNewScope(ctx, setup, current.Watched())
		stop()
		watches.Wait()
		if next, _ := setup.Get(); ctx.Err() == nil {
			n.app.Log.Info("the scope has changed", "scope", next.Scope, "namespaces", next.DataPlaneNamespaces)
			n.mu.Lock()
			maps.DeleteFunc(n.known, func(name string, _ knownNamespace) bool { return !next.Covers(name) })
			n.mu.Unlock()
		}
	}
}

func waitForNewScope(ctx context.Context, setup *live.Value[*config.Setup], watched []string) {
	for {
		changed := setup.Changed()
		if latest, _ := setup.Get(); !slices.Equal(latest.Watched(), watched) {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// keepWatching follows one namespace, or all if name is empty.
func (n *namespaces) keepWatching(ctx context.Context, name string) {
	for delay := firstRetry; ctx.Err() == nil; delay = min(2*delay, lastRetry) {
		began := n.app.Clock.Now()
		err := n.watch(ctx, name)
		n.distrust(name, err == nil)
		if err != nil && ctx.Err() == nil {
			n.unwatched.warn(name, "cannot watch Namespaces; each is read as its pods arrive", err)
		}
		if n.app.Clock.Since(began) > lastRetry {
			delay = firstRetry
		}
		live.Sleep(ctx, n.app.Clock, delay)
	}
}

// canFollowOne reports whether the watch of one namespace can be believed. Before 1.30.4 it opens, and then misses every change.
func (n *namespaces) canFollowOne(ctx context.Context) bool {
	if !n.followsOne.Load() {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		var server struct {
			GitVersion string `json:"gitVersion"`
		}
		body, err := n.app.Client.Core.Get().AbsPath("/version").SetHeader("Accept", "application/json").DoRaw(ctx)
		if err != nil || json.Unmarshal(body, &server) != nil {
			return false
		}
		if release, err := version.ParseGeneric(server.GitVersion); err == nil && release.AtLeast(version.MajorMinor(1, 30).WithPatch(4)) {
			n.followsOne.Store(true)
		}
	}
	return n.followsOne.Load()
}

// watch runs one watch to its end. At resource version 0 it opens with the API server's cache, and needs no list.
// With no version, an API server on an old etcd cannot prove that cache fresh, and fails the watch.
func (n *namespaces) watch(ctx context.Context, name string) error {
	reliable := name == corev1.NamespaceAll || n.canFollowOne(ctx)
	// The deadline ends a connection that has gone silent.
	ctx, cancel := context.WithTimeout(ctx, (watchSeconds+30)*time.Second)
	defer cancel()
	request := n.app.Client.Core.Get().Resource("namespaces").Param("watch", "true")
	if name != corev1.NamespaceAll {
		// Only on this path does the API server take the request to be inside the namespace, where a RoleBinding can allow it.
		request = n.app.Client.Core.Get().Prefix("watch").Resource("namespaces").Name(name)
	}
	stream, err := request.Param("resourceVersion", "0").Param("timeoutSeconds", strconv.Itoa(watchSeconds)).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json").Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	n.unwatched.clear(name)
	for decoder := json.NewDecoder(stream); ; {
		var event struct {
			Type   watch.EventType              `json:"type"`
			Object metav1.PartialObjectMetadata `json:"object"`
		}
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch event.Type {
		case watch.Added, watch.Modified:
			n.store(&event.Object.ObjectMeta, reliable)
		case watch.Deleted:
			n.forget(event.Object.Name)
		case watch.Error:
			return errors.New("the API server ended the watch with an error")
		}
	}
}
