package policy

import (
	"math"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// validateHTTPFilters also refuses to replace a prefix that the rule does not have, for which the proxy would answer 500.
func validateHTTPFilters(matches []gatewayv1.HTTPRouteMatch, filters []gatewayv1.HTTPRouteFilter, path *field.Path) field.ErrorList {
	onlyPrefixes := !slices.ContainsFunc(matches, func(match gatewayv1.HTTPRouteMatch) bool {
		return match.Path != nil && ptr.Deref(match.Path.Type, gatewayv1.PathMatchPathPrefix) != gatewayv1.PathMatchPathPrefix
	})
	return validateEach(path, filters, func(filter gatewayv1.HTTPRouteFilter, path *field.Path) field.ErrorList {
		redirect := ptr.Deref(filter.RequestRedirect, gatewayv1.HTTPRequestRedirectFilter{})
		if !onlyPrefixes && redirect.Path != nil && redirect.Path.Type == gatewayv1.PrefixMatchHTTPPathModifier {
			return field.ErrorList{field.Forbidden(path.Child("requestRedirect", "path", "replacePrefixMatch"),
				"every path in the rule's matches must be of the type PathPrefix")}
		}
		return validateHTTPFilter(filter, path)
	})
}

func validateHTTPFilter(filter gatewayv1.HTTPRouteFilter, path *field.Path) field.ErrorList {
	switch {
	case filter.Type == gatewayv1.HTTPRouteFilterRequestHeaderModifier && filter.RequestHeaderModifier != nil:
		return validateModifier(filter.RequestHeaderModifier, path.Child("requestHeaderModifier"))
	case filter.Type == gatewayv1.HTTPRouteFilterResponseHeaderModifier && filter.ResponseHeaderModifier != nil:
		return validateModifier(filter.ResponseHeaderModifier, path.Child("responseHeaderModifier"))
	case filter.Type == gatewayv1.HTTPRouteFilterRequestRedirect && filter.RequestRedirect != nil:
		return validateRedirect(filter.RequestRedirect, path.Child("requestRedirect"))
	}
	return field.ErrorList{field.Invalid(path.Child("type"), filter.Type, "this filter is not supported; the proxy can apply only "+
		"a RequestHeaderModifier, a ResponseHeaderModifier or a RequestRedirect, each with the field of its name")}
}

// validateGRPCFilters lets a route on a Server keep a filter of responses, of which it is only warned.
func validateGRPCFilters(filters []gatewayv1.GRPCRouteFilter, path *field.Path, outbound bool) field.ErrorList {
	return validateEach(path, filters, func(filter gatewayv1.GRPCRouteFilter, path *field.Path) field.ErrorList {
		switch {
		case filter.Type == gatewayv1.GRPCRouteFilterRequestHeaderModifier && filter.RequestHeaderModifier != nil:
			return validateModifier(filter.RequestHeaderModifier, path.Child("requestHeaderModifier"))
		case filter.Type == gatewayv1.GRPCRouteFilterResponseHeaderModifier && !outbound:
			return nil
		}
		return field.ErrorList{field.Invalid(path.Child("type"), filter.Type,
			"this filter is not supported; to gRPC the proxy can apply only a RequestHeaderModifier, with the field of that name")}
	})
}

func validateModifier(headers *gatewayv1.HTTPHeaderFilter, path *field.Path) field.ErrorList {
	return slices.Concat(validateEach(path.Child("add"), headers.Add, validateHeader),
		validateEach(path.Child("set"), headers.Set, validateHeader),
		validateEach(path.Child("remove"), headers.Remove, func(name string, path *field.Path) field.ErrorList {
			return validateHeader(gatewayv1.HTTPHeader{Name: gatewayv1.HTTPHeaderName(name)}, path)
		}))
}

// IsGuarded reports whether a route has a rule that GuardedRules marks.
func IsGuarded(route Route) bool { return slices.Contains(GuardedRules(route), true) }

// GuardedRules marks each rule that has a filter which may be there to refuse requests. The Gateway API forbids skipping such a filter.
func GuardedRules(route Route) (guarded []bool) {
	guards := func(filter string) bool { return filter == "ExtensionRef" || filter == "ExternalAuth" }
	switch route := route.(type) {
	case *HTTPRoute:
		for _, rule := range route.Spec.Rules {
			filters := slices.Clone(rule.Filters)
			for _, backend := range rule.BackendRefs {
				filters = append(filters, backend.Filters...)
			}
			guarded = append(guarded, slices.ContainsFunc(filters, func(f gatewayv1.HTTPRouteFilter) bool { return guards(string(f.Type)) }))
		}
	case *GRPCRoute:
		for _, rule := range route.Spec.Rules {
			filters := slices.Clone(rule.Filters)
			for _, backend := range rule.BackendRefs {
				filters = append(filters, backend.Filters...)
			}
			guarded = append(guarded, slices.ContainsFunc(filters, func(f gatewayv1.GRPCRouteFilter) bool { return guards(string(f.Type)) }))
		}
	}
	return guarded
}

func validateRedirect(redirect *gatewayv1.HTTPRequestRedirectFilter, path *field.Path) (errs field.ErrorList) {
	if scheme := ptr.Deref(redirect.Scheme, "http"); scheme != "http" && scheme != "https" {
		errs = append(errs, field.NotSupported(path.Child("scheme"), scheme, []string{"http", "https"}))
	}
	if redirect.Hostname != nil {
		errs = append(errs, validateHost(string(*redirect.Hostname), path.Child("hostname"))...)
	}
	if port := ptr.Deref(redirect.Port, 1); port < 1 || port > math.MaxUint16 {
		errs = append(errs, field.Invalid(path.Child("port"), port, "must be from 1 to 65535"))
	}
	if code := ptr.Deref(redirect.StatusCode, 302); !slices.Contains([]int{301, 302, 303, 307, 308}, code) {
		errs = append(errs, field.Invalid(path.Child("statusCode"), code, "must be 301, 302, 303, 307 or 308"))
	}
	if modifier := redirect.Path; modifier != nil {
		errs = append(errs, validateNewPath(modifier, path.Child("path"))...)
	}
	return errs
}

func validateNewPath(modifier *gatewayv1.HTTPPathModifier, path *field.Path) field.ErrorList {
	var value string
	switch modifier.Type {
	case gatewayv1.FullPathHTTPPathModifier:
		value, path = ptr.Deref(modifier.ReplaceFullPath, ""), path.Child("replaceFullPath")
	case gatewayv1.PrefixMatchHTTPPathModifier:
		value, path = ptr.Deref(modifier.ReplacePrefixMatch, ""), path.Child("replacePrefixMatch")
	default:
		return field.ErrorList{field.NotSupported(path.Child("type"), modifier.Type, []string{"ReplaceFullPath", "ReplacePrefixMatch"})}
	}
	if _, err := url.ParseRequestURI(value); err != nil || strings.Contains(value, " ") {
		return field.ErrorList{field.Invalid(path, value, "must be a path that starts with /, with %20 for a space")}
	}
	return validatePath(value, path)
}
