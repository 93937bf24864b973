package dataplane

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/routing"
)

// routesApply reports what destination writes into the status of routes and EgressNetworks, and what only check can see.
func routesApply(ctx context.Context, s *snapshot.Snapshot) error {
	source, services, unread := readRouting(ctx, s)
	if source == nil {
		return unread
	}
	mesh, problems := source.mesh(), []error{unread, sharedEgressSeen(ctx, source)}
	for i := range services {
		for _, warning := range mesh.ReviewService(routing.ReadService(&services[i])) {
			if s.Covers(services[i].Namespace) {
				problems = append(problems, finding.Warnf("Service %s/%s: %s", services[i].Namespace, services[i].Name, warning).
					FixedBy(remedy.On("edit", "Service", services[i].Namespace, services[i].Name)))
			}
		}
	}
	return finding.All(finding.All(problems...), finding.Each(s.Policy().InUse, func(namespace string) error {
		var problems []error
		routes := source.routesIn(namespace)
		for _, found := range mesh.Review(namespace) {
			problems = append(problems, routeFinding(s, found))
			if found.Rejected {
				routes = slices.DeleteFunc(routes, func(route *kinds.Object) bool { return route == found.Object })
			}
		}
		for _, route := range routes {
			problems = append(problems, ingressesFollow(s, route))
		}
		return finding.All(append(problems, finding.Each(routes, func(route *kinds.Object) error { return backendsReady(ctx, source, route) }))...)
	}))
}

// sharedEgressSeen finds EgressNetworks that were meant for every namespace, in a namespace that destination does not watch.
func sharedEgressSeen(ctx context.Context, source *routeSource) error {
	s := source.s
	settings := s.Policy().Settings
	if settings.Setup == nil || settings.Setup.Scope == config.ScopeCluster || settings.Setup.Covers(policy.EgressNamespace) {
		return nil
	}
	stored, err := settings.Read(ctx, s.Client, policy.EgressNamespace)
	if err != nil {
		return err
	}
	return finding.Each(stored.Objects(kinds.EgressNetwork, policy.EgressNamespace), func(network *kinds.Object) error {
		return finding.Warnf("EgressNetwork %s has no effect on this mesh, because its namespace is outside the control plane's scope; "+
			"copy it into each meshed namespace, or add %s to the scope", network.NamespacedName, policy.EgressNamespace).
			FixedBy(remedy.On("get", string(kinds.EgressNetwork), network.Namespace, network.Name).With("-o", "yaml"))
	})
}

// ingressesFollow warns of a TLSRoute that a proxy in ingress mode would be a client of, since that mode cannot route TLS.
func ingressesFollow(s *snapshot.Snapshot, route *kinds.Object) error {
	if route.Kind != kinds.TLSRoute {
		return nil
	}
	for _, pod := range s.DataPlane().Meshed {
		isClient := slices.ContainsFunc(routing.Parents(route), func(parent routing.Parent) bool {
			forAll := parent.Namespace == route.Namespace && (!parent.Egress || parent.Namespace == policy.EgressNamespace)
			return forAll || pod.Namespace == route.Namespace
		})
		if isClient && cmp.Or(pod.Annotations[names.Inject], s.DataPlane().Namespaces[pod.Namespace].Annotations[names.Inject]) == "ingress" {
			return finding.Warnf("TLSRoute %s has no effect on pod %s/%s, whose proxy is in ingress mode; a TCPRoute would",
				route.NamespacedName, pod.Namespace, pod.Name).FixedBy(remedy.On("edit", string(route.Kind), route.Namespace, route.Name))
		}
	}
	return nil
}

func routeFinding(s *snapshot.Snapshot, found authz.Finding) error {
	problem, object := finding.Warnf, found.Object
	if routing.FailsTraffic(found) {
		problem = finding.Failf
	}
	if found.Reason == authz.ReasonOutsideScope {
		if parent, _ := routing.ParentOf(*found.Parent, object.Namespace); s.Covers(parent.Namespace) {
			return finding.Unverifiedf("you may not read %s, the parent of %s %s", parent, kinds.Get(object.Kind).Name, object.NamespacedName)
		}
	}
	return problem("%s %s: %s", kinds.Get(object.Kind).Name, object.NamespacedName, found.Message).
		FixedBy(remedy.On("edit", string(object.Kind), object.Namespace, object.Name))
}

// backendsReady fails a rule none of whose backends is ready, and warns of a backend whose share goes to the others.
func backendsReady(ctx context.Context, source *routeSource, object *kinds.Object) error {
	route, valid := kinds.Valid[interface {
		kinds.Spec
		policy.Route
	}](object)
	if !valid || !policy.IsOutbound(route) {
		return nil
	}
	var problems []error
	for i, refs := range route.Backends() {
		refs = slices.DeleteFunc(slices.Clone(refs), func(ref gatewayv1.BackendRef) bool { return ptr.Deref(ref.Weight, 1) == 0 })
		var unready []string
		var fixes []remedy.Command
		for _, ref := range refs {
			named := policy.Backend(ref, object.Namespace)
			key := routing.Key{Namespace: named.Namespace, Name: named.Name}
			if !named.Is(policy.KindService) || source.service(key) == nil {
				continue
			}
			ready, err := snapshot.Memo(source.s, "endpoints "+key.String(), func() (bool, error) {
				return hasEndpoints(ctx, source.s, source.service(key))
			})
			if err != nil {
				return err
			} else if !ready {
				unready, fixes = append(unready, key.String()), append(fixes, remedy.On("describe", "Service", key.Namespace, key.Name))
			}
		}
		problem, effect := finding.Warnf, "so the other backends get its share"
		if len(unready) == len(refs) {
			problem, effect = finding.Failf, "so the rule's traffic fails"
		}
		if len(unready) > 0 {
			problems = append(problems, problem("%s %s: spec.rules[%d]: no endpoint of Service %s is ready, %s",
				kinds.Get(object.Kind).Name, object.NamespacedName, i, strings.Join(unready, " or "), effect).FixedBy(fixes...))
		}
	}
	return finding.All(problems...)
}

// clientsFollow asks proxies whether they call a Service in a way that keeps its routes, or part of its ServiceProfile, from them.
func clientsFollow(ctx context.Context, s *snapshot.Snapshot) error {
	plane, err := meshedOrSkip(s)
	if err != nil {
		return err
	}
	source, services, unread := readRouting(ctx, s)
	if source == nil {
		return unread
	}
	routed := slices.ContainsFunc(s.Policy().InUse, func(namespace string) bool {
		return slices.ContainsFunc(source.routesIn(namespace), func(route *kinds.Object) bool { return len(routing.Parents(route)) > 0 })
	})
	annotated := slices.ContainsFunc(services, func(service corev1.Service) bool { return policy.TrafficAnnotations(service.Annotations) != nil })
	if !routed && !annotated && len(source.profiles) == 0 && s.DataPlaneNamespace == "" {
		return finding.All(unread, finding.Skipf("no Service has a route, an annotation for its traffic, or a ServiceProfile"))
	}
	// A workload's oldest pod is the likeliest to have been calling since before a change.
	var oldest []*metav1.ObjectMeta
	for _, g := range snapshot.ByWorkload(plane.Meshed) {
		oldest = append(oldest, g.Oldest())
	}
	examined := spread(oldest, maxExamined)
	return finding.All(plane.Unread, unread, sampled(len(examined), len(oldest), "workloads"),
		finding.Each(examined, func(meta *metav1.ObjectMeta) error {
			return examine(ctx, s, meta, func(pod *corev1.Pod) error { return clientFollows(ctx, source, pod) })
		}))
}

func clientFollows(ctx context.Context, source *routeSource, pod *corev1.Pod) error {
	read := func() (map[inspect.Binding]float64, error) {
		answering, cancel := context.WithTimeout(ctx, snapshot.AnswerTime)
		defer cancel()
		bindings, err := inspect.ReadBindings(answering, source.s.Client, pod)
		if err != nil {
			// Other checks say what is wrong with a proxy that does not answer.
			return nil, finding.Unverifiedf("pod %s/%s: %v", pod.Namespace, pod.Name, err)
		}
		return bindings, nil
	}
	readLater := sync.OnceValues(func() (map[inspect.Binding]float64, error) {
		select {
		case <-source.s.Clock.After(refusalWindow):
		case <-ctx.Done():
		}
		return read()
	})
	bindings, err := read()
	owner, mesh, problems := snapshot.ByWorkload([]*metav1.ObjectMeta{&pod.ObjectMeta})[0], source.mesh(), []error{err}
	restart := remedy.Renew(&pod.ObjectMeta, source.s.DataPlane().Namespaces[pod.Namespace].Annotations)
	for _, binding := range slices.SortedFunc(maps.Keys(bindings), func(a, b inspect.Binding) int {
		return cmp.Compare(a.Service.String(), b.Service.String())
	}) {
		switch governor := mesh.Governor(routing.Client{Namespace: pod.Namespace}, binding.Service, binding.Port); {
		case binding.ToProfile && governor == routing.ByRoutes:
			problems = append(problems, finding.Warnf("%s does not follow the routes and annotations of Service %s, port %d: it has been calling "+
				"since that had a ServiceProfile, or since before the upgrade from release 0.1", owner, binding.Service, binding.Port).
				FixedBy(restart))
		case !binding.ToProfile && governor == routing.ByProfileInPart:
			later, err := readLater()
			if problems = append(problems, err); later[binding] > bindings[binding] {
				problems = append(problems, finding.Warnf("%s follows the ServiceProfile of Service %s, port %d, without its retry budget, "+
					"gRPC statuses and negated paths: it has been calling since before the profile had routes", owner, binding.Service, binding.Port).
					FixedBy(restart))
			}
		}
	}
	return finding.All(problems...)
}
