package takeover

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/cli/internal/check/dataplane"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/routing"
	"example.com/linkerd/internal/serviceport"
	"example.com/linkerd/pkg/inject"
)

// examineRoutes follows the table "Differences from upstream" in docs/route-reference.md.
func (r *Report) examineRoutes(ctx context.Context) error {
	mesh, services, err := dataplane.Routing(ctx, r.cluster)
	if err != nil {
		return fmt.Errorf("the report would be incomplete without the routes: %w", err)
	}
	for _, namespace := range r.cluster.Policy().InUse {
		for _, found := range mesh.Review(namespace) {
			sameUpstream := found.Reason == authz.ReasonNoMatchingParent || found.Reason == routing.ReasonHiddenByProfile
			if found.Rejected && !sameUpstream || routing.FailsTraffic(found) || found.Reason == routing.ReasonNetworkOverlap {
				r.riskf(riskRoutes, "%s: %s.", describe(found.Object), found.Message)
			} else {
				r.notef("%s: %s.", describe(found.Object), found.Message)
			}
		}
	}
	for _, object := range r.cluster.Policy().Of("").All {
		if route, ok := object.Spec.(policy.Route); ok && object.Err() == nil && (policy.IsOutbound(route) || policy.IsInbound(route)) {
			for _, difference := range r.routeDifferences(mesh, object, route) {
				r.riskf(riskRoutes, "%s: %s.", describe(object), difference)
			}
		}
	}
	for i := range services {
		r.examineService(&services[i])
	}
	for _, namespace := range mesh.Namespaces(kinds.ServiceProfile) {
		for _, profile := range mesh.Objects(kinds.ServiceProfile, namespace) {
			if err := profile.Err(); err != nil {
				r.riskf(riskRoutes, "%s would be ignored, because it is not valid: %v.", describe(profile), err)
			} else if !strings.HasSuffix(profile.Name, ".svc."+mesh.ClusterDomain) {
				r.riskf(riskRoutes, "%s is for a name outside the cluster, and would be ignored. Use an EgressNetwork with a route.", describe(profile))
			}
		}
	}
	return r.runChecks(ctx, dataplane.Checks(), func(f *finding.Finding) { r.notef("%s.", f.Text) }, "data-plane-opaque-ports")
}

func (r *Report) fromStable() bool {
	return strings.HasPrefix(r.in.setting("linkerdVersion"), "stable-")
}

func (r *Report) examineService(service *corev1.Service) {
	for _, port := range routing.ReadService(service).Ports {
		switch {
		case r.fromStable() && port.DeclaresVersion():
			r.riskf(riskRoutes, "Port %d of Service %s/%s has the appProtocol %s, which stable-2.14 ignores. New pods would speak only that version "+
				"of HTTP to it; remove it unless it is true.", port.Number, service.Namespace, service.Name, port.AppProtocol)
		case r.fromStable() && serviceport.MarkedOpaque(corev1.ServicePort{AppProtocol: &port.AppProtocol}, inject.PortSet{}):
			r.notef("Port %d of Service %s/%s will be opaque, because of its appProtocol %s.", port.Number, service.Namespace, service.Name, port.AppProtocol)
		case r.fromStable():
		case slices.Contains([]string{"grpc", "http2", "kubernetes.io/ws"}, port.AppProtocol):
			r.notef("Port %d of Service %s/%s is opaque now. With its appProtocol %s, HTTP will be detected, and requests balanced one by one.",
				port.Number, service.Namespace, service.Name, port.AppProtocol)
		}
	}
	for key := range policy.TrafficAnnotations(service.Annotations) {
		if r.fromStable() && !strings.HasPrefix(key, "balancer.linkerd.io/") {
			r.riskf(riskRoutes, "Service %s/%s has retry or timeout annotations, which stable-2.14 ignores. They would take effect; "+
				"remove any that you do not want.", service.Namespace, service.Name)
		}
	}
}

func (r *Report) routeDifferences(mesh routing.Mesh, object *kinds.Object, route policy.Route) (found []string) {
	add := func(applies bool, text string) {
		if applies {
			found = finding.AppendNew(found, text)
		}
	}
	http, isHTTP := route.(*policy.HTTPRoute)
	add(r.fromStable() && !isHTTP, "stable-2.14 ignores this kind of route, and it would take effect; delete it if you do not want that")
	add(r.fromStable() && policy.TrafficAnnotations(route.GetAnnotations()) != nil,
		"stable-2.14 ignores its retry and timeout annotations, and they would take effect; remove any that you do not want")
	_, malformed := policy.ReadTraffic(route.GetAnnotations(), map[bool]policy.Place{true: policy.OnHTTPRoute, false: policy.OnGRPCRoute}[isHTTP])
	add(len(malformed) > 0, "upstream may refuse it over an annotation that is only ignored here; correct or remove that annotation")
	backends := slices.Concat(route.Backends()...)
	for _, ref := range route.Parents() {
		parent, outbound := routing.ParentOf(ref, object.Namespace)
		if !outbound || parent.Egress {
			continue
		}
		consumer := parent.Namespace != object.Namespace
		add(ref.SectionName != nil, "upstream ignores its sectionName, and here that limits it to the port of that name; remove it, or give a port")
		add(consumer && len(mesh.Routes(parent.Namespace, parent)) > 0,
			fmt.Sprintf("upstream merges it with the routes of %s, and here it replaces them; repeat in it the rules that you need", parent))
		add(consumer && slices.ContainsFunc(backends, func(backend gatewayv1.BackendRef) bool { return backend.Namespace == nil }),
			"upstream looks for a backend with no namespace beside the parent, and here it is beside the route; name the namespace")
		add(isHTTP && len(http.Spec.Hostnames) > 0 && policy.IsShared(route),
			"its hostnames would apply only to its Gateway, so it would take all requests to the Service; give the Service a route of its own")
		add(isHTTP && ranksDifferently(mesh.Routes(object.Namespace, parent)),
			"its Service has paths that upstream ranks by the age of their routes, and that are ranked here by how exact they are; "+
				"make sure that no request matches two of them")
	}
	for _, rule := range route.Backends() {
		add(len(rule) == 1 && ptr.Deref(rule[0].Weight, 1) == 0, "upstream sends everything to a lone backend of weight 0; give it a weight")
	}
	if !isHTTP {
		return found
	}
	for _, rule := range http.Spec.Rules {
		add(policy.IsOutbound(route) && (rule.Retry != nil || rule.Timeouts != nil && rule.Timeouts.BackendRequest != nil && !r.fromStable()),
			"upstream ignores retry and timeouts.backendRequest, and they would take effect; remove any that you do not want")
		add(policy.IsOutbound(route) && rule.Timeouts != nil && hasSeveralUnits(rule.Timeouts.Request),
			"upstream ignores a timeout with several units, such as 1m30s, and it would take effect; write it in one unit")
		add(slices.ContainsFunc(rule.Filters, func(filter gatewayv1.HTTPRouteFilter) bool {
			return filter.RequestRedirect != nil && filter.RequestRedirect.Scheme != nil && filter.RequestRedirect.Port == nil
		}), "its redirect keeps the request's port now, and would use the scheme's; give it the port that you mean")
	}
	return found
}

func hasSeveralUnits(duration *gatewayv1.Duration) bool {
	return len(strings.FieldsFunc(string(ptr.Deref(duration, "")), func(c rune) bool { return c == '.' || '0' <= c && c <= '9' })) > 1
}

// ranksDifferently reports routes with a regular expression beside another, or beside an exact path, or with one path as both exact and a prefix.
func ranksDifferently(routes []*kinds.Object) bool {
	paths := map[gatewayv1.PathMatchType][]string{}
	for _, object := range routes {
		http, ok := kinds.Valid[*policy.HTTPRoute](object)
		if !ok {
			continue
		}
		for _, rule := range http.Spec.Rules {
			for _, match := range rule.Matches {
				if match.Path != nil {
					kind := ptr.Deref(match.Path.Type, gatewayv1.PathMatchPathPrefix)
					paths[kind] = append(paths[kind], ptr.Deref(match.Path.Value, "/"))
				}
			}
		}
	}
	patterns, exact := len(paths[gatewayv1.PathMatchRegularExpression]), paths[gatewayv1.PathMatchExact]
	alsoPrefix := func(path string) bool { return slices.Contains(paths[gatewayv1.PathMatchPathPrefix], path) }
	return patterns > 0 && patterns+len(exact) > 1 || slices.ContainsFunc(exact, alsoPrefix)
}
