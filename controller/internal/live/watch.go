package live

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"example.com/linkerd/controller/internal/kube"
)

// ErrMissing is the error of a Value whose object does not exist.
var ErrMissing = errors.New("does not exist")

// A Source names one object.
type Source struct {
	Group                     rest.Interface
	Resource, Namespace, Name string
}

// Watch follows one object until ctx ends. It selects by name, so a Role can grant list and watch on that object alone.
func Watch[O any, PO kube.Object[O], T any](ctx context.Context, log *slog.Logger, source Source, parse func(PO) (T, error)) *Value[T] {
	value := &Value[T]{}
	fail := func(err error) {
		log.Warn("cannot use the object; keeping its last good content, if any", "resource", source.Resource, "name", source.Name, "error", err)
		value.Fail(err)
	}
	missing := func() { fail(fmt.Errorf("%s %s/%s %w", source.Resource, source.Namespace, source.Name, ErrMissing)) }
	read := func(object any) {
		typed, ok := object.(PO)
		if !ok {
			return
		}
		if parsed, err := parse(typed); err != nil {
			fail(err)
		} else {
			value.Set(parsed)
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(source.Group, source.Resource, source.Namespace,
			fields.OneTermEqualSelector(metav1.ObjectNameField, source.Name)),
		ObjectType: runtime.Object(PO(new(O))),
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    read,
			UpdateFunc: func(_, object any) { read(object) },
			DeleteFunc: func(any) { missing() },
		},
	})
	go informer.RunWithContext(ctx)
	go func() {
		if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) && len(store.ListKeys()) == 0 {
			if _, ok := value.Get(); !ok {
				missing()
			}
		}
	}()
	return value
}
