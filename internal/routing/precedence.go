package routing

import (
	"cmp"
	"regexp/syntax"
	"slices"

	routepb "github.com/linkerd/linkerd2-proxy-api/go/http_route"
	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
)

// A specificity says how narrow a path's regular expression is.
type specificity struct {
	// fixed counts the characters that it spells out, and dots the places where it takes any character, even a slash.
	fixed, dots int
}

func narrowestFirst(a, b specificity) int { return cmp.Or(b.fixed-a.fixed, a.dots-b.dots) }

// narrowPatternsFirst reorders among themselves the routes that match paths only by regular expressions. To the proxy all those
// that match are equal, so an older /books/[^/]* would take the requests of /books/[^/]*\.json. The Gateway API leaves the order open.
func narrowPatternsFirst(routes []*outboundpb.HttpRoute) {
	var places []int
	var sorted []*outboundpb.HttpRoute
	rank := map[*outboundpb.HttpRoute]specificity{}
	for i, route := range routes {
		if widest, ok := widestPattern(route); ok {
			places, sorted, rank[route] = append(places, i), append(sorted, route), widest
		}
	}
	slices.SortStableFunc(sorted, func(a, b *outboundpb.HttpRoute) int { return narrowestFirst(rank[a], rank[b]) })
	for i, place := range places {
		routes[place] = sorted[i]
	}
}

// widestPattern reports false for a route that has any other kind of match.
func widestPattern(route *outboundpb.HttpRoute) (specificity, bool) {
	var all []specificity
	for _, rule := range route.GetRules() {
		if len(rule.GetMatches()) == 0 {
			return specificity{}, false
		}
		for _, match := range rule.GetMatches() {
			expression, err := syntax.Parse(match.GetPath().GetRegex(), syntax.Perl)
			if err != nil || !isPattern(match) {
				return specificity{}, false
			}
			all = append(all, specificityOf(expression))
		}
	}
	if len(all) == 0 {
		return specificity{}, false
	}
	return slices.MaxFunc(all, narrowestFirst), true
}

func isPattern(match *routepb.HttpRouteMatch) bool { return match.GetPath().GetRegex() != "" }

func specificityOf(expression *syntax.Regexp) (total specificity) {
	var parts []specificity
	for _, sub := range expression.Sub {
		part := specificityOf(sub)
		parts, total = append(parts, part), specificity{total.fixed + part.fixed, total.dots + part.dots}
	}
	switch op := expression.Op; {
	case op == syntax.OpLiteral:
		total.fixed = len(expression.Rune)
	case op == syntax.OpAnyChar, op == syntax.OpAnyCharNotNL:
		total.dots = 1
	case op == syntax.OpAlternate:
		return slices.MaxFunc(parts, narrowestFirst)
	case op == syntax.OpStar, op == syntax.OpQuest, op == syntax.OpRepeat && expression.Min == 0:
		total.fixed = 0
	}
	return total
}
