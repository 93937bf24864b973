package stored

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
)

// A Source holds what earlier stages stored: a *cluster.Client, or Manifests.
type Source interface {
	// Get returns the object that reference identifies, or an error for which apierrors.IsNotFound is true.
	Get(ctx context.Context, reference *unstructured.Unstructured) (*unstructured.Unstructured, error)
}

// Manifests are saved install YAML. Empty ones stand for an empty cluster.
type Manifests objects.List

// Get implements Source.
func (m Manifests) Get(_ context.Context, reference *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	// As with kubectl apply, the last copy of an object wins.
	for _, object := range slices.Backward(m) {
		if (objects.List{object}).Has(reference) {
			return object, nil
		}
	}
	return nil, apierrors.NewNotFound(objects.Resource(reference).GroupResource(), reference.GetName())
}

func get[T any](ctx context.Context, source Source, apiVersion, kind, namespace, name string) (*T, error) {
	typeMeta := metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}
	reference := objects.Reference(typeMeta.GroupVersionKind(), namespace, name)
	object, err := source.Get(ctx, reference)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", objects.Describe(reference), err)
	}
	return objects.As[T](object)
}
