package status

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/destination/catalog"
	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/controller/internal/store/feed"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
)

const (
	// batchDelay gathers the changes of a rollout into few reviews. It also slows a contest with another writer of the same conditions.
	batchDelay   = 500 * time.Millisecond
	longestRetry = 30 * time.Second
	// findNamespaces is the item of the queue that stands for the set of namespaces, and not for one of them.
	findNamespaces = ""
)

var errNoStatus = errors.New("its CRD has no status subresource")

// A patchFunc applies a merge patch to an object's status, and returns the object's new resource version.
type patchFunc func(ctx context.Context, object *kinds.Object, patch []byte) (string, error)

func patcher(client dynamic.Interface, served *kube.Served) patchFunc {
	return func(ctx context.Context, object *kinds.Object, patch []byte) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		resource, hasStatus, err := served.Resource(ctx, kinds.Get(object.Kind))
		if err != nil {
			return "", err
		} else if !hasStatus {
			return "", errNoStatus
		}
		// Upstream's schemas lack some of the fields, and the API server would warn of each at every write.
		options := metav1.PatchOptions{FieldValidation: metav1.FieldValidationIgnore}
		objects := client.Resource(resource).Namespace(object.Namespace)
		patched, err := objects.Patch(ctx, object.Name, types.MergePatchType, patch, options, "status")
		if err != nil {
			return "", err
		}
		return patched.GetResourceVersion(), nil
	}
}

// A writer keeps the status of policy objects current.
// It reviews one namespace at a time, when something that the last review read changes.
type writer struct {
	catalog    *catalog.Catalog
	patch      patchFunc
	controller string
	clock      clock.Clock
	failures   *failureLog
}

// A followed namespace is one that has policy objects.
type followed struct {
	reports *feed.Feed[struct{}, *backlog]
	facts   *facts
	// stale and doubt are the channels of those two whose closing will queue the namespace again.
	stale, doubt <-chan struct{}

	written map[types.UID]write
}

// A backlog is the reports of one review. It is emptied once they have been written, as they take much memory.
type backlog struct {
	objects []reported
	done    bool
}

// A write is the last one to an object. A schema may prune what was sent, so the stored status does not always show that it was made.
type write struct {
	// report is the fingerprint of what was written.
	report [sha256.Size]byte
	// versions are the object's resource versions before and after.
	versions []string
}

// open returns the feed of one answer from the catalog, which the caller must close.
func open[A any](objects *catalog.Catalog, answer func(catalog.View) A) *feed.Feed[struct{}, A] {
	compute := func(tracker *feed.Tracker, _ struct{}) A { return catalog.Read(objects, tracker, answer) }
	return feed.NewGroup(objects.Hub(), compute).Open(struct{}{})
}

// A term is the state of a writer while its replica leads. One goroutine uses it.
type term struct {
	*writer
	queue      workqueue.TypedRateLimitingInterface[string]
	namespaces *feed.Feed[struct{}, []string]
	followed   map[string]*followed
	// namespacesStale is the channel whose closing will queue findNamespaces again.
	namespacesStale <-chan struct{}
}

func (w *writer) run(ctx context.Context) {
	t := &term{
		writer: w, followed: map[string]*followed{},
		queue:      workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](batchDelay, longestRetry)),
		namespaces: open(w.catalog, func(view catalog.View) []string { return view.Namespaces(authz.Kinds()...) }),
	}
	context.AfterFunc(ctx, t.queue.ShutDown)
	t.queue.Add(findNamespaces)
	for item, _ := t.queue.Get(); ctx.Err() == nil; item, _ = t.queue.Get() {
		switch {
		case item == findNamespaces:
			t.findNamespaces(ctx)
		case t.sync(ctx, item):
			t.queue.Forget(item)
		default:
			t.queue.AddRateLimited(item)
		}
		t.queue.Done(item)
	}
	t.namespaces.Close()
	for _, f := range t.followed {
		f.close()
	}
}

func (t *term) findNamespaces(ctx context.Context) {
	namespaces, stale := t.namespaces.Current()
	t.requeueWhen(ctx, stale, &t.namespacesStale, findNamespaces)
	for _, namespace := range namespaces {
		if t.followed[namespace] == nil {
			t.queue.Add(namespace)
		}
	}
}

// requeueWhen queues an item when a channel closes. It notes the channel in awaited, so as to wait for it only once.
func (t *term) requeueWhen(ctx context.Context, stale <-chan struct{}, awaited *<-chan struct{}, item string) {
	if *awaited == stale {
		return
	}
	*awaited = stale
	go func() {
		select {
		case <-stale:
			t.queue.AddAfter(item, batchDelay)
		case <-ctx.Done():
		}
	}()
}

func (t *term) follow(namespace string) *followed {
	f := &followed{facts: feed.NewMemo[fact, any](t.catalog.Hub())}
	f.reports = feed.NewGroup(t.catalog.Hub(), func(tracker *feed.Tracker, _ struct{}) *backlog {
		f.facts.Begin(tracker)
		return catalog.Read(t.catalog, tracker, func(view catalog.View) *backlog {
			return &backlog{objects: review(view, f.facts, namespace, t.controller)}
		})
	}).Open(struct{}{})
	return f
}

func (w *writer) readFact(tracker *feed.Tracker, f fact) any {
	return catalog.Read(w.catalog, tracker, f.read)
}

func (f *followed) close() {
	f.reports.Close()
	f.facts.Close()
}

// sync writes what differs in a namespace, and reports false if something is to be tried again.
func (t *term) sync(ctx context.Context, namespace string) bool {
	f := t.followed[namespace]
	if f == nil {
		f = t.follow(namespace)
		t.followed[namespace] = f
	}
	doubt := f.facts.Recheck(t.readFact)
	pending, stale := f.reports.Current()
	if !pending.done && len(pending.objects) == 0 {
		f.close()
		delete(t.followed, namespace)
		return true
	}
	t.requeueWhen(ctx, doubt, &f.doubt, namespace)
	t.requeueWhen(ctx, stale, &f.stale, namespace)
	if pending.done {
		return true
	}

	written, skipped, ok := map[types.UID]write{}, map[kinds.ID]bool{}, true
	for _, object := range pending.objects {
		uid, kind := object.Object.UID, object.Object.Kind
		if last := f.written[uid]; slices.Contains(last.versions, object.ResourceVersion) && last.report == object.report.fingerprint() {
			written[uid] = last
		} else if !skipped[kind] {
			var err error
			written[uid], err = t.write(ctx, object)
			// A missing grant or subresource would fail the other objects of the kind too.
			skipped[kind], ok = apierrors.IsForbidden(err) || errors.Is(err, errNoStatus), ok && err == nil
		}
	}
	if f.written = written; ok {
		*pending = backlog{done: true}
	}
	return ok
}

// write returns an error only if trying again may help.
func (w *writer) write(ctx context.Context, object reported) (write, error) {
	done := write{report: object.report.fingerprint(), versions: []string{object.ResourceVersion}}
	warn := func(err error) {
		w.failures.warn("cannot write the status of this kind; its objects take effect all the same, and `linkerd check` reports on them",
			string(object.Object.Kind), err, "namespace", object.Object.Namespace, "name", object.Object.Name)
	}
	fields, err := object.report.merge(object.Status, w.controller, metav1.NewTime(w.clock.Now()))
	if err != nil {
		warn(err)
	}
	if fields == nil {
		return done, nil
	}
	// With the resource version, the patch fails if another controller has written since, and so cannot undo that write.
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]string{"resourceVersion": object.ResourceVersion}, "status": fields})
	version, err := w.patch(ctx, object.Object, patch)
	switch {
	case err == nil:
		done.versions = append(done.versions, version)
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), ctx.Err() != nil:
		// The object has changed or gone, and the watch will tell of that.
	case apierrors.IsInvalid(err):
		warn(err)
	default:
		warn(err)
		return write{}, err
	}
	return done, nil //nolint:nilerr // Trying again cannot help with the errors that come this far.
}
