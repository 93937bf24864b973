package store

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const (
	// Each page is reduced to records before the next is fetched, which bounds memory at start.
	// An informer would hold the whole list as full objects.
	pageSize = 250
	// The API server's work for a page grows with the objects that follow it, so many short pages would take quadratic time.
	streamedPageSize = 2500
	pageTimeout      = 2 * time.Minute
)

// A Client is a typed or a dynamic client.
type Client[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// A streamer hands over the objects of a page one at a time, so that its pages can be long.
type streamer interface {
	Each(context.Context, metav1.ListOptions, func(runtime.Object) error) (metav1.ListMeta, error)
}

// ListWatch adapts a client for a Resource.
func ListWatch[L runtime.Object](client Client[L]) cache.ListerWatcherWithContext {
	adapted := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: client.Watch,
	}
	if pages, ok := client.(streamer); ok {
		return struct {
			*cache.ListWatch
			streamer
		}{adapted, pages}
	}
	return adapted
}

// listAll calls visit with every object, and returns the version that they are of.
func listAll(ctx context.Context, client cache.ListerWithContext, options metav1.ListOptions, visit func(runtime.Object) error) (string, error) {
	options.Limit = streamedPageSize
	pages, streams := client.(streamer)
	if !streams {
		options.Limit, pages = pageSize, wholePages{client}
	}
	for {
		deadline, cancel := context.WithTimeout(ctx, pageTimeout)
		position, err := pages.Each(deadline, options, visit)
		cancel()
		if options.Continue = position.Continue; err != nil || options.Continue == "" {
			return position.ResourceVersion, err
		}
	}
}

type wholePages struct{ cache.ListerWithContext }

func (w wholePages) Each(ctx context.Context, options metav1.ListOptions, visit func(runtime.Object) error) (metav1.ListMeta, error) {
	page, err := w.ListWithContext(ctx, options)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	position, err := meta.ListAccessor(page)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	return metav1.ListMeta{Continue: position.GetContinue(), ResourceVersion: position.GetResourceVersion()}, meta.EachListItem(page, visit)
}
