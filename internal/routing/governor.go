package routing

import (
	"slices"

	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/serviceprofile"
)

// A Governor is what a client should follow on a port of a Service, as far as that depends on when its traffic began.
type Governor int

// The governors.
const (
	// ByAnything means that a proxy does the same whether it follows the profile or the policy.
	ByAnything Governor = iota
	// ByRoutes means that there are routes or annotations, which a proxy that follows the profile never sees.
	ByRoutes
	// ByProfileInPart means that there is a ServiceProfile, of which a proxy that follows the policy misses something.
	ByProfileInPart
)

// Governor returns what governs a client's traffic to a port of a Service.
func (m Mesh) Governor(client Client, service Key, port uint16) Governor {
	switch p := m.planService(client, service, port); {
	case len(p.routes) > 0 || p.traffic != (policy.Traffic{}):
		return ByRoutes
	case p.profile != nil && slices.ContainsFunc(p.profile.Spec.Routes, losesInPolicy):
		return ByProfileInPart
	}
	return ByAnything
}

// losesInPolicy reports whether profileRoutes can only come close to a route.
func losesInPolicy(route serviceprofile.Route) bool {
	return route.IsRetryable || len(route.ResponseClasses) > 0 ||
		slices.ContainsFunc(appendMethods([]string{otherMethods}, route.Condition), func(method string) bool {
			_, ok := pathsOf(route.Condition, method)
			return !ok
		})
}
