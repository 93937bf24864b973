package policy

import (
	"math"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The values of a Server's proxyProtocol.
const (
	ProtocolUnknown = "unknown"
	ProtocolHTTP1   = "HTTP/1"
	ProtocolHTTP2   = "HTTP/2"
	ProtocolGRPC    = "gRPC"
	ProtocolOpaque  = "opaque"
	ProtocolTLS     = "TLS"
)

// A Server selects one port of some pods, which then admits only the clients that are authorized for the Server.
type Server struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec ServerSpec `json:"spec"`
}

// ServerSpec is the same in every version, but that the older ones lack some fields.
type ServerSpec struct {
	PodSelector *Selector `json:"podSelector,omitempty"`
	// ExternalWorkloadSelector is accepted and reported, as this mesh has no workloads outside Kubernetes.
	ExternalWorkloadSelector *Selector          `json:"externalWorkloadSelector,omitempty"`
	Port                     intstr.IntOrString `json:"port"`
	ProxyProtocol            string             `json:"proxyProtocol,omitempty"`
	// AccessPolicy is the default policy for the clients that no authorization admits. Empty means deny.
	AccessPolicy string `json:"accessPolicy,omitempty"`
}

// Opaque reports whether the Server has the proxy treat its port as a stream of bytes.
func (s *ServerSpec) Opaque() bool {
	return s.ProxyProtocol == ProtocolOpaque || s.ProxyProtocol == ProtocolTLS
}

// HTTP reports whether the Server says that its port speaks a version of HTTP.
func (s *ServerSpec) HTTP() bool {
	return s.ProxyProtocol == ProtocolHTTP1 || s.ProxyProtocol == ProtocolHTTP2 || s.ProxyProtocol == ProtocolGRPC
}

// HasValidPort reports whether the port is a number or a name that a container could have.
func (s *ServerSpec) HasValidPort() bool {
	if s.Port.Type == intstr.String {
		return len(validation.IsValidPortName(s.Port.StrVal)) == 0
	}
	return s.Port.IntVal >= 1 && s.Port.IntVal <= math.MaxUint16
}

// Validate returns what is wrong with the Server.
func (s *Server) Validate() (errs field.ErrorList) {
	path, spec := field.NewPath("spec"), &s.Spec
	if (spec.PodSelector == nil) == (spec.ExternalWorkloadSelector == nil) {
		errs = append(errs, field.Required(path.Child("podSelector"), "set either this or externalWorkloadSelector; {} selects every pod"))
	}
	errs = append(errs, spec.PodSelector.validate(path.Child("podSelector"))...)
	if !spec.HasValidPort() {
		errs = append(errs, field.Invalid(path.Child("port"), spec.Port.String(),
			"must be the name of a container's port, or a number from 1 to 65535 without quotes"))
	}
	oneOf := func(name, value string, allowed ...string) {
		if value != "" && !slices.Contains(allowed, value) {
			errs = append(errs, field.NotSupported(path.Child(name), value, allowed))
		}
	}
	oneOf("proxyProtocol", spec.ProxyProtocol, ProtocolUnknown, ProtocolHTTP1, ProtocolHTTP2, ProtocolGRPC, ProtocolOpaque, ProtocolTLS)
	oneOf("accessPolicy", spec.AccessPolicy,
		"deny", "audit", "all-authenticated", "all-unauthenticated", "cluster-authenticated", "cluster-unauthenticated")
	return errs
}

// Warnings returns what is allowed in a Server and has no effect.
func (s *Server) Warnings(string) []string {
	if s.Spec.ExternalWorkloadSelector != nil {
		return []string{"spec.externalWorkloadSelector: this mesh has no workloads outside Kubernetes, so the Server selects nothing"}
	}
	return nil
}

// A Selector is a label selector that has been parsed once, when its object was validated.
type Selector struct {
	metav1.LabelSelector `json:",inline"`

	parsed labels.Selector
}

// Matches reports whether the labels are selected, and whether the selector is valid. One that is not selects nothing.
func (s *Selector) Matches(set map[string]string) (matches, valid bool) {
	if s == nil || s.parsed == nil {
		return false, false
	}
	return s.parsed.Matches(labels.Set(set)), true
}

func (s *Selector) validate(path *field.Path) field.ErrorList {
	if s == nil {
		return nil
	}
	var err error
	if s.parsed, err = metav1.LabelSelectorAsSelector(&s.LabelSelector); err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	return nil
}
