package routing

import (
	"cmp"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"k8s.io/apimachinery/pkg/util/validation"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/policy"
	"example.com/linkerd/internal/proxyapi"
	"example.com/linkerd/internal/routeapi"
	"example.com/linkerd/internal/serviceprofile"
)

// A proxy that was already calling a Service when its ServiceProfile came goes on reading only the policy.
// So the profile is also written as policy routes, as closely as those allow.

const (
	// profileRetries stands in for the retry budget, which policy routes lack.
	profileRetries = 3
	anyPath        = ".*"
	// otherMethods stands for every method that no condition names.
	otherMethods = ""
)

// profileSplit leaves out a backend that is no Service's name, whose share a profile also gives to the others.
func (b *builder) profileSplit() (does action) {
	var total int64
	for _, dst := range b.profile.Spec.DstOverrides {
		total += dst.Weight.MilliValue()
	}
	// The proxy adds the weights up in 32 bits.
	divisor := total/math.MaxInt32 + 1
	for _, dst := range b.profile.Spec.DstOverrides {
		host, portText := dst.Backend(b.profile.Namespace, b.ClusterDomain)
		short, inCluster := strings.CutSuffix(host, ".svc."+b.ClusterDomain)
		labels := strings.Split(short, ".")
		malformed := slices.ContainsFunc(labels, func(label string) bool { return len(validation.IsDNS1123Label(label)) > 0 })
		if dst.Weight.MilliValue() <= 0 || !inCluster || len(labels) < 2 || len(labels) > 3 || malformed {
			continue
		}
		port, _ := strconv.ParseUint(portText, 10, 16)
		port = cmp.Or(port, uint64(b.port.Number))
		meta := serviceMeta(Key{Namespace: labels[len(labels)-1], Name: labels[len(labels)-2]}, uint16(port))
		does.backends = append(does.backends, backend{
			Backend: Balance(meta, net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil),
			weight:  uint32(max(dst.Weight.MilliValue()/divisor, 1)), index: -1,
		})
	}
	if len(does.backends) == 0 {
		does.fault = "no backend in the ServiceProfile's dstOverrides is a Service"
	}
	return does
}

// profileRoutes keeps the profile's rule that the first match wins. The proxy ranks matches and uses their order only for a tie,
// so every match is made to rank the same: its path is an expression, and it names the method wherever any match does.
func (b *builder) profileRoutes() (routes []*outboundpb.HttpRoute) {
	all := []string{otherMethods}
	for _, route := range b.profile.Spec.Routes {
		all = appendMethods(all, route.Condition)
	}
	open := slices.Clone(all)
	for _, route := range b.profile.Spec.Routes {
		rule := httpRule(b.fallback, b.profileTraffic(route), gatewayv1.HTTPRouteRule{})
		// After a condition that cannot be written, a later route could take its requests, and retry what must not be retried.
		open = slices.DeleteFunc(open, func(method string) bool {
			patterns, ok := pathsOf(route.Condition, method)
			rule.Matches = append(rule.Matches, profileMatches(method, patterns...)...)
			return !ok
		})
		if len(rule.GetMatches()) == 0 {
			continue
		}
		key := Key{Namespace: b.profile.Namespace, Name: proxyapi.LabelValue(route.Name)}
		converted := &outboundpb.HttpRoute{
			Metadata: proxyapi.ResourceMeta(serviceprofile.Group, serviceprofile.Kind, key, 0), Rules: []*outboundpb.HttpRoute_Rule{rule},
		}
		if !b.fits(converted) {
			break
		}
		routes = append(routes, converted)
	}
	rest := httpRule(b.fallback, policy.Traffic{}, gatewayv1.HTTPRouteRule{})
	if len(routes) > 0 {
		for _, method := range all {
			rest.Matches = append(rest.Matches, profileMatches(method, anyPath)...)
		}
	}
	return append(routes, &outboundpb.HttpRoute{Metadata: proxyapi.DefaultMeta(defaultHTTP), Rules: []*outboundpb.HttpRoute_Rule{rest}})
}

func profileMatches(method string, patterns ...string) []*routepb.HttpRouteMatch {
	return routeapi.Each(patterns, func(pattern string) *routepb.HttpRouteMatch {
		match := &routepb.HttpRouteMatch{Path: &routepb.PathMatch{Kind: &routepb.PathMatch_Regex{Regex: routeapi.Anchored(pattern)}}}
		if method != otherMethods {
			match.Method = proxyapi.HTTPMethod(method)
		}
		return match
	})
}

func appendMethods(methods []string, match *serviceprofile.RequestMatch) []string {
	if method := strings.ToUpper(match.Method); !slices.Contains(methods, method) {
		methods = append(methods, method)
	}
	for _, part := range slices.Concat(match.All, match.Any) {
		methods = appendMethods(methods, &part)
	}
	if match.Not != nil {
		methods = appendMethods(methods, match.Not)
	}
	return methods
}

// pathsOf returns expressions, of which a path must match one for a request with the method to meet a condition.
// It reports false if there are none such, because the condition negates an expression or needs two at once.
func pathsOf(match *serviceprofile.RequestMatch, method string) (patterns []string, ok bool) {
	if match.Method != "" && !strings.EqualFold(match.Method, method) {
		return nil, true
	}
	patterns, ok = []string{cmp.Or(strings.TrimSpace(match.PathRegex), anyPath)}, true
	never := false
	and := func(other []string, written bool) {
		switch {
		case !written:
			ok = false
		case len(other) == 0:
			never = true
		case slices.Contains(patterns, anyPath):
			patterns = other
		case !slices.Contains(other, anyPath):
			ok = false
		}
	}
	for i := range match.All {
		and(pathsOf(&match.All[i], method))
	}
	if len(match.Any) > 0 {
		and(pathsOfAny(match.Any, method))
	}
	if match.Not != nil {
		switch negated, written := pathsOf(match.Not, method); {
		case written && slices.Contains(negated, anyPath):
			never = true
		case !written || len(negated) > 0:
			ok = false
		}
	}
	if never || !ok {
		return nil, never
	}
	return patterns, true
}

func pathsOfAny(options []serviceprofile.RequestMatch, method string) (patterns []string, ok bool) {
	for i := range options {
		more, ok := pathsOf(&options[i], method)
		if !ok {
			return nil, false
		}
		patterns = append(patterns, more...)
	}
	return patterns, true
}

func (b *builder) profileTraffic(route serviceprofile.Route) policy.Traffic {
	timeout, _ := time.ParseDuration(route.Timeout)
	traffic := policy.Traffic{Timeouts: &policy.Timeouts{Request: min(max(timeout, 0), policy.MaxDuration)}}
	if budget := b.profile.Spec.RetryBudget; !route.IsRetryable || budget != nil && budget.RetryRatio == 0 && budget.MinRetriesPerSecond == 0 {
		return traffic
	}
	var failures []policy.StatusRange
	for status := uint32(100); status <= 599; status++ {
		switch last := len(failures) - 1; {
		case !route.IsFailure(status):
		case last >= 0 && failures[last].To == status-1:
			failures[last].To = status
		default:
			failures = append(failures, policy.StatusRange{From: status, To: status})
		}
	}
	traffic.Retry = &policy.Retry{HTTP: failures, Limit: profileRetries}
	return traffic
}
