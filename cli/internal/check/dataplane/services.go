package dataplane

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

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

// readSlices returns the EndpointSlices of one namespace that belong to a Service.
func readSlices(ctx context.Context, s *snapshot.Snapshot, namespace, selector string) ([]discoveryv1.EndpointSlice, error) {
	list, err := s.Client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	return list.Items, err
}

// hasEndpoints reports whether anything is ready behind a Service. An ExternalName is taken on trust.
func hasEndpoints(ctx context.Context, s *snapshot.Snapshot, service *corev1.Service) (bool, error) {
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return true, nil
	}
	found, err := readSlices(ctx, s, service.Namespace, discoveryv1.LabelServiceName+"="+service.Name)
	return slices.ContainsFunc(found, func(slice discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
	}), err
}

// opaquePortsAgree finds two Services that lead to the same port of a pod and disagree about it. Destination then leaves the
// pod's port as it is, so a client that dials the pod, or has no proxy, waits for protocol detection.
func opaquePortsAgree(ctx context.Context, s *snapshot.Snapshot) error {
	mesh, err := s.Mesh()
	if err != nil {
		return finding.SkipIfMissing(err)
	}
	byDefault, _ := inject.ParsePorts(mesh.Proxy.OpaquePorts)
	services, unread := s.Services()
	type servicePort struct{ namespace, service, name string }
	marked, namespaces := map[servicePort]bool{}, map[string]bool{}
	for _, service := range services {
		annotated, _, _ := serviceport.Annotated(&service)
		for _, port := range service.Spec.Ports {
			if opaque := serviceport.MarkedOpaque(port, annotated); serviceport.IsTCP(port.Protocol) && (opaque || !byDefault.Contains(port.Port)) {
				marked[servicePort{service.Namespace, service.Name, port.Name}] = opaque
				namespaces[service.Namespace] = namespaces[service.Namespace] || opaque && s.Covers(service.Namespace)
			}
		}
	}
	maps.DeleteFunc(namespaces, func(_ string, hasMarks bool) bool { return !hasMarks })
	return finding.All(unread, finding.Each(slices.Sorted(maps.Keys(namespaces)), func(namespace string) error {
		found, err := readSlices(ctx, s, namespace, discoveryv1.LabelServiceName)
		fronts := frontsOf(found, detecting(s, namespace), func(service, port string) (opaque, counts bool) {
			opaque, counts = marked[servicePort{namespace, service, port}]
			return opaque, counts
		})
		problems := []error{err}
		for _, f := range fronts {
			if f.opaque != "" && f.detected != "" {
				problems = append(problems, finding.Warnf("Service %s/%s marks its pods' port %d as opaque, and Service %s does not. "+
					"If the server speaks first, clients that dial a pod or have no proxy wait 10 s; mark it in both, "+
					"or give the pods the annotation %s", namespace, f.opaque, f.port, f.detected, inject.AnnotationOpaquePorts).
					FixedBy(remedy.On("edit", "Service", namespace, f.detected)))
			}
		}
		return finding.All(problems...)
	}))
}

// A front is one port of one pod, with a Service in front of it that marks it as opaque, and one that does not.
type front struct {
	port             int32
	opaque, detected string
}

func frontsOf(found []discoveryv1.EndpointSlice, pods map[string]bool, mark func(service, port string) (opaque, counts bool)) (all []*front) {
	byPort := map[string]*front{}
	for _, slice := range found {
		service := slice.Labels[discoveryv1.LabelServiceName]
		for _, port := range slice.Ports {
			opaque, counts := mark(service, ptr.Deref(port.Name, ""))
			for _, endpoint := range slice.Endpoints {
				if !counts || port.Port == nil || endpoint.TargetRef == nil || !pods[endpoint.TargetRef.Name] {
					continue
				}
				key := fmt.Sprint(endpoint.TargetRef.Name, ":", *port.Port)
				if byPort[key] == nil {
					byPort[key] = &front{port: *port.Port}
					all = append(all, byPort[key])
				}
				if opaque {
					byPort[key].opaque = service
				} else {
					byPort[key].detected = service
				}
			}
		}
	}
	return all
}

// detecting returns the meshed pods of a namespace that name no opaque ports of their own.
func detecting(s *snapshot.Snapshot, namespace string) map[string]bool {
	pods := map[string]bool{}
	for _, pod := range s.DataPlane().Meshed {
		if pod.Namespace == namespace && pod.Annotations[inject.AnnotationOpaquePorts] == "" {
			pods[pod.Name] = true
		}
	}
	return pods
}
