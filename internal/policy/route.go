package policy

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// A Route is an HTTPRoute of either API group, or a GRPCRoute.
type Route interface {
	// Parents returns the route's parentRefs.
	Parents() []gatewayv1.ParentReference
	// ValidateMatches returns what keeps the route from saying which requests it is for.
	ValidateMatches() field.ErrorList
}

// An HTTPRoute of policy.linkerd.io has a subset of the fields of the Gateway API's, so one type serves both.
type HTTPRoute struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec gatewayv1.HTTPRouteSpec `json:"spec"`
}

// A GRPCRoute is the Gateway API's, without its status.
type GRPCRoute struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec gatewayv1.GRPCRouteSpec `json:"spec"`
}

// Parents implements Route.
func (r *HTTPRoute) Parents() []gatewayv1.ParentReference { return r.Spec.ParentRefs }

// Parents implements Route.
func (r *GRPCRoute) Parents() []gatewayv1.ParentReference { return r.Spec.ParentRefs }

// Parent returns a parentRef as a Reference. A missing group is taken for policy.linkerd.io, as that group's CRD has it.
// The Gateway API's own default group has no kind that the mesh acts on.
func Parent(ref gatewayv1.ParentReference) Reference {
	return Reference{
		Group: string(ptr.Deref(ref.Group, Group)), Kind: string(ptr.Deref(ref.Kind, "Gateway")),
		Name: string(ref.Name), Namespace: string(ptr.Deref(ref.Namespace, "")),
	}
}

// hasParent reports whether any parent is of one of the kinds.
func hasParent(route Route, kinds ...string) bool {
	return slices.ContainsFunc(route.Parents(), func(ref gatewayv1.ParentReference) bool { return slices.ContainsFunc(kinds, Parent(ref).Is) })
}

// Validate returns what is wrong with a route on a Server. Any other route may be an ingress controller's, and is not judged.
func (r *HTTPRoute) Validate() field.ErrorList {
	if !hasParent(r, KindServer) {
		return nil
	}
	return slices.Concat(validateParents(r, r.Namespace), r.ValidateMatches(),
		validateEach(rulesPath(), r.Spec.Rules, func(rule gatewayv1.HTTPRouteRule, path *field.Path) field.ErrorList {
			return validateEach(path.Child("filters"), rule.Filters, validateHTTPFilter)
		}))
}

// Validate returns what is wrong with a route on a Server. Any other route may be an ingress controller's, and is not judged.
func (r *GRPCRoute) Validate() field.ErrorList {
	if !hasParent(r, KindServer) {
		return nil
	}
	return slices.Concat(validateParents(r, r.Namespace), r.ValidateMatches(),
		validateEach(rulesPath(), r.Spec.Rules, func(rule gatewayv1.GRPCRouteRule, path *field.Path) field.ErrorList {
			return validateEach(path.Child("filters"), rule.Filters, func(filter gatewayv1.GRPCRouteFilter, path *field.Path) field.ErrorList {
				return validateHTTPFilter(gatewayv1.HTTPRouteFilter{
					Type: gatewayv1.HTTPRouteFilterType(filter.Type), RequestHeaderModifier: filter.RequestHeaderModifier,
				}, path)
			})
		}))
}

func rulesPath() *field.Path { return field.NewPath("spec", "rules") }

func validateParents(route Route, namespace string) field.ErrorList {
	return validateEach(field.NewPath("spec", "parentRefs"), route.Parents(), func(ref gatewayv1.ParentReference, path *field.Path) field.ErrorList {
		if !Parent(ref).Is(KindServer) {
			return nil
		}
		if ref.Port != nil || ref.SectionName != nil {
			return field.ErrorList{field.Forbidden(path, "a Server has one port, so remove port and sectionName")}
		}
		return Parent(ref).validateLocal(path, namespace)
	})
}

// Warnings returns what is allowed in the route and has no effect.
func (r *HTTPRoute) Warnings(string) []string {
	var unused []string
	for i, rule := range r.Spec.Rules {
		response := slices.ContainsFunc(rule.Filters, func(filter gatewayv1.HTTPRouteFilter) bool { return filter.ResponseHeaderModifier != nil })
		unused = appendUnused(unused, i, map[string]bool{
			"backendRefs": len(rule.BackendRefs) > 0, "timeouts": rule.Timeouts != nil, "retry": rule.Retry != nil,
			"sessionPersistence": rule.SessionPersistence != nil, "filters (ResponseHeaderModifier)": response,
		})
	}
	return routeWarnings(r, unused)
}

// Warnings returns what is allowed in the route and has no effect.
func (r *GRPCRoute) Warnings(string) []string {
	var unused []string
	for i, rule := range r.Spec.Rules {
		response := slices.ContainsFunc(rule.Filters, func(filter gatewayv1.GRPCRouteFilter) bool { return filter.ResponseHeaderModifier != nil })
		unused = appendUnused(unused, i, map[string]bool{
			"backendRefs": len(rule.BackendRefs) > 0, "sessionPersistence": rule.SessionPersistence != nil,
			"filters (ResponseHeaderModifier)": response,
		})
	}
	return routeWarnings(r, unused)
}

func appendUnused(warnings []string, rule int, fields map[string]bool) []string {
	for name, set := range fields {
		if set {
			warnings = append(warnings, fmt.Sprintf("spec.rules[%d].%s: this has no effect on a Server", rule, name))
		}
	}
	slices.Sort(warnings)
	return warnings
}

// routeWarnings leaves out the fields that a Server has no use for if the route has another parent, which may use them.
func routeWarnings(route Route, unused []string) []string {
	if hasParent(route, KindService, KindEgressNetwork) {
		return []string{"spec.parentRefs: this mesh does not route by a Service or an EgressNetwork, so that parent has no effect; " +
			"a ServiceProfile can give a Service routes, retries, timeouts and a split"}
	}
	if slices.ContainsFunc(route.Parents(), func(ref gatewayv1.ParentReference) bool { return !Parent(ref).Is(KindServer) }) {
		return nil
	}
	return unused
}
