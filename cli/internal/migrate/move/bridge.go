package move

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
)

// Components returns the components that both control planes have, in the order in which they depend on one another.
func Components() []string { return []string{names.Identity, names.Destination, names.Injector} }

// Bridge returns the name under which one of our components, or one of its objects, runs while upstream's holds the real name.
func Bridge(name string) string { return name + "-bridge" }

// A Service is one by which upstream's proxies reach a component.
type Service struct{ Name, Component string }

// ProxyServices returns upstream's Services whose selectors decide which control plane the proxies use.
func ProxyServices() []Service {
	return []Service{
		{names.Workload(names.Identity), names.Identity}, {names.IdentityHeadless, names.Identity},
		{"linkerd-dst", names.Destination}, {names.DestinationHeadless, names.Destination}, {PolicyService, names.Destination},
	}
}

// Selected returns the component whose pods the Service leads to.
func (s Service) Selected(ctx context.Context, source stored.Source, namespace string) (string, error) {
	reference := objects.Reference(corev1.SchemeGroupVersion.WithKind("Service"), namespace, s.Name)
	live, err := source.Get(ctx, reference)
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", objects.Describe(reference), err)
	}
	service, err := objects.As[corev1.Service](live)
	if err != nil {
		return "", err
	}
	return service.Spec.Selector[names.LabelComponent], nil
}

// Deployment returns the Deployment of a component, or of its bridge.
func Deployment(ctx context.Context, source stored.Source, namespace, component string) (*appsv1.Deployment, error) {
	reference := objects.Reference(appsv1.SchemeGroupVersion.WithKind("Deployment"), namespace, names.Workload(component))
	live, err := source.Get(ctx, reference)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", objects.Describe(reference), err)
	}
	return objects.As[appsv1.Deployment](live)
}
