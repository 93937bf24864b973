package policy

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// A TLSRoute is the Gateway API's, without its status.
type TLSRoute struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec gatewayv1.TLSRouteSpec `json:"spec"`
}

// A TCPRoute is the Gateway API's, without its status.
type TCPRoute struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec gatewayv1.TCPRouteSpec `json:"spec"`
}

// Parents implements Route.
func (r *TLSRoute) Parents() []gatewayv1.ParentReference { return inGatewayGroup(r.Spec.ParentRefs) }

// Parents implements Route.
func (r *TCPRoute) Parents() []gatewayv1.ParentReference { return inGatewayGroup(r.Spec.ParentRefs) }

// Backends implements Route.
func (r *TLSRoute) Backends() (rules [][]gatewayv1.BackendRef) {
	for _, rule := range r.Spec.Rules {
		rules = append(rules, rule.BackendRefs)
	}
	return rules
}

// Backends implements Route.
func (r *TCPRoute) Backends() (rules [][]gatewayv1.BackendRef) {
	for _, rule := range r.Spec.Rules {
		rules = append(rules, rule.BackendRefs)
	}
	return rules
}

// ValidateMatches implements Route.
func (r *TLSRoute) ValidateMatches() field.ErrorList { return validateHostnames(r.Spec.Hostnames) }

// ValidateMatches implements Route.
func (r *TCPRoute) ValidateMatches() field.ErrorList { return nil }

// Validate implements kinds.Spec.
func (r *TLSRoute) Validate() field.ErrorList { return validateStreamRoute(r) }

// Validate implements kinds.Spec.
func (r *TCPRoute) Validate() field.ErrorList { return validateStreamRoute(r) }

// Unused implements Route.
func (r *TLSRoute) Unused() []string { return unusedAnnotations(r, Elsewhere) }

// Unused implements Route.
func (r *TCPRoute) Unused() []string { return unusedAnnotations(r, Elsewhere) }

// Warnings implements kinds.Adviser.
func (r *TLSRoute) Warnings(string) []string { return routeWarnings(r) }

// Warnings implements kinds.Adviser.
func (r *TCPRoute) Warnings(string) []string { return routeWarnings(r) }

func validateStreamRoute(route Route) field.ErrorList {
	errs := validateParents(route)
	if !IsOutbound(route) {
		return errs
	}
	if rules := len(route.Backends()); rules != 1 {
		errs = append(errs, field.Invalid(rulesPath(), rules, "must be exactly one rule, as a connection has nothing to tell rules apart by"))
	}
	return slices.Concat(errs, route.ValidateMatches(), validateBackends(route))
}
