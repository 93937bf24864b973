package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

const noRules = "spec.rules: the route has no rule, so it matches no request"

// Warnings implements kinds.Adviser.
func (r *HTTPRoute) Warnings(string) []string { return routeWarnings(r) }

// Warnings implements kinds.Adviser.
func (r *GRPCRoute) Warnings(string) []string { return routeWarnings(r) }

func routeWarnings(route Route) (warnings []string) {
	for i, ref := range route.Parents() {
		if err := Parent(ref).ParentMistake(); err != nil {
			warnings = append(warnings, fmt.Sprintf("spec.parentRefs[%d]: %v", i, err))
		}
	}
	if IsInbound(route) || IsOutbound(route) {
		warnings = append(warnings, route.Unused()...)
	}
	return warnings
}

// Unused implements Route.
func (r *HTTPRoute) Unused() []string {
	unused := unusedAnnotations(r, OnHTTPRoute)
	if r.Spec.Rules != nil && len(r.Spec.Rules) == 0 {
		unused = append(unused, noRules)
	}
	for i, rule := range r.Spec.Rules {
		response := slices.ContainsFunc(rule.Filters, func(f gatewayv1.HTTPRouteFilter) bool { return f.ResponseHeaderModifier != nil })
		unused = append(unused, unusedOnServers(r, i, map[string]bool{
			"backendRefs": len(rule.BackendRefs) > 0, "timeouts": rule.Timeouts != nil, "retry": rule.Retry != nil,
			"sessionPersistence": rule.SessionPersistence != nil, "filters (ResponseHeaderModifier)": response,
		})...)
		if j := slices.IndexFunc(rule.Matches, neverSent); j >= 0 {
			unused = append(unused, fmt.Sprintf("spec.rules[%d].matches[%d].path: clients do not send a path in this form; "+
				"percent-encode it and leave out any query, or use the type RegularExpression for a path with parameters", i, j))
		}
		if j := slices.IndexFunc(rule.Filters, stripsPrefix); j >= 0 {
			unused = append(unused, fmt.Sprintf("spec.rules[%d].filters[%d]: the proxy cannot remove a prefix, "+
				"and redirects /PREFIX/a to //a; give replacePrefixMatch a path other than /", i, j))
		}
	}
	return unused
}

// Unused implements Route.
func (r *GRPCRoute) Unused() []string {
	unused := unusedAnnotations(r, OnGRPCRoute)
	if len(r.Spec.Rules) == 0 {
		unused = append(unused, noRules)
	}
	for i, rule := range r.Spec.Rules {
		response := slices.ContainsFunc(rule.Filters, func(f gatewayv1.GRPCRouteFilter) bool { return f.ResponseHeaderModifier != nil })
		unused = append(unused, unusedOnServers(r, i, map[string]bool{
			"backendRefs": len(rule.BackendRefs) > 0, "sessionPersistence": rule.SessionPersistence != nil,
			"filters (ResponseHeaderModifier)": response,
		})...)
	}
	return unused
}

func stripsPrefix(filter gatewayv1.HTTPRouteFilter) bool {
	redirect := filter.RequestRedirect
	return redirect != nil && redirect.Path != nil && ptr.Deref(redirect.Path.ReplacePrefixMatch, "") == "/"
}

func unusedAnnotations(route Route, place Place) []string {
	if !IsOutbound(route) {
		place = Elsewhere
	}
	_, warnings := ReadTraffic(route.GetAnnotations(), place)
	return warnings
}

// unusedOnServers says nothing if the route has a parent of another kind, which may use the fields.
func unusedOnServers(route Route, rule int, fields map[string]bool) (warnings []string) {
	if IsOutbound(route) || IsShared(route) {
		return nil
	}
	for name, set := range fields {
		if set {
			warnings = append(warnings, fmt.Sprintf("spec.rules[%d].%s: this has no effect on a Server", rule, name))
		}
	}
	slices.Sort(warnings)
	return warnings
}

// ParentMistake describes a parent that no controller answers for, which is what a CRD's defaults make of a forgotten group or kind.
func (r Reference) ParentMistake() error {
	mistaken := slices.ContainsFunc([]string{"Server." + GatewayGroup, "Server." + coreGroup, "Service." + GatewayGroup}, r.Is) ||
		r.Is("EgressNetwork."+GatewayGroup) || r.Is("EgressNetwork."+coreGroup)
	if strings.EqualFold(r.Group, Group) {
		mistaken = !r.Is(KindServer) && !r.Is(KindEgressNetwork)
	}
	if !mistaken {
		return nil
	}
	advice := "for a Server, write group: " + Group + " and kind: Server"
	switch strings.ToLower(r.Kind) {
	case "service":
		advice = `for a Service, write group: ""`
	case "egressnetwork":
		advice = "for an EgressNetwork, write group: " + Group
	}
	return fmt.Errorf("the group %s has no kind %s, so the parent %s has no effect; %s", cmp.Or(r.Group, coreGroup), r.Kind, r.Name, advice)
}
