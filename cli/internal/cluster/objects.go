package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"example.com/linkerd/cli/internal/objects"
)

// For returns the client for objects of the kind and namespace of object.
func (c *Client) For(object *unstructured.Unstructured) dynamic.ResourceInterface {
	return c.Dynamic.Resource(objects.Resource(object)).Namespace(object.GetNamespace())
}

// Get returns the live object that reference identifies.
func (c *Client) Get(ctx context.Context, reference *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return c.For(reference).Get(ctx, reference.GetName(), metav1.GetOptions{})
}
