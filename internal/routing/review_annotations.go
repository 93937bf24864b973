package routing

import (
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
)

// ReviewService says which of a Service's well-formed annotations have no effect all the same.
func (m Mesh) ReviewService(service *Service) (warnings []string) {
	traffic, _ := policy.ReadTraffic(service.Annotations, policy.OnService)
	if traffic == (policy.Traffic{}) {
		return nil
	}
	const none = "its annotations for retries, timeouts and balancing have no effect, because "
	if !service.HasIP {
		return []string{none + "it is headless or an ExternalName, so clients dial other addresses; use a Service with a cluster IP"}
	}
	var speaksHTTP, speaksGRPC bool
	for _, port := range service.Ports {
		p := m.planService(Client{}, service.Key, port.Number)
		if p.profile != nil {
			return []string{none + "ServiceProfile " + p.profile.Name + " takes their place; delete the profile, or set them there"}
		}
		speaksGRPC = speaksGRPC || p.protocol == grpc
		speaksHTTP = speaksHTTP || p.protocol >= detect && p.protocol != grpc
	}
	retry := ptr.Deref(traffic.Retry, policy.Retry{})
	switch {
	case !speaksHTTP && !speaksGRPC:
		return []string{none + "every port is opaque or has a TLSRoute or a TCPRoute, so the proxy sees no requests"}
	case len(retry.GRPC) > 0 && !speaksGRPC:
		warnings = append(warnings, "the annotation "+policy.AnnotationRetryGRPC+" has no effect: give a port the appProtocol grpc "+
			"and no HTTPRoute, or add a GRPCRoute")
	case len(retry.HTTP) > 0 && !speaksHTTP:
		warnings = append(warnings, "the annotation "+policy.AnnotationRetryHTTP+" has no effect: every port speaks gRPC; use "+policy.AnnotationRetryGRPC)
	}
	if namespaces := m.hiddenFrom(service.Key); len(namespaces) > 0 {
		warnings = append(warnings, "clients in "+strings.Join(namespaces, ", ")+" follow their own ServiceProfile in place of its annotations")
	}
	return warnings
}

// egressAnnotations says which of an EgressNetwork's well-formed annotations its own namespace's routes give nothing to act on.
func (r *review) egressAnnotations(egress *policy.EgressNetwork) {
	traffic, _ := policy.ReadTraffic(egress.Annotations, policy.OnEgressNetwork)
	routes := r.Routes(egress.Namespace, Parent{Key: r.object.NamespacedName, Egress: true})
	toService := func(object *kinds.Object) bool {
		route, _ := object.Spec.(policy.Route)
		return slices.ContainsFunc(slices.Concat(route.Backends()...), func(ref gatewayv1.BackendRef) bool {
			return policy.Backend(ref, object.Namespace).Is(policy.KindService)
		})
	}
	if traffic.Breaker != nil && !slices.ContainsFunc(routes, toService) {
		r.warn(authz.ReasonNoEffect, "its circuit breaker has no effect: that covers only the Services that its routes have as backends")
	}
	isGRPC := func(route *kinds.Object) bool { return route.Kind == kinds.GRPCRoute }
	if traffic.Retry != nil && len(traffic.Retry.GRPC) > 0 && !slices.ContainsFunc(routes, isGRPC) {
		r.warn(authz.ReasonNoEffect, "the annotation %s has no effect without a GRPCRoute", policy.AnnotationRetryGRPC)
	}
}
