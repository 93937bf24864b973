package discovery

import (
	"fmt"
	"slices"
	"strings"

	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	metapb "github.com/linkerd/linkerd2-proxy-api/go/meta"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	tlspb "github.com/linkerd/linkerd2-proxy-api/go/tls_route"
	"google.golang.org/grpc/codes"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/routeapi"
	"example.com/linkerd/internal/serviceprofile"
)

// A Line is one fact about the way that a request takes.
type Line struct{ Label, Text string }

type account []Line

func (a *account) add(label, format string, args ...any) {
	*a = append(*a, Line{label, fmt.Sprintf(format, args...)})
}

// InboundRoute says which route a server's proxy gives a request.
func InboundRoute(policy *inboundpb.Server, request *routeapi.Request) []Line {
	var a account
	if labels := policy.GetLabels(); labels["kind"] == "default" {
		a.add("Server", "none; the default policy is %s", labels["name"])
	} else {
		a.add("Server", "%s", labels["name"])
	}
	switch verdict := authz.Decide(policy, authz.Call{Request: request}); {
	case verdict.Outcome == authz.NoRoute:
		a.add("Route", "none matches, so the answer is 404")
	case verdict.Route == nil:
		a.add("Route", "none, because the port is opaque")
	default:
		a.add("Route", "%s", nameOf(verdict.Route))
	}
	a.add("Who may call", "see 'linkerd authz explain'")
	return a
}

// OutboundRoute says what a client's proxy does with a request. On a TLS port, the request's host stands for the server name.
func OutboundRoute(policy *outboundpb.OutboundPolicy, request *routeapi.Request) []Line {
	var a account
	a.add("Parent", "%s", nameOf(policy.GetMetadata()))
	switch protocol := policy.GetProtocol(); {
	case protocol.GetDetect() != nil:
		a.add("Protocol", "HTTP, if the proxy detects it")
		a.http(protocol.GetDetect().GetHttp1().GetRoutes(), request)
		a.breaker(protocol.GetDetect().GetHttp1().GetFailureAccrual())
	case protocol.GetHttp1() != nil:
		a.add("Protocol", "HTTP/1")
		a.http(protocol.GetHttp1().GetRoutes(), request)
		a.breaker(protocol.GetHttp1().GetFailureAccrual())
	case protocol.GetHttp2() != nil:
		a.add("Protocol", "HTTP/2")
		a.http(protocol.GetHttp2().GetRoutes(), request)
		a.breaker(protocol.GetHttp2().GetFailureAccrual())
	case protocol.GetGrpc() != nil:
		a.add("Protocol", "gRPC")
		a.grpc(protocol.GetGrpc().GetRoutes(), request)
		a.breaker(protocol.GetGrpc().GetFailureAccrual())
	case protocol.GetTls() != nil:
		a.add("Protocol", "TLS, routed by server name")
		a.tls(protocol.GetTls().GetRoutes(), request.Host)
	default:
		a.add("Protocol", "opaque TCP")
		for _, route := range protocol.GetOpaque().GetRoutes() {
			a.tcp(route)
		}
	}
	return a
}

func (a *account) http(routes []*outboundpb.HttpRoute, request *routeapi.Request) {
	route, rule := routeapi.BestHTTP(routes, request)
	if route == nil {
		a.add("Route", "none matches, so the answer is 404")
		return
	}
	a.add("Route", "%s", nameOf(route.GetMetadata()))
	for _, filter := range rule.GetFilters() {
		a.add("Filter", "%s", httpFilter(filter))
	}
	var shares []share
	add := func(backend *outboundpb.HttpRoute_RouteBackend, weight uint32) {
		shares = append(shares, share{backend.GetBackend(), weight, routeapi.Each(backend.GetFilters(), httpFilter)})
	}
	for _, backend := range rule.GetBackends().GetFirstAvailable().GetBackends() {
		add(backend, 1)
	}
	for _, weighted := range rule.GetBackends().GetRandomAvailable().GetBackends() {
		add(weighted.GetBackend(), weighted.GetWeight())
	}
	a.backends(shares)
	a.timeouts(rule.GetTimeouts())
	if retry := rule.GetRetry(); retry != nil {
		a.retries(retry, routeapi.Each(retry.GetConditions().GetStatusRanges(), func(r *outboundpb.HttpRoute_Retry_Conditions_StatusRange) string {
			return strings.TrimSuffix(fmt.Sprintf("%d-%d", r.GetStart(), r.GetEnd()), fmt.Sprintf("-%d", r.GetStart()))
		}))
	}
}

func (a *account) grpc(routes []*outboundpb.GrpcRoute, request *routeapi.Request) {
	call := *request
	call.Method = "POST"
	route, rule := routeapi.BestGRPC(routes, &call)
	if route == nil {
		a.add("Route", "none matches, so the call fails; give --path as /SERVICE/METHOD")
		return
	}
	a.add("Route", "%s", nameOf(route.GetMetadata()))
	for _, filter := range rule.GetFilters() {
		a.add("Filter", "%s", grpcFilter(filter))
	}
	a.backends(routeapi.Each(rule.GetBackends().GetRandomAvailable().GetBackends(), func(w *outboundpb.GrpcRoute_WeightedRouteBackend) share {
		return share{w.GetBackend().GetBackend(), w.GetWeight(), routeapi.Each(w.GetBackend().GetFilters(), grpcFilter)}
	}))
	a.timeouts(rule.GetTimeouts())
	if retry := rule.GetRetry(); retry != nil {
		var conditions []string
		on := retry.GetConditions()
		for name, set := range map[string]bool{
			"cancelled": on.GetCancelled(), "deadline-exceeded": on.GetDeadineExceeded(), "internal": on.GetInternal(),
			"resource-exhausted": on.GetResourceExhausted(), "unavailable": on.GetUnavailable(),
		} {
			if set {
				conditions = append(conditions, name)
			}
		}
		slices.Sort(conditions)
		a.retries(retry, conditions)
	}
}

func (a *account) tls(routes []*outboundpb.TlsRoute, serverName string) {
	route := routeapi.BestHost(routes, func(route *outboundpb.TlsRoute) []*routepb.HostMatch {
		return routeapi.Each(route.GetSnis(), func(sni *tlspb.SniMatch) *routepb.HostMatch {
			if sni.GetSuffix() == nil {
				return &routepb.HostMatch{Match: &routepb.HostMatch_Exact{Exact: sni.GetExact()}}
			}
			return &routepb.HostMatch{Match: &routepb.HostMatch_Suffix_{Suffix: &routepb.HostMatch_Suffix{ReverseLabels: sni.GetSuffix().GetReverseLabels()}}}
		})
	}, serverName)
	if route == nil {
		a.add("Route", "none matches, so the connection is closed; give the server name as --host")
		return
	}
	a.add("Route", "%s", nameOf(route.GetMetadata()))
	for _, rule := range route.GetRules() {
		for _, filter := range rule.GetFilters() {
			a.add("Filter", "%s", streamFilter(filter))
		}
		a.backends(routeapi.Each(rule.GetBackends().GetRandomAvailable().GetBackends(), func(w *outboundpb.TlsRoute_WeightedRouteBackend) share {
			return share{w.GetBackend().GetBackend(), w.GetWeight(), routeapi.Each(w.GetBackend().GetFilters(), streamFilter)}
		}))
	}
}

func (a *account) tcp(route *outboundpb.OpaqueRoute) {
	a.add("Route", "%s", nameOf(route.GetMetadata()))
	for _, rule := range route.GetRules() {
		for _, filter := range rule.GetFilters() {
			a.add("Filter", "%s", streamFilter(filter))
		}
		var shares []share
		for _, backend := range rule.GetBackends().GetFirstAvailable().GetBackends() {
			shares = append(shares, share{backend.GetBackend(), 1, routeapi.Each(backend.GetFilters(), streamFilter)})
		}
		for _, w := range rule.GetBackends().GetRandomAvailable().GetBackends() {
			shares = append(shares, share{w.GetBackend().GetBackend(), w.GetWeight(), routeapi.Each(w.GetBackend().GetFilters(), streamFilter)})
		}
		a.backends(shares)
	}
}

func nameOf(meta *metapb.Metadata) string {
	switch resource := meta.GetResource(); {
	case resource == nil:
		return meta.GetDefault() + " (default)"
	case resource.GetKind() == serviceprofile.Kind:
		return fmt.Sprintf("%q of a ServiceProfile in %s", resource.GetName(), resource.GetNamespace())
	case resource.GetPort() == 0:
		return fmt.Sprintf("%s %s/%s", resource.GetKind(), resource.GetNamespace(), resource.GetName())
	default:
		return fmt.Sprintf("%s %s/%s:%d", resource.GetKind(), resource.GetNamespace(), resource.GetName(), resource.GetPort())
	}
}

func grpcFilter(filter *outboundpb.GrpcRoute_Filter) string {
	if failure := filter.GetFailureInjector(); failure != nil {
		return fmt.Sprintf("answer %s: %s", codes.Code(failure.GetCode()), failure.GetMessage())
	}
	return headerChanges("request", filter.GetRequestHeaderModifier())
}
