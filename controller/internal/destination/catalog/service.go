package catalog

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/internal/routing"
	"example.com/linkerd/internal/serviceport"
	"example.com/linkerd/pkg/inject"
)

// A Service is what is kept of a Service.
type Service struct {
	Key
	// IPs is empty if the Service is headless or an ExternalName.
	IPs          []netip.Addr
	ExternalName string
	Ports        []Port
	PrimaryIPv6  bool
	// NodeLocal says that a client may use only the endpoints on its own node.
	NodeLocal       bool
	PublishNotReady bool
	Routing         *routing.Service
}

// A Port is a TCP port of a Service or of a Slice. They correspond by name.
type Port struct {
	Name   string
	Number uint16
	// Marked says that the Service itself calls the port opaque. Opaque may also come from the install's list.
	Marked, Opaque bool
}

// Port returns the Service's port of that number.
func (s *Service) Port(number uint16) (Port, bool) {
	if i := slices.IndexFunc(s.Ports, func(port Port) bool { return port.Number == number }); i >= 0 {
		return s.Ports[i], true
	}
	return Port{}, false
}

// A Slice is what is kept of an EndpointSlice.
type Slice struct {
	Service   Key
	Ports     []Port
	Endpoints []Endpoint
}

// An Endpoint is one address in a Slice.
type Endpoint struct {
	IP netip.Addr
	// Pod is zero unless the endpoint refers to one.
	Pod            Key
	UID            types.UID
	Hostname, Node string
	Zone           string
	// Hints is nil unless Kubernetes says which clients should use the endpoint.
	Hints *Hints
	Ready bool
	// Draining endpoints are terminating, and still serve.
	Draining bool
}

func (s *shard) readService(service *corev1.Service) *Service {
	spec := &service.Spec
	kept := &Service{
		Key:             Key{Namespace: service.Namespace, Name: service.Name},
		PrimaryIPv6:     len(spec.IPFamilies) > 0 && spec.IPFamilies[0] == corev1.IPv6Protocol,
		NodeLocal:       ptr.Deref(spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal,
		PublishNotReady: spec.PublishNotReadyAddresses,
		Routing:         routing.ReadService(service),
	}
	if spec.Type == corev1.ServiceTypeExternalName {
		kept.ExternalName = strings.TrimSuffix(spec.ExternalName, ".")
	}
	for _, ip := range spec.ClusterIPs {
		kept.IPs = meshpod.AppendIP(kept.IPs, ip)
	}
	annotated, hasAnnotation, err := serviceport.Annotated(service)
	if err != nil {
		s.options.Log.Warn("ignoring an annotation of a Service", "namespace", service.Namespace, "name", service.Name,
			"annotation", inject.AnnotationOpaquePorts, "error", err)
	}
	for _, port := range spec.Ports {
		if serviceport.IsTCP(port.Protocol) {
			marked, byDefault := serviceport.MarkedOpaque(port, annotated), !hasAnnotation && s.settings.Pods.Opaque.Contains(port.Port)
			kept.Ports = append(kept.Ports, Port{Name: port.Name, Number: uint16(port.Port), Marked: marked, Opaque: marked || byDefault})
		}
	}
	return kept
}

// readSlice drops a slice of names. One of those may look like an address, and has passed none of the checks on addresses.
func readSlice(slice *discoveryv1.EndpointSlice) *Slice {
	if slice.AddressType != discoveryv1.AddressTypeIPv4 && slice.AddressType != discoveryv1.AddressTypeIPv6 {
		return nil
	}
	kept := &Slice{
		Service:   Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]},
		Endpoints: make([]Endpoint, 0, len(slice.Endpoints)),
	}
	for _, port := range slice.Ports {
		// The API server takes any number here.
		if number := ptr.Deref(port.Port, 0); number >= 1 && number <= math.MaxUint16 && serviceport.IsTCP(ptr.Deref(port.Protocol, "")) {
			kept.Ports = append(kept.Ports, Port{Name: ptr.Deref(port.Name, ""), Number: uint16(number)})
		}
	}
	for _, endpoint := range slice.Endpoints {
		// Only the first address has a meaning.
		if len(endpoint.Addresses) == 0 {
			continue
		}
		ip, err := netip.ParseAddr(endpoint.Addresses[0])
		if err != nil {
			continue
		}
		conditions := endpoint.Conditions
		entry := Endpoint{
			IP: ip.Unmap(), Hostname: ptr.Deref(endpoint.Hostname, ""), Node: ptr.Deref(endpoint.NodeName, ""),
			Zone: ptr.Deref(endpoint.Zone, ""), Hints: readHints(endpoint.Hints),
			Ready:    ptr.Deref(conditions.Ready, true),
			Draining: ptr.Deref(conditions.Serving, true) && ptr.Deref(conditions.Terminating, false),
		}
		if ref := endpoint.TargetRef; ref != nil && ref.Kind == "Pod" {
			entry.Pod, entry.UID = Key{Namespace: cmp.Or(ref.Namespace, slice.Namespace), Name: ref.Name}, ref.UID
			share(&entry.Pod.Namespace, slice.Namespace)
		}
		kept.Endpoints = append(kept.Endpoints, entry)
	}
	return kept
}
