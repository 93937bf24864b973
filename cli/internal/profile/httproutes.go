package profile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/proxyregex"
)

const (
	// Releases of the Gateway API before 1.2 allow 8 matches in a rule. All allow 16 rules, and 128 matches in a route.
	matchesPerRule  = 8
	matchesPerRoute = 128
	maxTimeout      = 365 * 24 * time.Hour
)

// The Gateway API accepts an exact path only if it matches exactPath and not ambiguousPath.
var (
	exactPath     = regexp.MustCompile(`^(?:[-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9a-fA-F]{2})+$`)
	ambiguousPath = regexp.MustCompile(`//|/\.\.?(/|$)|%2[fF]`)
)

// HTTPRoutes returns an HTTPRoute for each operation of a Swagger 2 or OpenAPI 3 description.
func HTTPRoutes(service Service, options RouteOptions, text string) (*Routes, error) {
	operations, err := readOperations(text)
	if err != nil {
		return nil, err
	}
	if len(operations) > maxRouteObjects {
		return nil, errTooManyObjects
	}
	routes := &Routes{}
	otherwise := map[bool]string{true: "go to the catch-all route", false: "get 404"}[options.CatchAll]
	var drafts []draft
	taken, retried := map[string]string{}, false
	for _, o := range operations {
		name, condition := o.route.Name, o.route.Condition
		annotations, err := o.annotations()
		if err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		id := condition.Method + " " + condition.PathRegex
		if first, ok := taken[id]; ok {
			routes.warnf("%q has the same method and path as %q, so it shares that route and its settings", name, first)
			continue
		}
		rules, err := o.rules()
		if err != nil {
			routes.warnf("%q has no route, so its requests %s: %v", name, otherwise, err)
			continue
		}
		taken[id], retried = name, retried || o.route.IsRetryable
		drafts = append(drafts, draft{title: name, id: id, annotations: annotations, rules: rules})
	}
	if len(drafts) == 0 {
		return nil, fmt.Errorf("no operation can be written as an HTTPRoute: %s", routes.Warnings[0])
	}
	if retried {
		routes.warnf("routes have no retry budget, so an operation with %s is retried once after every 5xx response", extensionRetryable)
	}
	routes.add("HTTPRoute", service, options, drafts)
	return routes, nil
}

func (o operation) annotations() (map[string]string, error) {
	annotations := map[string]string{}
	if o.route.IsRetryable {
		annotations["retry.linkerd.io/http"] = "5xx"
	}
	if o.route.Timeout != "" {
		if timeout, err := time.ParseDuration(o.route.Timeout); err != nil || timeout < 0 || timeout > maxTimeout {
			return nil, fmt.Errorf("%s is %q, which is not a duration of up to a year, such as 250ms", extensionTimeout, o.route.Timeout)
		}
		annotations["timeout.linkerd.io/request"] = o.route.Timeout
	}
	return annotations, nil
}

// An httpMatch has the method before the path, as people write them.
type httpMatch struct {
	Method string                  `json:"method"`
	Path   gatewayv1.HTTPPathMatch `json:"path"`
}

// rules returns a match for each base path of the operation.
func (o operation) rules() (rules []routeRule, err error) {
	method := o.route.Condition.Method
	if method == "QUERY" {
		return nil, errors.New("the Gateway API cannot match that method")
	}
	if len(o.bases) > matchesPerRoute {
		return nil, fmt.Errorf("it has more than the %d servers that fit in one", matchesPerRoute)
	}
	matches := make([]httpMatch, len(o.bases))
	for i, base := range o.bases {
		kind, value := gatewayv1.PathMatchExact, asSent(base+withoutQuery(o.path))
		if !strings.HasPrefix(value, "/") || !exactPath.MatchString(value) || ambiguousPath.MatchString(value) {
			kind, value = gatewayv1.PathMatchRegularExpression, pathRegex([]string{base}, o.path)
		}
		if len(value) > maxMatchValue {
			return nil, fmt.Errorf("its path comes to more than the Gateway API's limit of %d characters", maxMatchValue)
		}
		if kind == gatewayv1.PathMatchRegularExpression {
			if err := proxyregex.Check(value); err != nil {
				return nil, fmt.Errorf("the proxy cannot match its path: %w", err)
			}
		}
		matches[i] = httpMatch{Method: method, Path: gatewayv1.HTTPPathMatch{Type: &kind, Value: &value}}
	}
	for some := range slices.Chunk(matches, matchesPerRule) {
		rules = append(rules, routeRule{Matches: some})
	}
	return rules, nil
}
