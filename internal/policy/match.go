package policy

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/proxyregex"
)

// One match or filter that the proxy cannot read makes it deny the whole port, so these rules are at least as strict as its own.

// RegularExpression is the type of match that is not Exact or PathPrefix.
const RegularExpression = "RegularExpression"

// maxHeaderName is the Gateway API's limit, which its schema does not apply to the headers that a filter removes.
const maxHeaderName = 256

// ValidateMatches implements Route.
func (r *HTTPRoute) ValidateMatches() field.ErrorList {
	return append(validateHostnames(r.Spec.Hostnames),
		validateEach(rulesPath(), r.Spec.Rules, func(rule gatewayv1.HTTPRouteRule, path *field.Path) field.ErrorList {
			return validateEach(path.Child("matches"), rule.Matches, validateHTTPMatch)
		})...)
}

// ValidateMatches implements Route.
func (r *GRPCRoute) ValidateMatches() field.ErrorList {
	return append(validateHostnames(r.Spec.Hostnames),
		validateEach(rulesPath(), r.Spec.Rules, func(rule gatewayv1.GRPCRouteRule, path *field.Path) field.ErrorList {
			return validateEach(path.Child("matches"), rule.Matches, validateGRPCMatch)
		})...)
}

func validateHostnames(hostnames []gatewayv1.Hostname) field.ErrorList {
	return validateEach(field.NewPath("spec", "hostnames"), hostnames, func(hostname gatewayv1.Hostname, path *field.Path) field.ErrorList {
		return validateHost(strings.TrimPrefix(string(hostname), "*."), path)
	})
}

func validateHost(host string, path *field.Path) field.ErrorList {
	if _, err := netip.ParseAddr(host); err == nil || len(validation.IsDNS1123Subdomain(host)) > 0 {
		return field.ErrorList{field.Invalid(path, host, "must be a DNS name in lower case")}
	}
	return nil
}

func validateHTTPMatch(match gatewayv1.HTTPRouteMatch, path *field.Path) (errs field.ErrorList) {
	if match.Path != nil {
		value := ptr.Deref(match.Path.Value, "/")
		switch kind := string(ptr.Deref(match.Path.Type, gatewayv1.PathMatchPathPrefix)); kind {
		case "Exact", "PathPrefix":
			errs = validatePath(value, path.Child("path", "value"))
		case RegularExpression:
			errs = validateValue(kind, value, path.Child("path"))
		default:
			errs = append(errs, field.NotSupported(path.Child("path", "type"), kind, []string{"Exact", "PathPrefix", RegularExpression}))
		}
	}
	methods := []string{"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"}
	if match.Method != nil && !slices.Contains(methods, string(*match.Method)) {
		errs = append(errs, field.NotSupported(path.Child("method"), *match.Method, methods))
	}
	return slices.Concat(errs,
		validateEach(path.Child("headers"), match.Headers, func(header gatewayv1.HTTPHeaderMatch, path *field.Path) field.ErrorList {
			return validateHeaderMatch(string(header.Name), string(ptr.Deref(header.Type, "Exact")), header.Value, path)
		}),
		validateEach(path.Child("queryParams"), match.QueryParams, func(param gatewayv1.HTTPQueryParamMatch, path *field.Path) field.ErrorList {
			if param.Name == "" {
				return field.ErrorList{field.Required(path.Child("name"), "")}
			}
			return validateValue(string(ptr.Deref(param.Type, "Exact")), param.Value, path)
		}))
}

func validateGRPCMatch(match gatewayv1.GRPCRouteMatch, path *field.Path) (errs field.ErrorList) {
	if match.Method != nil && ptr.Deref(match.Method.Type, gatewayv1.GRPCMethodMatchExact) != gatewayv1.GRPCMethodMatchExact {
		errs = append(errs, field.NotSupported(path.Child("method", "type"), *match.Method.Type, []string{"Exact"}))
	}
	return append(errs, validateEach(path.Child("headers"), match.Headers,
		func(header gatewayv1.GRPCHeaderMatch, path *field.Path) field.ErrorList {
			return validateHeaderMatch(string(header.Name), string(ptr.Deref(header.Type, "Exact")), header.Value, path)
		})...)
}

func validateHeaderMatch(name, kind, value string, path *field.Path) field.ErrorList {
	return append(validateHeader(gatewayv1.HTTPHeader{Name: gatewayv1.HTTPHeaderName(name), Value: value}, path),
		validateValue(kind, value, path)...)
}

func validateValue(kind, value string, path *field.Path) field.ErrorList {
	switch kind {
	case "Exact":
	case RegularExpression:
		if err := proxyregex.Check(value); err != nil {
			return field.ErrorList{field.Invalid(path.Child("value"), value, err.Error())}
		}
	default:
		return field.ErrorList{field.NotSupported(path.Child("type"), kind, []string{"Exact", RegularExpression})}
	}
	return nil
}

func validatePath(value string, path *field.Path) field.ErrorList {
	if !strings.HasPrefix(value, "/") {
		return field.ErrorList{field.Invalid(path, value, "must be a path that starts with /")}
	}
	return nil
}

// neverSent recognises an exact path or a prefix that clients would not send as it is written, such as /books/{id}.
func neverSent(match gatewayv1.HTTPRouteMatch) bool {
	if match.Path == nil || ptr.Deref(match.Path.Type, "") == RegularExpression {
		return false
	}
	value := ptr.Deref(match.Path.Value, "/")
	parsed, err := url.ParseRequestURI(value)
	return err != nil || parsed.EscapedPath() != value
}

func validateHeader(header gatewayv1.HTTPHeader, path *field.Path) field.ErrorList {
	switch {
	case len(header.Name) > maxHeaderName:
		return field.ErrorList{field.TooLong(path.Child("name"), header.Name, maxHeaderName)}
	case !httpguts.ValidHeaderFieldName(string(header.Name)):
		return field.ErrorList{field.Invalid(path.Child("name"), header.Name, "must be the name of an HTTP header")}
	case !httpguts.ValidHeaderFieldValue(header.Value):
		// The value is left out, as it may be a token.
		return field.ErrorList{field.Invalid(path.Child("value"), field.OmitValueType{}, "must not hold control characters")}
	}
	return nil
}
