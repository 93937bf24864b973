package dataplane

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/serviceport"
	"example.com/linkerd/pkg/inject"
)

// serviceNamed returns the Service of [INSTANCE.]SERVICE.NAMESPACE.svc.DOMAIN, or nil.
func serviceNamed(ctx context.Context, s *snapshot.Snapshot, host, domain string) (*corev1.Service, error) {
	short, ok := strings.CutSuffix(host, ".svc."+domain)
	parts := strings.Split(short, ".")
	if !ok || len(parts) < 2 || len(parts) > 3 {
		return nil, nil //nolint:nilnil // no Service has such a name
	}
	name, namespace := parts[len(parts)-2], parts[len(parts)-1]
	services, _ := s.Services()
	for i := range services {
		if services[i].Name == name && services[i].Namespace == namespace {
			return &services[i], nil
		}
	}
	// It may be in a namespace that was not listed.
	live, err := s.Get(ctx, snapshot.CoreObject("Service", namespace, name))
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
func opaquePortsAgree(_ context.Context, s *snapshot.Snapshot) error {
	services, unread := s.Services()
	type podPort struct{ namespace, selector, port string }
	opaque, detected := map[podPort]*corev1.Service{}, map[podPort]*corev1.Service{}
	var order []podPort
	services = slices.SortedFunc(slices.Values(services), func(a, b corev1.Service) int {
		return cmp.Compare(a.Name+"."+a.Namespace, b.Name+"."+b.Namespace)
	})
	for i := range services {
		service := &services[i]
		if len(service.Spec.Selector) == 0 || !s.Covers(service.Namespace) {
			continue
		}
		annotated, _, _ := serviceport.Annotated(service)
		for _, port := range service.Spec.Ports {
			switch at := (podPort{service.Namespace, labels.Set(service.Spec.Selector).String(), port.TargetPort.String()}); {
			case !serviceport.IsTCP(port.Protocol):
			case serviceport.MarkedOpaque(port, annotated):
				opaque[at], order = service, append(order, at)
			case !opaqueByDefault(s, port.Port):
				detected[at] = service
			}
		}
	}
	problems := []error{unread}
	for _, at := range order {
		if other := detected[at]; other != nil && detectsOn(s, other) {
			problems = append(problems, finding.Warnf("Service %s/%s marks its pods' port %s as opaque, "+
				"and Service %s does not. If the server speaks first, "+
				"clients that dial a pod or have no proxy wait 10 s; mark it in both, or give the pods the annotation %s",
				at.namespace, opaque[at].Name, at.port, other.Name, inject.AnnotationOpaquePorts).
				FixedBy(remedy.On("edit", "Service", other.Namespace, other.Name)))
		}
	}
	return finding.All(problems...)
}

func opaqueByDefault(s *snapshot.Snapshot, port int32) bool {
	mesh, err := s.Mesh()
	if err != nil {
		return false
	}
	ports, _ := inject.ParsePorts(mesh.Proxy.OpaquePorts)
	return ports.Contains(port)
}

// detectsOn reports whether a Service selects a meshed pod that names no opaque ports of its own.
func detectsOn(s *snapshot.Snapshot, service *corev1.Service) bool {
	selector := labels.SelectorFromValidatedSet(service.Spec.Selector)
	return slices.ContainsFunc(s.DataPlane().Meshed, func(pod *metav1.ObjectMeta) bool {
		return pod.Namespace == service.Namespace && pod.Annotations[inject.AnnotationOpaquePorts] == "" &&
			selector.Matches(labels.Set(pod.Labels))
	})
}
