package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/serviceport"
	"example.com/linkerd/pkg/inject"
)

// readServices returns the Services in scope, by NAME.NAMESPACE.
func (s *subject) readServices(ctx context.Context) (map[string]*corev1.Service, error) {
	list, err := inScope(s, func(namespace string) ([]corev1.Service, error) {
		list, err := s.client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing services: %w", err)
		}
		return list.Items, nil
	})
	services := map[string]*corev1.Service{}
	for i := range list {
		services[list[i].Name+"."+list[i].Namespace] = &list[i]
	}
	return services, err
}

// serviceNamed returns the Service of [INSTANCE.]SERVICE.NAMESPACE.svc.DOMAIN, or nil.
func (s *subject) serviceNamed(ctx context.Context, host, domain string) (*corev1.Service, error) {
	short, ok := strings.CutSuffix(host, ".svc."+domain)
	parts := strings.Split(short, ".")
	if !ok || len(parts) < 2 || len(parts) > 3 {
		return nil, nil //nolint:nilnil // no Service has such a name
	}
	name, namespace := parts[len(parts)-2], parts[len(parts)-1]
	if services, _ := s.services(); services[name+"."+namespace] != nil {
		return services[name+"."+namespace], nil
	}
	// It may be in a namespace that was not listed.
	live, err := s.Get(ctx, objects.Reference(corev1.SchemeGroupVersion.WithKind("Service"), namespace, name))
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // that is the answer
	}
	if err != nil {
		return nil, err
	}
	return objects.As[corev1.Service](live)
}

// opaquePortsAgree finds two Services that select the same pods and disagree about a port. Destination then leaves the
// pods' port as it is, so a client that dials a pod, or has no proxy, waits for protocol detection.
func (s *subject) opaquePortsAgree(context.Context) error {
	services, unread := s.services()
	type podPort struct{ namespace, selector, port string }
	opaque, detected := map[podPort]*corev1.Service{}, map[podPort]*corev1.Service{}
	var order []podPort
	for _, key := range slices.Sorted(maps.Keys(services)) {
		service := services[key]
		if len(service.Spec.Selector) == 0 || !s.covers(service.Namespace) {
			continue
		}
		annotated, _, _ := serviceport.Annotated(service)
		for _, port := range service.Spec.Ports {
			switch at := (podPort{service.Namespace, labels.Set(service.Spec.Selector).String(), port.TargetPort.String()}); {
			case !serviceport.IsTCP(port.Protocol):
			case serviceport.MarkedOpaque(port, annotated):
				opaque[at], order = service, append(order, at)
			case !s.opaqueByDefault(port.Port):
				detected[at] = service
			}
		}
	}
	problems := []error{unread}
	for _, at := range order {
		if other := detected[at]; other != nil && s.detectsOn(other) {
			problems = append(problems, warnf("Service %s/%s marks its pods' port %s as opaque, and Service %s does not. If the server speaks first, "+
				"clients that dial a pod or have no proxy wait 10 s; mark it in both, or give the pods the annotation %s",
				at.namespace, opaque[at].Name, at.port, other.Name, inject.AnnotationOpaquePorts).fixedBy(kubectl("edit", "Service", other.Namespace, other.Name)))
		}
	}
	return all(problems...)
}

func (s *subject) opaqueByDefault(port int32) bool {
	mesh, err := s.mesh()
	if err != nil {
		return false
	}
	ports, _ := inject.ParsePorts(mesh.Proxy.OpaquePorts)
	return ports.Contains(port)
}

// detectsOn reports whether a Service selects a meshed pod that names no opaque ports of its own.
func (s *subject) detectsOn(service *corev1.Service) bool {
	selector := labels.SelectorFromValidatedSet(service.Spec.Selector)
	return slices.ContainsFunc(s.dataPlane().meshed, func(pod *metav1.ObjectMeta) bool {
		return pod.Namespace == service.Namespace && pod.Annotations[inject.AnnotationOpaquePorts] == "" && selector.Matches(labels.Set(pod.Labels))
	})
}
