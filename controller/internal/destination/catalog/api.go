package catalog

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/controller/internal/store"
	"example.com/linkerd/internal/kinds"
)

// An API lists and watches a resource in one namespace, or in all if that is empty.
type API func(resource, namespace string) cache.ListerWatcherWithContext

// The built-in resources that a Catalog reads.
const (
	Pods     = "pods"
	Services = "services"
	Slices   = "endpointslices"
	Nodes    = "nodes"
)

// Resources returns every resource that a Catalog reads, by its name in logs and metrics.
func Resources() []string {
	all := []string{Pods, Services, Slices, Nodes}
	for _, kind := range kinds.All() {
		all = append(all, kind.Label())
	}
	return all
}

// ClusterAPI reads from a real API server.
func ClusterAPI(client *kube.Client, served *kube.Served) (API, error) {
	untyped, err := dynamic.NewForConfigAndClient(client.Config, client.HTTP)
	if err != nil {
		return nil, err
	}
	partial, err := metadata.NewForConfigAndClient(client.Config, client.HTTP)
	if err != nil {
		return nil, err
	}
	custom := map[string]kinds.Kind{}
	for _, kind := range kinds.All() {
		custom[kind.Label()] = kind
	}
	return func(resource, namespace string) cache.ListerWatcherWithContext {
		switch resource {
		case Pods:
			return store.ListWatch(kube.Paged[corev1.Pod, corev1.PodList](client, client.Core, resource, namespace))
		case Services:
			return store.ListWatch(kube.Paged[corev1.Service, corev1.ServiceList](client, client.Core, resource, namespace))
		case Nodes:
			return store.ListWatch(partial.Resource(corev1.SchemeGroupVersion.WithResource(resource)))
		case Slices:
			return store.ListWatch(
				kube.Paged[discoveryv1.EndpointSlice, discoveryv1.EndpointSliceList](client, client.Discovery, resource, namespace))
		}
		return store.ListWatch(&customClient{untyped: untyped, served: served, kind: custom[resource], namespace: namespace})
	}, nil
}

// A customClient reads a kind at the version that the cluster serves when it is listed. The CRD may come, change or go at any time.
type customClient struct {
	dynamic.ResourceInterface

	untyped   dynamic.Interface
	served    *kube.Served
	kind      kinds.Kind
	namespace string
	// listed says that a list has succeeded, and absent that the kind has since been found not to exist.
	listed, absent bool
}

func (c *customClient) List(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	if options.Continue != "" {
		return c.ResourceInterface.List(ctx, options)
	}
	resource, _, err := c.served.Resource(ctx, c.kind)
	undiscovered := errors.Is(err, kube.ErrNotServed)
	switch {
	case undiscovered && c.absent:
		return nil, store.ErrAbsent
	case undiscovered && !c.listed:
		c.ResourceInterface = c.untyped.Resource(c.kind.GroupVersionResource()).Namespace(c.namespace)
	case undiscovered:
	case err != nil:
		return nil, err
	default:
		c.ResourceInterface = c.untyped.Resource(resource).Namespace(c.namespace)
	}
	// Discovery lags behind an API server that has just started, and a kind that is wrongly taken for absent opens guarded ports.
	// So a list must agree, once. A refusal is agreement enough only if no objects are at stake.
	list, err := c.ResourceInterface.List(ctx, options)
	c.absent = undiscovered && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && !c.listed)
	if c.absent {
		return nil, store.ErrAbsent
	}
	c.listed = c.listed || err == nil
	return list, err
}
