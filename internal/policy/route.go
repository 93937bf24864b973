package policy

import (
	"slices"
	"strings"
	"time"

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
func (r *HTTPRoute) Parents() []gatewayv1.ParentReference {
	if !strings.HasPrefix(r.APIVersion, GatewayGroup) {
		return r.Spec.ParentRefs
	}
	return inGatewayGroup(r.Spec.ParentRefs)
}

// Parents implements Route.
func (r *GRPCRoute) Parents() []gatewayv1.ParentReference { return inGatewayGroup(r.Spec.ParentRefs) }

// inGatewayGroup fills in the group as the Gateway API's CRDs do, so that a route in a file means what it would in a cluster.
func inGatewayGroup(written []gatewayv1.ParentReference) []gatewayv1.ParentReference {
	parents := slices.Clone(written)
	for i := range parents {
		if parents[i].Group == nil {
			parents[i].Group = new(gatewayv1.Group(GatewayGroup))
		}
	}
	return parents
}

// Parent returns a parentRef as a Reference. A missing group is taken for policy.linkerd.io, as that group's CRD has it.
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

// Validate judges the rules only of a route on a Server. Any other route may be an ingress controller's.
func (r *HTTPRoute) Validate() field.ErrorList {
	if !hasParent(r, KindServer) {
		return validateParents(r, r.Namespace)
	}
	return slices.Concat(validateParents(r, r.Namespace), r.ValidateMatches(),
		validateEach(rulesPath(), r.Spec.Rules, func(rule gatewayv1.HTTPRouteRule, path *field.Path) field.ErrorList {
			errs := validateHTTPFilters(rule, path.Child("filters"))
			if !strings.HasPrefix(r.APIVersion, GatewayGroup) {
				return append(errs, validateTimeouts(rule.Timeouts, path.Child("timeouts"))...)
			}
			for i, backend := range rule.BackendRefs {
				errs = append(errs, validateBackend(backend.BackendRef, path.Child("backendRefs").Index(i))...)
			}
			return errs
		}))
}

// Validate judges the rules only of a route on a Server. Any other route may be an ingress controller's.
func (r *GRPCRoute) Validate() field.ErrorList {
	if !hasParent(r, KindServer) {
		return validateParents(r, r.Namespace)
	}
	return slices.Concat(validateParents(r, r.Namespace), r.ValidateMatches(),
		validateEach(rulesPath(), r.Spec.Rules, func(rule gatewayv1.GRPCRouteRule, path *field.Path) field.ErrorList {
			errs := validateEach(path.Child("filters"), rule.Filters, func(filter gatewayv1.GRPCRouteFilter, path *field.Path) field.ErrorList {
				return validateHTTPFilter(gatewayv1.HTTPRouteFilter{
					Type: gatewayv1.HTTPRouteFilterType(filter.Type), RequestHeaderModifier: filter.RequestHeaderModifier,
				}, path)
			})
			for i, backend := range rule.BackendRefs {
				errs = append(errs, validateBackend(backend.BackendRef, path.Child("backendRefs").Index(i))...)
			}
			return errs
		}))
}

func rulesPath() *field.Path { return field.NewPath("spec", "rules") }

func validateParents(route Route, namespace string) field.ErrorList {
	path := field.NewPath("spec", "parentRefs")
	return validateEach(path, route.Parents(), func(ref gatewayv1.ParentReference, path *field.Path) field.ErrorList {
		switch parent := Parent(ref); {
		case parent.Is(KindEgressNetwork) && ref.Port == nil:
			return field.ErrorList{field.Required(path.Child("port"), "an EgressNetwork has no ports of its own")}
		case !parent.Is(KindServer):
			return nil
		case ref.Port != nil || ref.SectionName != nil:
			return field.ErrorList{field.Forbidden(path, "a Server has one port, so remove port and sectionName")}
		default:
			return parent.validateLocal(path, namespace)
		}
	})
}

func validateBackend(backend gatewayv1.BackendRef, path *field.Path) field.ErrorList {
	ref := Reference{Group: string(ptr.Deref(backend.Group, "")), Kind: string(ptr.Deref(backend.Kind, "Service"))}
	if ref.Is(KindService) && backend.Port == nil {
		return field.ErrorList{field.Required(path.Child("port"), "a backend that is a Service needs a port")}
	}
	return nil
}

func validateTimeouts(timeouts *gatewayv1.HTTPRouteTimeouts, path *field.Path) (errs field.ErrorList) {
	if timeouts == nil {
		return nil
	}
	parse := func(name string, text *gatewayv1.Duration) time.Duration {
		duration, err := time.ParseDuration(string(ptr.Deref(text, "0s")))
		if err != nil || duration < 0 {
			errs = append(errs, field.Invalid(path.Child(name), *text, "must be a duration such as 10s, and not negative"))
		}
		return duration
	}
	whole, attempt := parse("request", timeouts.Request), parse("backendRequest", timeouts.BackendRequest)
	if whole > 0 && attempt > whole {
		errs = append(errs, field.Invalid(path.Child("backendRequest"), *timeouts.BackendRequest, "must not be longer than request"))
	}
	return errs
}
