package routing

import (
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/routeapi"
)

// reach finds a route that takes over ports of a Service, and then fails traffic that used to get through.
func (r *review) reach(route policy.Route, parent Parent, selected []*builder) {
	ports := slices.DeleteFunc(slices.Clone(selected), func(port *builder) bool { return port.excluded[r.object].reason != "" })
	undeclared := slices.DeleteFunc(slices.Clone(ports), func(port *builder) bool { return port.port.AppProtocol != "" })
	if speaks := map[protocol]string{grpc: "HTTP/2", tls: "TLS"}[protocolOf(r.object)]; speaks != "" && len(ports) > 1 && len(undeclared) > 0 {
		r.warn(ReasonSeveralPorts, "it names no port, so clients must speak %s on %d ports of %s, among them %d; "+
			"name the port in parentRefs, or give each port an appProtocol", speaks, len(ports), parent, undeclared[0].port.Number)
	}
	every := func(fails func(*kinds.Object) bool) bool {
		return slices.ContainsFunc(ports, func(port *builder) bool {
			return !slices.ContainsFunc(port.routes, func(other *kinds.Object) bool { return !fails(other) })
		})
	}
	switch {
	case every(hasNoRule):
		r.warn(ReasonMatchesNothing, "it has no rule, and no other route is on its port, so every request to %s fails; add a rule", parent)
	case !policy.IsShared(route) && every(func(other *kinds.Object) bool { return r.missesService(other, parent.Key) }):
		r.warn(authz.ReasonSelectsNothing, "its hostnames fit none of the names of %s, so a request by one of those gets 404; "+
			"remove hostnames, or add a route that has none", parent)
	}
}

func hasNoRule(object *kinds.Object) bool {
	switch route := object.Spec.(type) {
	case *policy.HTTPRoute:
		return len(routeapi.HTTPRules(route.Spec.Rules)) == 0
	case *policy.GRPCRoute:
		return len(route.Spec.Rules) == 0
	}
	return false
}

// missesService reports whether the hostnames of an HTTPRoute or a GRPCRoute leave out every name that DNS has for a Service.
func (m Mesh) missesService(object *kinds.Object, service Key) bool {
	var hostnames []gatewayv1.Hostname
	switch route := object.Spec.(type) {
	case *policy.HTTPRoute:
		hostnames = route.Spec.Hostnames
	case *policy.GRPCRoute:
		hostnames = route.Spec.Hostnames
	}
	if route, _ := object.Spec.(policy.Route); policy.IsShared(route) {
		return false
	}
	short := service.Name + "." + service.Namespace
	return !slices.ContainsFunc([]string{service.Name, short, short + ".svc", m.host(service)}, func(name string) bool {
		return routeapi.FitsHost(routeapi.HostMatches(hostnames), name)
	})
}
