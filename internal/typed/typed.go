// Package typed is a client for one built-in Kubernetes resource, with the verbs that the CLI and the controllers use.
// client-go's own brings its fakes, server-side apply and OpenAPI along, which cost each program megabytes of code and memory.
package typed

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// A Client speaks protobuf for the API type T, whose list type is L. As in client-go, an error comes with an empty object, and not nil.
type Client[T, L any] struct {
	group             rest.Interface
	parameters        runtime.ParameterCodec
	plural, namespace string
}

// New returns the client of a resource in an API group. An empty namespace means all of them, or a cluster-scoped resource.
func New[T, L any](group rest.Interface, parameters runtime.ParameterCodec, plural, namespace string) *Client[T, L] {
	return &Client[T, L]{group, parameters, plural, namespace}
}

func (c *Client[T, L]) Get(ctx context.Context, name string, options metav1.GetOptions) (*T, error) {
	return send[T](ctx, c.address(c.group.Get(), &options).Name(name))
}

func (c *Client[T, L]) List(ctx context.Context, options metav1.ListOptions) (*L, error) {
	return send[L](ctx, c.ListRequest(options))
}

// ListRequest is for a caller that decodes the list itself.
func (c *Client[T, L]) ListRequest(options metav1.ListOptions) *rest.Request {
	return c.address(c.group.Get(), &options).Timeout(timeout(options))
}

func (c *Client[T, L]) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	return c.ListRequest(options).Watch(ctx)
}

func (c *Client[T, L]) Create(ctx context.Context, object *T, options metav1.CreateOptions) (*T, error) {
	return send[T](ctx, c.address(c.group.Post(), &options).Body(object))
}

func (c *Client[T, L]) Update(ctx context.Context, object *T, options metav1.UpdateOptions) (*T, error) {
	return send[T](ctx, c.address(c.group.Put(), &options).Name(any(object).(metav1.Object).GetName()).Body(object))
}

func (c *Client[T, L]) address(request *rest.Request, options runtime.Object) *rest.Request {
	return request.UseProtobufAsDefault().NamespaceIfScoped(c.namespace, c.namespace != "").Resource(c.plural).VersionedParams(options, c.parameters)
}

func timeout(options metav1.ListOptions) time.Duration {
	if options.TimeoutSeconds == nil {
		return 0
	}
	return time.Duration(*options.TimeoutSeconds) * time.Second
}

func send[T any](ctx context.Context, request *rest.Request) (*T, error) {
	answer := new(T)
	return answer, request.Do(ctx).Into(any(answer).(runtime.Object))
}
