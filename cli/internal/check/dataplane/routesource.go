package dataplane

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/routing"
	"example.com/linkerd/internal/serviceport"
)

// A routeSource is a routing.Source over what check reads. It reads a namespace that check was not pointed at when a route names it.
type routeSource struct {
	s *snapshot.Snapshot
	// namespace returns what is known of a namespace, and pod returns a pod in full, or nil.
	namespace func(string) *routeNamespace
	pod       func(*metav1.ObjectMeta) *corev1.Pod
	profiles  authz.List
}

type routeNamespace struct {
	policy   *policies.Policy
	services map[string]*corev1.Service
}

// Routing returns the routes and the Services of the whole scope, for a caller that needs them all.
func Routing(ctx context.Context, s *snapshot.Snapshot) (routing.Mesh, []corev1.Service, error) {
	source, services, err := readRouting(ctx, s)
	for _, f := range finding.Flatten(err) {
		// A kind that is not served is skipped, and has no objects.
		if source == nil || f.Unverified || f.Status != report.Skipped {
			return routing.Mesh{}, nil, f
		}
	}
	return source.mesh(), services, nil
}

// readRouting returns the mesh as package routing reads it, and the Services in the namespaces that check was pointed at.
func readRouting(ctx context.Context, s *snapshot.Snapshot) (*routeSource, []corev1.Service, error) {
	index := s.Policy()
	if index.Settings == nil {
		return nil, nil, index.Unread
	}
	services, unreadServices := s.Services()
	stored, unreadProfiles := s.CustomResources(ctx, kinds.Get(kinds.ServiceProfile))
	source := &routeSource{s: s}
	for _, text := range stored {
		source.profiles = append(source.profiles, kinds.Get(kinds.ServiceProfile).Decode(text))
	}
	source.pod = func(meta *metav1.ObjectMeta) *corev1.Pod {
		pod, _ := s.FullPod(ctx, meta) // Without it, the Service's own word stands.
		return pod
	}
	source.namespace = func(namespace string) *routeNamespace {
		known, _ := snapshot.Memo(s, "routing "+namespace, func() (*routeNamespace, error) {
			return readRouteNamespace(ctx, s, namespace, services), nil
		})
		return known
	}
	return source, services, finding.All(index.Unread, unreadServices, unreadProfiles)
}

// readRouteNamespace returns nil for a namespace that destination does not watch, or that the user may not read.
func readRouteNamespace(ctx context.Context, s *snapshot.Snapshot, namespace string, services []corev1.Service) *routeNamespace {
	index := s.Policy()
	if setup := index.Settings.Setup; setup != nil && setup.Scope != config.ScopeCluster && !setup.Covers(namespace) {
		return nil
	}
	known := &routeNamespace{policy: index.Of(namespace), services: map[string]*corev1.Service{}}
	if known.policy == nil {
		var err error
		if known.policy, err = index.Settings.Read(ctx, s.Client, namespace); err != nil || known.policy.Err() != nil {
			return nil
		}
	}
	if !slices.ContainsFunc(services, func(service corev1.Service) bool { return service.Namespace == namespace }) {
		var err error
		if services, err = s.ListServices(ctx, namespace); err != nil {
			return nil
		}
	}
	for i := range services {
		if services[i].Namespace == namespace {
			known.services[services[i].Name] = &services[i]
		}
	}
	return known
}

func (r *routeSource) mesh() routing.Mesh {
	settings := r.s.Policy().Settings
	return routing.Mesh{Source: r, ClusterDomain: settings.Mesh.ClusterDomain, Networks: settings.Of(nil).Networks}
}

func (r *routeSource) Sees(namespace string) bool { return r.namespace(namespace) != nil }

func (r *routeSource) Objects(kind kinds.ID, namespace string) []*kinds.Object {
	switch {
	case kind == kinds.ServiceProfile:
		return r.profiles.Objects(kind, namespace)
	case r.Sees(namespace):
		return r.namespace(namespace).policy.Objects(kind, namespace)
	}
	return nil
}

func (r *routeSource) Object(kind kinds.ID, key routing.Key) *kinds.Object {
	return authz.List(r.Objects(kind, key.Namespace)).Object(kind, key)
}

// Namespaces knows only of ServiceProfiles, which is all that routing asks about.
func (r *routeSource) Namespaces(...kinds.ID) []string {
	found := map[string]bool{}
	for _, profile := range r.profiles {
		found[profile.Namespace] = true
	}
	return slices.Sorted(maps.Keys(found))
}

func (r *routeSource) Routes(namespace string, parent routing.Parent) []*kinds.Object {
	return slices.DeleteFunc(r.routesIn(namespace), func(route *kinds.Object) bool { return !slices.Contains(routing.Parents(route), parent) })
}

func (r *routeSource) routesIn(namespace string) (routes []*kinds.Object) {
	for _, kind := range routing.RouteKinds() {
		routes = append(routes, r.Objects(kind, namespace)...)
	}
	return routes
}

func (r *routeSource) service(key routing.Key) *corev1.Service {
	if !r.Sees(key.Namespace) {
		return nil
	}
	return r.namespace(key.Namespace).services[key.Name]
}

func (r *routeSource) RoutedService(key routing.Key) *routing.Service {
	if service := r.service(key); service != nil {
		return routing.ReadService(service)
	}
	return nil
}

// Opaque lets one meshed pod speak for the Service's others, as destination does.
func (r *routeSource) Opaque(key routing.Key, number uint16) bool {
	service, defaults := r.service(key), r.s.Policy().Settings.Defaults
	if service == nil {
		return defaults.Opaque.Contains(int32(number))
	}
	i := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
		return port.Port == int32(number) && serviceport.IsTCP(port.Protocol)
	})
	annotated, hasAnnotation, _ := serviceport.Annotated(service)
	if i < 0 || serviceport.MarkedOpaque(service.Spec.Ports[i], annotated) || !hasAnnotation && defaults.Opaque.Contains(int32(number)) {
		return i >= 0
	}
	pod := r.podBehind(service)
	if !pod.Meshed() {
		return false
	}
	target, leads := policies.TargetPort(service, service.Spec.Ports[i], pod)
	return leads && authz.Opaque(r.namespace(key.Namespace).policy, pod, target, pod.Opaque.Contains(int32(target)))
}

func (r *routeSource) podBehind(service *corev1.Service) *meshpod.Pod {
	selector, meshed := labels.SelectorFromValidatedSet(service.Spec.Selector), r.s.DataPlane().Meshed
	i := slices.IndexFunc(meshed, func(pod *metav1.ObjectMeta) bool {
		return pod.Namespace == service.Namespace && !selector.Empty() && selector.Matches(labels.Set(pod.Labels))
	})
	if i < 0 {
		return nil
	}
	if pod := r.pod(meshed[i]); pod != nil {
		return meshpod.Read(pod, r.s.Policy().Settings.Defaults)
	}
	return nil
}
