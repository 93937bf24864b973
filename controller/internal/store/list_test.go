package store

import (
	"context"
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// twoPages serves one pod on each page, and fails the second with its error.
type twoPages struct {
	err   error
	limit int64
}

func (p *twoPages) List(_ context.Context, options metav1.ListOptions) (*corev1.PodList, error) {
	p.limit = options.Limit
	page := func(pod, next string) *corev1.PodList {
		return &corev1.PodList{ListMeta: metav1.ListMeta{Continue: next, ResourceVersion: "7"}, Items: []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: pod}}}}
	}
	if options.Continue == "next" {
		return page("second", ""), p.err
	}
	return page("first", "next"), nil
}

func (*twoPages) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return nil, errors.ErrUnsupported
}

type streamedPages struct{ *twoPages }

func (p streamedPages) Each(ctx context.Context, options metav1.ListOptions, visit func(runtime.Object) error) (metav1.ListMeta, error) {
	return wholePages{ListWatch(p.twoPages)}.Each(ctx, options, visit)
}

func TestAListHasEveryPageOrFails(t *testing.T) {
	for _, fault := range []error{nil, errors.New("the second page fails")} {
		pages := &twoPages{err: fault}
		for limit, client := range map[int64]cache.ListerWithContext{pageSize: ListWatch(pages), streamedPageSize: ListWatch(streamedPages{pages})} {
			var names []string
			version, err := listAll(t.Context(), client, metav1.ListOptions{}, func(object runtime.Object) error {
				names = append(names, object.(*corev1.Pod).Name)
				return nil
			})
			whole := version == "7" && slices.Equal(names, []string{"first", "second"})
			if !errors.Is(err, fault) || err == nil && !whole || pages.limit != limit {
				t.Errorf("pages of %d with the fault %v: asked for %d, and got %v at version %q and the error %v", limit, fault, pages.limit, names, version, err)
			}
		}
	}
}
