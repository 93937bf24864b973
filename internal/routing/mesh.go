// Package routing turns routes, Service annotations, EgressNetworks and ServiceProfiles into the outbound policy of a client's proxy.
// Destination sends that to proxies and reports on it in status, and check reports the same. Its functions are pure.
package routing

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/serviceport"
)

// A Key names an object.
type Key = types.NamespacedName

// A Source gives the objects of a cluster, valid or not. The caller modifies nothing that it gets.
type Source interface {
	// Objects returns a namespace's objects of one kind, in any order.
	Objects(kind kinds.ID, namespace string) []*kinds.Object
	// Object returns one object, or nil.
	Object(kind kinds.ID, key Key) *kinds.Object
	// Namespaces returns, in order, the namespaces that have an object of one of the kinds.
	Namespaces(of ...kinds.ID) []string
	// Routes returns a namespace's routes that have a parent, in any order.
	Routes(namespace string, parent Parent) []*kinds.Object
	// Sees reports whether a namespace's objects are known, so that one not found does not exist.
	Sees(namespace string) bool
	// RoutedService returns a Service, or nil.
	RoutedService(key Key) *Service
	// Opaque reports whether a Service, its pods or the install call one of its ports opaque.
	Opaque(service Key, port uint16) bool
}

// A Mesh is a Source with the settings of its control plane.
type Mesh struct {
	Source

	ClusterDomain string
	// Networks are the mesh's clusterNetworks.
	Networks []netip.Prefix
}

// A Client is the pod whose proxy asks.
type Client struct {
	// Namespace may be empty for a namespace that has none of the objects that IsConsumer recognises.
	Namespace string
	// Detects keeps protocol detection on ports whose appProtocol names an HTTP version.
	// Proxies injected by release 0.1 have always detected, and may be carrying another version.
	Detects bool
	// Ingress says that the proxy is in ingress mode. That always detects, and panics at a policy for TLS.
	Ingress bool
	// Stable says that the proxy is that of upstream's stable-2.14, which reads an earlier form of profiles and policies.
	Stable bool
}

// A Service is what routing needs of a Service.
type Service struct {
	Key
	// HasIP is false for a headless or an ExternalName Service. Clients of those dial another address, so no route applies.
	HasIP bool
	Ports []Port
	// Annotations are those that policy.TrafficAnnotations keeps.
	Annotations map[string]string
}

// A Port is a TCP port of a Service. Its AppProtocol is in lower case.
type Port struct {
	Name, AppProtocol string
	Number            uint16
}

// ReadService keeps what routing needs.
func ReadService(service *corev1.Service) *Service {
	kept := &Service{
		Key:   Key{Namespace: service.Namespace, Name: service.Name},
		HasIP: service.Spec.Type != corev1.ServiceTypeExternalName && service.Spec.ClusterIP != corev1.ClusterIPNone,

		Annotations: policy.TrafficAnnotations(service.Annotations),
	}
	for _, port := range service.Spec.Ports {
		if serviceport.IsTCP(port.Protocol) {
			kept.Ports = append(kept.Ports, Port{port.Name, strings.ToLower(ptr.Deref(port.AppProtocol, "")), uint16(port.Port)})
		}
	}
	return kept
}

func (s *Service) port(number uint16) (Port, bool) {
	if i := slices.IndexFunc(s.Ports, func(port Port) bool { return port.Number == number }); i >= 0 {
		return s.Ports[i], true
	}
	return Port{Number: number}, false
}

// A Parent is a Service, or else an EgressNetwork.
type Parent struct {
	Key
	Egress bool
}

func (p Parent) String() string {
	if p.Egress {
		return "EgressNetwork " + p.Key.String()
	}
	return "Service " + p.Key.String()
}

// ParentOf returns what a parentRef of a route in a namespace names, if that is a Service or an EgressNetwork.
func ParentOf(ref gatewayv1.ParentReference, namespace string) (Parent, bool) {
	named := policy.Parent(ref)
	parent := Parent{Key{Namespace: cmp.Or(named.Namespace, namespace), Name: named.Name}, named.Is(policy.KindEgressNetwork)}
	return parent, parent.Egress || named.Is(policy.KindService)
}

// Parents returns the Services and EgressNetworks that an object is a route of, each once.
func Parents(object *kinds.Object) (parents []Parent) {
	route, isRoute := object.Spec.(policy.Route)
	if !isRoute {
		return nil
	}
	for _, ref := range route.Parents() {
		if parent, ok := ParentOf(ref, object.Namespace); ok && !slices.Contains(parents, parent) {
			parents = append(parents, parent)
		}
	}
	return parents
}

// RouteKinds returns the kinds of route.
func RouteKinds() []kinds.ID {
	return []kinds.ID{kinds.GRPCRoute, kinds.GatewayHTTPRoute, kinds.HTTPRoute, kinds.TLSRoute, kinds.TCPRoute}
}

// IsConsumer reports whether an object may give the clients in its own namespace a policy that differs from other clients'.
func IsConsumer(object *kinds.Object) bool {
	if object.Kind == kinds.ServiceProfile {
		_, rest, _ := strings.Cut(object.Name, ".")
		return !strings.HasPrefix(rest, object.Namespace+".svc.")
	}
	return object.Kind == kinds.EgressNetwork ||
		slices.ContainsFunc(Parents(object), func(parent Parent) bool { return parent.Namespace != object.Namespace })
}

// host returns a Service's name as DNS has it.
func (m Mesh) host(service Key) string {
	return service.Name + "." + service.Namespace + ".svc." + m.ClusterDomain
}
