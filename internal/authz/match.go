package authz

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	grpcpb "github.com/linkerd/linkerd2-proxy-api/go/grpc_route"
	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	inboundpb "github.com/linkerd/linkerd2-proxy-api/go/inbound"
	"google.golang.org/protobuf/proto"

	"example.com/linkerd/internal/proxyapi"
)

// A Request is what routes look at. A gRPC call is a POST to /SERVICE/METHOD.
type Request struct {
	// Host has no port, and Path no query.
	Method, Host, Path string
	Header             http.Header
	Query              url.Values
}

// A rank orders the matches of one request: the greater wins, and the earlier wins a tie. It is nil for no match.
type rank []int

// best returns the first of the items with the greatest rank.
func best[T any](items []T, rankOf func(T) rank) (chosen T, top rank) {
	for _, item := range items {
		if next := rankOf(item); slices.Compare(next, top) > 0 {
			chosen, top = item, next
		}
	}
	return chosen, top
}

// bestRoute ranks by host first, and then by the best match of the best rule. A rule with no matches has the rank implicit.
func bestRoute[Route interface {
	GetHosts() []*routepb.HostMatch
	GetRules() []Rule
}, Rule interface{ GetMatches() []Match }, Match any](routes []Route, request *Request, implicit rank, rankOf func(Match) rank) (Route, Rule) {
	rankRule := func(rule Rule) rank {
		if len(rule.GetMatches()) == 0 {
			return implicit
		}
		_, top := best(rule.GetMatches(), rankOf)
		return top
	}
	route, _ := best(routes, func(route Route) rank {
		host := rank{0, 0}
		if len(route.GetHosts()) > 0 {
			_, host = best(route.GetHosts(), request.rankHost)
		}
		if _, top := best(route.GetRules(), rankRule); host != nil && top != nil {
			return slices.Concat(host, top)
		}
		return nil
	})
	rule, _ := best(route.GetRules(), rankRule)
	return route, rule
}

func bestHTTPRoute(routes []*inboundpb.HttpRoute, request *Request) (*inboundpb.HttpRoute, *inboundpb.HttpRoute_Rule) {
	return bestRoute(routes, request, rank{len("/"), 0, 0, 0}, request.rankHTTP)
}

func bestGRPCRoute(routes []*inboundpb.GrpcRoute, request *Request) (*inboundpb.GrpcRoute, *inboundpb.GrpcRoute_Rule) {
	return bestRoute(routes, request, rank{0, 0, 0}, request.rankGRPC)
}

func (r *Request) rankHost(match *routepb.HostMatch) rank {
	const wildcard, exact = 1, 2
	host := strings.TrimSuffix(r.Host, ".")
	if match.GetSuffix() == nil {
		if host == match.GetExact() {
			return rank{exact, len(host)}
		}
		return nil
	}
	var suffix string
	for _, label := range match.GetSuffix().GetReverseLabels() {
		suffix = "." + label + suffix
	}
	if strings.HasSuffix(host, suffix) {
		return rank{wildcard, len(suffix)}
	}
	return nil
}

// rankHTTP goes by the length of the matched path, then the numbers of headers and of query parameters, then the method.
func (r *Request) rankHTTP(match *routepb.HttpRouteMatch) rank {
	method := 0
	if match.GetMethod() != nil {
		if method = 1; !proto.Equal(match.GetMethod(), proxyapi.HTTPMethod(r.Method)) {
			return nil
		}
	}
	length, ok := r.matchPath(match.GetPath())
	for _, param := range match.GetQueryParams() {
		ok = ok && anyMatches(r.Query[param.GetName()], param.GetExact(), param.GetRegex())
	}
	if !ok || !r.hasHeaders(match.GetHeaders()) {
		return nil
	}
	return rank{length, len(match.GetHeaders()), len(match.GetQueryParams()), method}
}

func (r *Request) matchPath(match *routepb.PathMatch) (length int, ok bool) {
	if match == nil || match.GetPrefix() == "/" {
		return len("/"), true
	}
	if match.GetPrefix() == "" {
		return len(r.Path), anyMatches([]string{r.Path}, match.GetExact(), match.GetRegex())
	}
	prefix := strings.TrimRight(match.GetPrefix(), "/")
	rest, ok := strings.CutPrefix(strings.TrimRight(r.Path, "/"), prefix)
	return len(prefix), ok && (rest == "" || rest[0] == '/')
}

func (r *Request) hasHeaders(matches []*routepb.HeaderMatch) bool {
	return !slices.ContainsFunc(matches, func(match *routepb.HeaderMatch) bool {
		return !anyMatches(r.Header.Values(match.GetName()), string(match.GetExact()), match.GetRegex())
	})
}

// anyMatches compares by pattern if there is one, which is anchored and has been validated.
func anyMatches(values []string, exact, pattern string) bool {
	if pattern == "" {
		return slices.Contains(values, exact)
	}
	expression, err := regexp.Compile(pattern)
	return err == nil && slices.ContainsFunc(values, expression.MatchString)
}

// rankGRPC goes by the length of the service, then of the method, then the number of headers.
func (r *Request) rankGRPC(match *grpcpb.GrpcRouteMatch) rank {
	parts, service, method := strings.Split(r.Path, "/"), match.GetRpc().GetService(), match.GetRpc().GetMethod()
	if r.Method != http.MethodPost || len(parts) < 3 || parts[0] != "" {
		return nil
	}
	if service != "" && service != parts[1] || method != "" && method != parts[2] || !r.hasHeaders(match.GetHeaders()) {
		return nil
	}
	return rank{len(service), len(method), len(match.GetHeaders())}
}
