package catalog

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/dynamic"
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
)

// Resources returns every resource that a Catalog reads, by its name in logs and metrics.
func Resources() []string {
	all := []string{Pods, Services, Slices}
	for _, kind := range kinds.All() {
		all = append(all, kind.Label())
	}
	return all
}

// ClusterAPI reads from a real API server.
func ClusterAPI(client *kube.Client) (API, error) {
	untyped, err := dynamic.NewForConfigAndClient(client.Config, client.HTTP)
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
			return store.ListWatch(kube.Resource[corev1.Pod, corev1.PodList](client, client.Core, resource, namespace))
		case Services:
			return store.ListWatch(kube.Resource[corev1.Service, corev1.ServiceList](client, client.Core, resource, namespace))
		case Slices:
			return store.ListWatch(
				kube.Resource[discoveryv1.EndpointSlice, discoveryv1.EndpointSliceList](client, client.Discovery, resource, namespace))
		}
		return store.ListWatch(untyped.Resource(custom[resource].GroupVersionResource()).Namespace(namespace))
	}, nil
}
