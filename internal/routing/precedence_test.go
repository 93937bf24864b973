package routing_test

import (
	"fmt"
	"regexp"
	"testing"

	"example.com/linkerd/internal/routing"
)

// The proxy gives an exact path and every regular expression that matches the same rank, and takes the first in the list.
func TestNarrowestPathWinsWhateverItsAge(t *testing.T) {
	documents := []string{service("web", "", "{port: 80, appProtocol: http}")}
	for _, route := range []struct{ name, kind, value string }{
		{"deep", "RegularExpression", "/books/.*"},
		{"optional", "RegularExpression", "/books/[^/]*(/or-a-long-ending)?"},
		{"younger", "RegularExpression", "/books/[^/]+"},
		{"either", "RegularExpression", "(/books/[^/]*[.]json|.*json)"},
		{"json", "RegularExpression", "/books/[^/]*[.]json"},
		{"new", "Exact", "/books/new"},
	} {
		rules := fmt.Sprintf("rules: [{matches: [{path: {type: %s, value: %q}}]}]", route.kind, route.value)
		documents = append(documents, object("HTTPRoute", route.name, onWeb("")+rules))
	}
	routes := meshOf(t, documents...).ServicePolicy(routing.Client{}, routing.Key{Namespace: "shop", Name: "web"}, 80).GetProtocol().GetHttp1().GetRoutes()
	for request, want := range map[string]string{
		"/books/new": "new", "/books/1.json": "json", "/books/1": "optional", "/books/1/2": "deep", "/json": "either",
	} {
		got := ""
		for _, route := range routes {
			path := route.GetRules()[0].GetMatches()[0].GetPath()
			if path.GetExact() == request || path.GetRegex() != "" && regexp.MustCompile(path.GetRegex()).MatchString(request) {
				got = route.GetMetadata().GetResource().GetName()
				break
			}
		}
		if got != want {
			t.Errorf("%s takes the route %q, want %q", request, got, want)
		}
	}
}
