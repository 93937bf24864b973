package profile

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/test/golden"
)

func routesOf(name, text string, options RouteOptions) (*Routes, error) {
	if strings.HasSuffix(name, ".proto") {
		return GRPCRoutes(books, options, text)
	}
	return HTTPRoutes(books, options, text)
}

// test/api/profile gives the same files to a real API server.
func TestGatewayRoutes(t *testing.T) {
	for file, options := range map[string]RouteOptions{"openapi.yaml": {CatchAll: true}, "awkward.yaml": {Port: 80}, "cart.proto": {CatchAll: true}} {
		t.Run(file, func(t *testing.T) {
			source, err := os.ReadFile("testdata/" + file)
			if err != nil {
				t.Fatal(err)
			}
			routes, err := routesOf(file, string(source), options)
			if err != nil {
				t.Fatal(err)
			}
			text, err := routes.YAML()
			if err != nil {
				t.Fatal(err)
			}
			golden.Equal(t, "testdata/"+file+".routes.yaml", "# "+strings.Join(routes.Warnings, "\n# ")+"\n"+text)
		})
	}
}

func TestRouteNamesAreValidAndDistinct(t *testing.T) {
	long := strings.Repeat("abc/", 100)
	for name, text := range map[string]string{
		"long.yaml":   "{swagger: '2.0', paths: {/" + long + "a: {get: {}}, /" + long + "b: {get: {}}, /A: {get: {}}, /a: {get: {}}}}",
		"empty.proto": "service _ { rpc _(C) returns (C); rpc __(C) returns (C); rpc Default(C) returns (C); }",
	} {
		routes, err := routesOf(name, text, RouteOptions{CatchAll: true})
		if err != nil {
			t.Fatal(err)
		}
		seen := map[string]bool{}
		for _, object := range routes.Objects {
			if got := object.Metadata.Name; seen[got] || len(validation.IsDNS1123Subdomain(got)) > 0 {
				t.Errorf("%s: the name %s is taken or not valid", name, got)
			}
			seen[object.Metadata.Name] = true
		}
	}
}

func TestWhatRoutesCannotHold(t *testing.T) {
	repeat := func(format string, times int) string {
		var text strings.Builder
		for i := range times {
			fmt.Fprintf(&text, format, i)
		}
		return text.String()
	}
	paths := func(text string) string { return "{openapi: 3.1.0, paths: {" + text + "}}" }
	for _, c := range []struct{ name, text, want string }{
		{"a.yaml", paths(repeat("/%d: {get: {}},", maxRouteObjects+1)), "limit of 500 operations"},
		{"a.yaml", paths("/a: {get: {x-linkerd-timeout: soon}}"), `"GET /a": x-linkerd-timeout is "soon"`},
		{"a.yaml", paths("/a: {query: {}}"), "no operation can be written as an HTTPRoute"},
		{"a.yaml", paths("/a: {get: {}}, /" + strings.Repeat("é", 200) + ": {get: {}}"), "go to the catch-all route: its path comes to more than"},
		{"a.yaml", paths("/a: {get: {}}, /b: {get: {servers: [" + repeat("{url: /%d},", 129) + "]}}"), "more than the 128 servers"},
		{"a.proto", "service A {" + repeat("rpc B%d(C) returns (C);", maxRouteObjects+1) + "}", "limit of 500 operations"},
		{"a.proto", "service A { rpc 1B(C) returns (C); }", "must not start with a digit"},
		{"a.proto", "service A { rpc B(C) returns (C); rpc B(C) returns (C); }", "defined twice"},
		{"a.proto", "service A { rpc " + strings.Repeat("B", 1025) + "(C) returns (C); }", "limit of 1024 characters"},
	} {
		routes, err := routesOf(c.name, c.text, RouteOptions{CatchAll: true})
		if got := fmt.Sprint(err, cmp.Or(routes, &Routes{}).Warnings); !strings.Contains(got, c.want) {
			t.Errorf("%.60s: got %s, want %s", c.text, got, c.want)
		}
	}
}
