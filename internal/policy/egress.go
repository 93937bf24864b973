package policy

import (
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The traffic policies of an EgressNetwork.
const (
	EgressAllow = "Allow"
	EgressDeny  = "Deny"
)

// EgressNamespace holds the EgressNetworks for the clients whose own namespace has none.
const EgressNamespace = "linkerd-egress"

// An EgressNetwork says what happens to the traffic from a namespace to addresses outside the mesh, and can be the parent of routes.
type EgressNetwork struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec struct {
		TrafficPolicy string `json:"trafficPolicy"`
		// Networks is nil for everything outside the cluster's networks.
		Networks []Network `json:"networks,omitempty"`
	} `json:"spec"`
}

// Validate implements kinds.Spec.
func (e *EgressNetwork) Validate() (errs field.ErrorList) {
	path := field.NewPath("spec")
	if policies := []string{EgressAllow, EgressDeny}; !slices.Contains(policies, e.Spec.TrafficPolicy) {
		errs = append(errs, field.NotSupported(path.Child("trafficPolicy"), e.Spec.TrafficPolicy, policies))
	}
	if e.Spec.Networks != nil && len(e.Spec.Networks) == 0 {
		errs = append(errs, field.Required(path.Child("networks"), "list a network, or leave the field out for everything outside the cluster"))
	}
	return append(errs, validateEach(path.Child("networks"), e.Spec.Networks, Network.validate)...)
}

// Warnings implements kinds.Adviser.
func (e *EgressNetwork) Warnings(string) []string {
	_, warnings := ReadTraffic(e.Annotations, OnEgressNetwork)
	return warnings
}

// Contains reports whether an address is in the network's range and in none of its exceptions.
func (n Network) Contains(ip netip.Addr) bool {
	return ParseRange(n.CIDR).Contains(ip) && !slices.ContainsFunc(n.Except, func(text string) bool { return ParseRange(text).Contains(ip) })
}
