package routing

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/serviceprofile"
)

// A protocol is how the client's proxy treats a port. Where routes of several protocols claim one port, the Gateway API
// gives it to the greatest of gRPC, HTTP, TLS and TCP, which is why those are in this order.
type protocol int

const (
	opaque protocol = iota
	tls
	detect
	grpc
	http1
	http2
)

func protocolOf(route *kinds.Object) protocol {
	switch route.Spec.(type) {
	case *policy.GRPCRoute:
		return grpc
	case *policy.HTTPRoute:
		return detect
	case *policy.TLSRoute:
		return tls
	}
	return opaque
}

// A plan says which objects govern one port of one parent, for one client.
type plan struct {
	Mesh

	parent   Parent
	port     Port
	traffic  policy.Traffic
	protocol protocol
	// profile is set if a ServiceProfile takes the place of the routes and the annotations.
	profile *serviceprofile.ServiceProfile
	// routes are all of one protocol, and the oldest is first.
	routes []*kinds.Object
	// excluded says why each other route on the port is not among them.
	excluded map[*kinds.Object]exclusion
}

type exclusion struct{ reason, message string }

// Profile returns the ServiceProfile for a host name that applies to a client, or nil. The client's namespace outranks the Service's.
func (m Mesh) Profile(client Client, service Key, host string) *serviceprofile.ServiceProfile {
	for _, namespace := range []string{client.Namespace, service.Namespace} {
		if namespace == "" {
			continue
		}
		if profile, ok := kinds.Valid[*serviceprofile.ServiceProfile](m.Object(kinds.ServiceProfile, Key{Namespace: namespace, Name: host})); ok {
			return profile
		}
	}
	return nil
}

// Hides reports whether a ServiceProfile, which may be nil, takes the place of its Service's routes and annotations.
func Hides(profile *serviceprofile.ServiceProfile) bool {
	return profile != nil && len(profile.Spec.Routes)+len(profile.Spec.DstOverrides) > 0
}

// planService takes a Service that may be nil, if it is outside the scope.
func (m Mesh) planService(client Client, key Key, number uint16) *plan {
	p := &plan{Mesh: m, parent: Parent{Key: key}, port: Port{Number: number}, protocol: detect}
	service, profile := m.RoutedService(key), m.Profile(client, key, m.host(key))
	if service != nil {
		p.port, _ = service.port(number)
	}
	switch {
	case profile != nil && profile.Spec.IsOpaque(number):
		p.protocol = opaque
	case p.port.AppProtocol == "http" && !client.Detects:
		p.protocol = http1
	case p.port.DeclaresVersion() && !client.Detects:
		p.protocol = http2
	case m.Opaque(key, number):
		p.protocol = opaque
	}
	if Hides(profile) {
		p.profile = profile
		return p
	}
	if service == nil || !service.HasIP {
		return p
	}
	p.traffic, _ = policy.ReadTraffic(service.Annotations, policy.OnService)
	p.chooseRoutes(client)
	// The proxy reads gRPC statuses only on a port that it is told speaks gRPC.
	if retry := p.traffic.Retry; len(p.routes) == 0 && retry != nil && len(retry.GRPC) > 0 && p.protocol != opaque && p.declaresHTTP2() {
		p.protocol = grpc
	}
	return p
}

// DeclaresVersion reports whether the port's appProtocol names a version of HTTP in plaintext, so that nothing is left to detect.
func (p Port) DeclaresVersion() bool {
	return slices.Contains([]string{"http", "h2c", "kubernetes.io/h2c"}, p.AppProtocol)
}

func (p *plan) declaresHTTP2() bool {
	return slices.Contains([]string{"grpc", "http2", "h2c", "kubernetes.io/h2c"}, p.port.AppProtocol)
}

// chooseRoutes takes the routes of the client's namespace in place of the parent's own, if it has any for the port.
func (p *plan) chooseRoutes(client Client) {
	p.excluded = map[*kinds.Object]exclusion{}
	var usable []*kinds.Object
	if client.Namespace != "" && client.Namespace != p.parent.Namespace {
		usable = p.usableRoutes(client.Namespace)
	}
	if len(usable) == 0 {
		usable = p.usableRoutes(p.parent.Namespace)
	}
	if len(usable) == 0 {
		return
	}
	if client.Ingress && !slices.ContainsFunc(usable, func(route *kinds.Object) bool { return protocolOf(route) > tls }) {
		if usable = slices.DeleteFunc(usable, func(route *kinds.Object) bool { return protocolOf(route) == tls }); len(usable) == 0 {
			return
		}
	}
	winner := slices.MaxFunc(usable, func(a, b *kinds.Object) int { return int(protocolOf(a) - protocolOf(b)) })
	for _, route := range usable {
		if protocolOf(route) == protocolOf(winner) && (protocolOf(route) != opaque || route == winner) {
			p.routes = append(p.routes, route)
			continue
		}
		p.excluded[route] = exclusion{ReasonConflicted, fmt.Sprintf("%s %s takes precedence on port %d of %s; "+
			"delete one of the two, or give each a port of its own in parentRefs", kinds.Get(winner.Kind).Name, winner.Name, p.port.Number, p.parent)}
	}
	if keepsVersion := protocolOf(winner) == detect && p.protocol > grpc; !keepsVersion {
		p.protocol = protocolOf(winner)
	}
}

// usableRoutes leaves out a route that is not valid, unless its requests must fail and it can say which those are.
func (p *plan) usableRoutes(namespace string) (usable []*kinds.Object) {
	for _, object := range slices.SortedFunc(slices.Values(p.Routes(namespace, p.parent)), kinds.ByAge) {
		route, _ := object.Spec.(policy.Route)
		refs := slices.DeleteFunc(slices.Clone(route.Parents()), func(ref gatewayv1.ParentReference) bool {
			parent, ok := ParentOf(ref, namespace)
			return !ok || parent != p.parent || !selects(ref, parent, p.port)
		})
		fails := policy.IsGuarded(route) && !object.Undecodable && len(route.ValidateMatches()) == 0
		if len(refs) == 0 || len(object.Faults) > 0 && !fails {
			continue
		}
		named := slices.ContainsFunc(refs, func(ref gatewayv1.ParentReference) bool { return ref.Port != nil || ref.SectionName != nil })
		if why := p.mismatch(protocolOf(object), named); why != "" {
			p.excluded[object] = exclusion{authz.ReasonInvalid, fmt.Sprintf("port %d of %s %s", p.port.Number, p.parent, why)}
		} else {
			usable = append(usable, object)
		}
	}
	return usable
}

// selects reports whether a parentRef covers a port. A Service's sectionName is the name of a port.
func selects(ref gatewayv1.ParentReference, parent Parent, port Port) bool {
	if parent.Egress {
		return ptr.Deref(ref.Port, 0) == int32(port.Number)
	}
	return ptr.Deref(ref.Port, int32(port.Number)) == int32(port.Number) && (ref.SectionName == nil || string(*ref.SectionName) == port.Name)
}

// mismatch says why a route of some protocol cannot apply to the port, or returns "". named says that the route names the port.
func (p *plan) mismatch(route protocol, named bool) string {
	appProtocol := p.port.AppProtocol
	switch {
	case p.parent.Egress, route == opaque && (p.protocol == opaque || appProtocol == ""):
		return ""
	case p.protocol == opaque && route == tls:
		// A server that speaks first would hang while the proxy waits for a TLS handshake.
		if named || appProtocol == "https" || appProtocol == "tls" {
			return ""
		}
		return "is opaque, so a TLSRoute applies to it only if parentRefs names the port"
	case p.protocol == opaque:
		return "is opaque, so the proxy sees no requests on it; if it speaks HTTP, give it the appProtocol http or kubernetes.io/h2c"
	case appProtocol == "", route == detect, route == grpc && p.declaresHTTP2():
		return ""
	}
	return fmt.Sprintf("has the appProtocol %s, which this kind of route does not fit; change that, or use an HTTPRoute", appProtocol)
}
