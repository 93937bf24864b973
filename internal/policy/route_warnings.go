package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

const noRules = "spec.rules: the route has no rule, so it matches no request"

// Warnings returns what is allowed in the route and has no effect.
func (r *HTTPRoute) Warnings(string) []string {
	var unused []string
	if r.Spec.Rules != nil && len(r.Spec.Rules) == 0 {
		unused = append(unused, noRules)
	}
	for i, rule := range r.Spec.Rules {
		response := slices.ContainsFunc(rule.Filters, func(f gatewayv1.HTTPRouteFilter) bool { return f.ResponseHeaderModifier != nil })
		unused = appendUnused(unused, i, map[string]bool{
			"backendRefs": len(rule.BackendRefs) > 0, "timeouts": rule.Timeouts != nil, "retry": rule.Retry != nil,
			"sessionPersistence": rule.SessionPersistence != nil, "filters (ResponseHeaderModifier)": response,
		})
		if j := slices.IndexFunc(rule.Matches, neverSent); j >= 0 {
			unused = append(unused, fmt.Sprintf("spec.rules[%d].matches[%d].path: clients do not send a path in this form; "+
				"percent-encode it and leave out any query, or use the type RegularExpression for a path with parameters", i, j))
		}
	}
	return routeWarnings(r, unused)
}

// Warnings returns what is allowed in the route and has no effect.
func (r *GRPCRoute) Warnings(string) []string {
	var unused []string
	if len(r.Spec.Rules) == 0 {
		unused = append(unused, noRules)
	}
	for i, rule := range r.Spec.Rules {
		response := slices.ContainsFunc(rule.Filters, func(f gatewayv1.GRPCRouteFilter) bool { return f.ResponseHeaderModifier != nil })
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
func routeWarnings(route Route, unused []string) (warnings []string) {
	if hasParent(route, KindService, KindEgressNetwork) {
		return []string{"spec.parentRefs: this mesh does not route by a Service or an EgressNetwork, so that parent has no effect; " +
			"a ServiceProfile can give a Service routes, retries, timeouts and a split"}
	}
	onlyServers := hasParent(route, KindServer)
	for i, ref := range route.Parents() {
		parent := Parent(ref)
		onlyServers = onlyServers && parent.Is(KindServer)
		if err := parent.ParentMistake(); err != nil {
			warnings = append(warnings, fmt.Sprintf("spec.parentRefs[%d]: %v", i, err))
		}
	}
	if onlyServers {
		return unused
	}
	return warnings
}

// ParentMistake describes a parent that no controller answers for, which is what a CRD's defaults make of a forgotten group or kind.
func (r Reference) ParentMistake() error {
	mistaken := slices.ContainsFunc([]string{"Server." + GatewayGroup, "Server." + coreGroup, "Service." + GatewayGroup}, r.Is)
	if strings.EqualFold(r.Group, Group) {
		mistaken = !r.Is(KindServer) && !r.Is(KindEgressNetwork)
	}
	if !mistaken {
		return nil
	}
	return fmt.Errorf("the group %s has no kind %s, so the parent %s has no effect; for a Server, write group: %s and kind: Server",
		cmp.Or(r.Group, coreGroup), r.Kind, r.Name, Group)
}
