package routeapi

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	grpcpb "github.com/linkerd/linkerd2-proxy-api/go/grpc_route"
	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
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

// A route is an inbound or an outbound one, and so is a rule.
type (
	route[Rule any] interface {
		GetHosts() []*routepb.HostMatch
		GetRules() []Rule
	}
	rule[Match any] interface{ GetMatches() []Match }
)

// bestRoute ranks by host first, and then by the best match of the best rule. A rule with no matches has the rank implicit.
func bestRoute[Route route[Rule], Rule rule[Match], Match any](routes []Route, request *Request, implicit rank, rankOf func(Match) rank) (Route, Rule) {
	rankRule := func(rule Rule) rank {
		if len(rule.GetMatches()) == 0 {
			return implicit
		}
		_, top := best(rule.GetMatches(), rankOf)
		return top
	}
	chosen, _ := best(routes, func(route Route) rank {
		host := request.rankHosts(route.GetHosts())
		if _, top := best(route.GetRules(), rankRule); host != nil && top != nil {
			return slices.Concat(host, top)
		}
		return nil
	})
	winner, _ := best(chosen.GetRules(), rankRule)
	return chosen, winner
}

// BestHTTP returns the route and the rule that the proxy picks for a request. Both are nil if none matches.
func BestHTTP[R route[Rule], Rule rule[*routepb.HttpRouteMatch]](routes []R, request *Request) (R, Rule) {
	return bestRoute[R, Rule](routes, request, rank{len("/"), 0, 0, 0}, request.rankHTTP)
}

// BestGRPC is BestHTTP for gRPC routes.
func BestGRPC[R route[Rule], Rule rule[*grpcpb.GrpcRouteMatch]](routes []R, request *Request) (R, Rule) {
	return bestRoute[R, Rule](routes, request, rank{0, 0, 0}, request.rankGRPC)
}

// BestHost returns the first of the items whose hosts fit a name most closely. An item with no hosts fits any name.
func BestHost[T any](items []T, hostsOf func(T) []*routepb.HostMatch, name string) T {
	chosen, _ := best(items, func(item T) rank { return (&Request{Host: name}).rankHosts(hostsOf(item)) })
	return chosen
}

// FitsHost reports whether a route with these hosts, which may be none, is for a name.
func FitsHost(hosts []*routepb.HostMatch, name string) bool {
	return (&Request{Host: name}).rankHosts(hosts) != nil
}

func (r *Request) rankHosts(hosts []*routepb.HostMatch) rank {
	if len(hosts) == 0 {
		return rank{0, 0}
	}
	_, top := best(hosts, r.rankHost)
	return top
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
