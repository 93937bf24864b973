package policy

import (
	"math"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// maxWeight is the Gateway API's limit. It also keeps the sum of a rule's weights within the proxy's 32 bits.
const maxWeight = 1_000_000

// A Route is an HTTPRoute of either API group, a GRPCRoute, a TLSRoute or a TCPRoute.
type Route interface {
	metav1.Object

	// Parents returns the route's parentRefs.
	Parents() []gatewayv1.ParentReference
	// ValidateMatches returns what keeps the route from saying which requests it is for.
	ValidateMatches() field.ErrorList
	// Backends returns the backendRefs of each rule.
	Backends() [][]gatewayv1.BackendRef
	// Unused describes what is allowed in the route and has no effect on its parents in the mesh.
	Unused() []string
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

// IsOutbound reports whether a route has a parent on which the client's proxy applies it.
func IsOutbound(route Route) bool { return hasParent(route, KindService, KindEgressNetwork) }

// IsInbound reports whether a route has a Server as a parent.
func IsInbound(route Route) bool { return hasParent(route, KindServer) }

// IsShared reports whether a route has a parent that another controller answers for, such as an ingress's Gateway.
func IsShared(route Route) bool {
	return slices.ContainsFunc(route.Parents(), func(ref gatewayv1.ParentReference) bool { return !Parent(ref).IsMeshParent() })
}

// IsMeshParent reports whether a mesh answers for a route's parent, or nobody does.
func (r Reference) IsMeshParent() bool {
	return r.ParentMistake() != nil || slices.ContainsFunc([]string{KindServer, KindService, KindEgressNetwork}, r.Is)
}

// Backend returns a backendRef as a Reference, given the namespace of its route.
func Backend(ref gatewayv1.BackendRef, namespace string) Reference {
	return Reference{
		Group: string(ptr.Deref(ref.Group, "")), Kind: string(ptr.Deref(ref.Kind, "Service")),
		Name: string(ref.Name), Namespace: string(ptr.Deref(ref.Namespace, gatewayv1.Namespace(namespace))),
	}
}

// Backends implements Route.
func (r *HTTPRoute) Backends() [][]gatewayv1.BackendRef {
	rules := make([][]gatewayv1.BackendRef, len(r.Spec.Rules))
	for i, rule := range r.Spec.Rules {
		for _, backend := range rule.BackendRefs {
			rules[i] = append(rules[i], backend.BackendRef)
		}
	}
	return rules
}

// Backends implements Route.
func (r *GRPCRoute) Backends() [][]gatewayv1.BackendRef {
	rules := make([][]gatewayv1.BackendRef, len(r.Spec.Rules))
	for i, rule := range r.Spec.Rules {
		for _, backend := range rule.BackendRefs {
			rules[i] = append(rules[i], backend.BackendRef)
		}
	}
	return rules
}

// Validate judges the rules only of a route that has a parent in the mesh. Any other route is an ingress controller's.
func (r *HTTPRoute) Validate() field.ErrorList {
	errs, outbound, gateway := validateParents(r), IsOutbound(r), strings.HasPrefix(r.APIVersion, GatewayGroup)
	if !outbound && !IsInbound(r) {
		return errs
	}
	if outbound || gateway {
		errs = append(errs, validateBackends(r)...)
	}
	return slices.Concat(errs, r.ValidateMatches(),
		validateEach(rulesPath(), r.Spec.Rules, func(rule gatewayv1.HTTPRouteRule, path *field.Path) field.ErrorList {
			errs := validateHTTPFilters(rule.Matches, rule.Filters, path.Child("filters"))
			if outbound || !gateway {
				errs = append(errs, validateTimeouts(rule.Timeouts, path.Child("timeouts"))...)
			}
			if !outbound {
				return errs
			}
			for i, backend := range rule.BackendRefs {
				errs = append(errs, validateHTTPFilters(rule.Matches, backend.Filters, path.Child("backendRefs").Index(i).Child("filters"))...)
			}
			return slices.Concat(errs, validateRetry(rule.Retry, path.Child("retry")), refuseSessions(rule.SessionPersistence, path))
		}))
}

// Validate judges the rules only of a route that has a parent in the mesh. Any other route is an ingress controller's.
func (r *GRPCRoute) Validate() field.ErrorList {
	errs, outbound := validateParents(r), IsOutbound(r)
	if !outbound && !IsInbound(r) {
		return errs
	}
	return slices.Concat(errs, r.ValidateMatches(), validateBackends(r),
		validateEach(rulesPath(), r.Spec.Rules, func(rule gatewayv1.GRPCRouteRule, path *field.Path) field.ErrorList {
			errs := validateGRPCFilters(rule.Filters, path.Child("filters"), outbound)
			if !outbound {
				return errs
			}
			for i, backend := range rule.BackendRefs {
				errs = append(errs, validateGRPCFilters(backend.Filters, path.Child("backendRefs").Index(i).Child("filters"), true)...)
			}
			return append(errs, refuseSessions(rule.SessionPersistence, path)...)
		}))
}

func rulesPath() *field.Path { return field.NewPath("spec", "rules") }

func validateParents(route Route) field.ErrorList {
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
			return parent.validateLocal(path, route.GetNamespace())
		}
	})
}

func validateBackends(route Route) field.ErrorList {
	return validateEach(rulesPath(), route.Backends(), func(backends []gatewayv1.BackendRef, path *field.Path) field.ErrorList {
		return validateEach(path.Child("backendRefs"), backends, validateBackend)
	})
}

func validateBackend(backend gatewayv1.BackendRef, path *field.Path) field.ErrorList {
	switch port, weight := ptr.Deref(backend.Port, 1), ptr.Deref(backend.Weight, 1); {
	case backend.Port == nil && Backend(backend, "").Is(KindService):
		return field.ErrorList{field.Required(path.Child("port"), "a backend that is a Service needs a port")}
	case port < 1 || port > math.MaxUint16:
		return field.ErrorList{field.Invalid(path.Child("port"), port, "must be from 1 to 65535")}
	case weight < 0 || weight > maxWeight:
		return field.ErrorList{field.Invalid(path.Child("weight"), weight, "must be from 0 to 1000000")}
	}
	return nil
}

// Duration reads a duration of a valid route. It returns zero for none.
func Duration(text *gatewayv1.Duration) time.Duration {
	parsed, _ := duration(0)(string(ptr.Deref(text, "0s")))
	return parsed
}

func validateDuration(text *gatewayv1.Duration, path *field.Path) field.ErrorList {
	if _, err := duration(0)(string(ptr.Deref(text, "0s"))); err != nil {
		return field.ErrorList{field.Invalid(path, *text, "must be a duration such as 10s, from 0s to a year")}
	}
	return nil
}

func validateTimeouts(timeouts *gatewayv1.HTTPRouteTimeouts, path *field.Path) field.ErrorList {
	if timeouts == nil {
		return nil
	}
	if whole := Duration(timeouts.Request); whole > 0 && Duration(timeouts.BackendRequest) > whole {
		return field.ErrorList{field.Invalid(path.Child("backendRequest"), *timeouts.BackendRequest, "must not be longer than request")}
	}
	return append(validateDuration(timeouts.Request, path.Child("request")),
		validateDuration(timeouts.BackendRequest, path.Child("backendRequest"))...)
}

func validateRetry(retry *gatewayv1.HTTPRouteRetry, path *field.Path) field.ErrorList {
	if retry == nil {
		return nil
	}
	errs := validateDuration(retry.Backoff, path.Child("backoff"))
	if attempts := ptr.Deref(retry.Attempts, 1); attempts < 0 || attempts > MaxRetries {
		errs = append(errs, field.Invalid(path.Child("attempts"), attempts, "must be from 0 to 65535"))
	}
	return append(errs, validateEach(path.Child("codes"), retry.Codes,
		func(code gatewayv1.HTTPRouteRetryStatusCode, path *field.Path) field.ErrorList {
			if code < 100 || code > 599 {
				return field.ErrorList{field.Invalid(path, code, "must be from 100 to 599")}
			}
			return nil
		})...)
}

func refuseSessions(sessions *gatewayv1.SessionPersistence, rule *field.Path) field.ErrorList {
	if sessions == nil {
		return nil
	}
	return field.ErrorList{field.Forbidden(rule.Child("sessionPersistence"), "the proxy cannot keep a client on one pod; remove this field")}
}
