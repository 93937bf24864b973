package profile

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/serviceprofile"
)

var books = Service{Name: "books", Namespace: "123", ClusterDomain: "corp.example"}

// summary checks a printed profile, and returns a line for each route.
func summary(t *testing.T, text string) (lines []string) {
	t.Helper()
	var profile serviceprofile.ServiceProfile
	if err := yaml.UnmarshalStrict([]byte(text), &profile); err != nil {
		t.Fatal(err)
	}
	if errs := profile.Validate(); len(errs) > 0 || profile.Name != "books.123.svc.corp.example" || !strings.Contains(text, `namespace: "123"`) {
		t.Errorf("%v\n%s", errs, text)
	}
	for _, route := range profile.Spec.Routes {
		words := []string{route.Name, "=", route.Condition.Method, route.Condition.PathRegex}
		for _, class := range route.ResponseClasses {
			words = append(words, fmt.Sprintf("%v:%t", *class.Condition.Status, class.IsFailure))
		}
		if route.IsRetryable {
			words = append(words, "retry", route.Timeout)
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}

func render(parse func(string) ([]serviceprofile.Route, error), text string) (string, error) {
	routes, err := parse(text)
	if err != nil {
		return "", err
	}
	return Render(books, routes)
}

func TestRoutes(t *testing.T) {
	for file, want := range map[string][]string{
		"openapi.yaml": {
			`POST /v1/books/~new = POST /v1/books/~new`,
			`GET /v1/books/{id}.json = GET /v1/books/[^/]*\.json`,
			`GET /v1/books/{id} = GET /v1/books/[^/]* {200 200}:false {503 503}:true {500 599}:true retry 250ms`,
			`DELETE /über$ = DELETE (?:|/old)/%C3%BCber[$]`,
		},
		"swagger.json": {`PUT /api/authors/{id}/books = PUT /api/authors/[^/]*/books {204 204}:false {500 500}:true`},
		"cart.proto":   {`Add = POST /shop\.v1\.Cart/Add`, `Cart/Watch = POST /shop\.v1\.Cart/Watch`, `Stock/Watch = POST /shop\.v1\.Stock/Watch`},
	} {
		t.Run(file, func(t *testing.T) {
			source, err := os.ReadFile("testdata/" + file)
			if err != nil {
				t.Fatal(err)
			}
			parse := OpenAPIRoutes
			if strings.HasSuffix(file, ".proto") {
				parse = ProtoRoutes
			}
			text, err := render(parse, string(source))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, summary(t, text)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTheTemplateIsValidWithItsExamplesOnOrOff(t *testing.T) {
	const route = "GET /items/{id} = GET /items/[^/]* {500 599}:true"
	examples := regexp.MustCompile(`(?m)# ( *\w+:.*)$`)
	for text, want := range map[string]string{Template(books): route, examples.ReplaceAllString(Template(books), "$1"): route + " retry 2s"} {
		if diff := cmp.Diff([]string{want}, summary(t, text)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestBadDescriptions(t *testing.T) {
	const api = "openapi: 3.0.3\npaths:\n"
	for text, want := range map[string]string{
		"":                                  "not an API description",
		"swagger: '1.2'":                    "not an API description",
		api:                                 "describes no operation",
		api + "  /a: {get: {}}\n---\na: 1":  "line 5: a second document",
		api + "  /a: [\n":                   "line 3: not valid YAML",
		api + "  a: {get: {}}":              `line 3: the path "a" must start with /`,
		api + "  /a: {$ref: b.yaml}":        `line 3: /a: $ref "b.yaml" is in another file`,
		api + "  /a: {get: {$ref: b.yaml}}": `line 3: GET /a: $ref "b.yaml" is in another file`,
		api + "  $ref: b.yaml":              `paths: $ref "b.yaml" is in another file`,
		api + "  /a: {get: {responses: {$ref: b.yaml}}}": "is in another file",
		api + "  /a: {get: {servers: [{$ref: b.yaml}]}}": "is in another file",
		api + "  /a: {$ref: '#/b'}":                      "leads nowhere",
		api + "  /a: {$ref: '#/paths/~1a'}":              "goes round in a circle",

		api + "  /a: {get: {x-linkerd-timeout: soon}}":    `GET /a: timeout: Invalid value: "soon"`,
		api + "  /a: {get: {x-linkerd-timeout: 5}}":       "GET /a: x-linkerd-timeout must be a duration",
		api + "  /a: {get: {x-linkerd-retryable: maybe}}": "GET /a: x-linkerd-retryable must be true or false",
	} {
		if _, err := render(OpenAPIRoutes, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
	for text, want := range map[string]string{
		"message A {}":                          "defines no service",
		"service A {\n  rpc B(C) returns D;\n}": "line 2: not valid Protocol Buffers",
		"\nservice A { /* open":                 "line 2: not valid Protocol Buffers",
		strings.Repeat("message A {", 20_000):   "line 1: not valid Protocol Buffers: the file ends too soon",
	} {
		if _, err := render(ProtoRoutes, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestATruncatedServiceIsAnError(t *testing.T) {
	const text = `service A { option (a) = {b: "}"}; rpc B(.c.D) returns (stream E) { option f = 'rpc G'; }; /* } */ }`
	for end := range len(text) {
		if routes, err := ProtoRoutes(text[:end]); err == nil {
			t.Errorf("%q gave %v", text[:end], routes)
		}
	}
	if routes, err := ProtoRoutes(text); len(routes) != 1 {
		t.Errorf("the whole gave %v, %v", routes, err)
	}
}

func TestAGreedyParameterSpansSegmentsAndComesLast(t *testing.T) {
	text, err := render(OpenAPIRoutes, "openapi: 3.0.0\npaths:\n  /f/{path+}: {get: {}}\n  /f/{id}/size: {get: {}}\n")
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"GET /f/{id}/size = GET /f/[^/]*/size", "GET /f/{path+} = GET /f/.*"}
	if diff := cmp.Diff(want, summary(t, text)); diff != "" {
		t.Error(diff)
	}
}

func TestEachRequestFindsItsRoute(t *testing.T) {
	routes, err := OpenAPIRoutes(`openapi: 3.0.3
x-shared: {x-linkerd-retryable: true}
components:
  parameters: {file: {name: file, in: path, schema: {$ref: '#/components/schemas/file'}}}
  schemas: {file: {pattern: '^[a-z/]+\.txt$'}}
paths:
  /v1/{rest}: {get: {parameters: [{name: rest, in: path, pattern: .+}]}}
  /v1/{book}: {get: {parameters: [{name: book, in: path, pattern: 'shelves/[^/]+/books/[^/]+'}]}}
  /v1/{shelf}: {get: {}, parameters: [{name: shelf, in: path, schema: {pattern: '^shelves\/[^\/]+$'}}]}
  /v1/{id}: {get: {parameters: [{name: id, in: path, pattern: '[^/]{1,9}'}, {name: id, in: query, pattern: .*}, {$ref: other.yaml}]}}
  /v2/{name=shelves/*}: {get: {}}
  /v2/{name=shelves/*}:move: {get: {}}
  /v2/{name=files/**}: {get: {}}
  /v3/{file}: {get: {parameters: [{$ref: '#/components/parameters/file'}]}}
  /v4/{+name}: {get: {$ref: '#/x-shared'}}
  /v5/{*name}: {get: {}}
  /v6/{name:.*}: {get: {}}
  /v6/{year:[0-9]{4}}{?page}: {get: {}}
  /v7/{scope}/roles: {get: {parameters: [{name: scope, in: path, x-ms-skip-url-encoding: true}]}}
`)
	if err == nil {
		_, err = Render(books, routes)
	}
	if err != nil {
		t.Fatal(err)
	}
	for request, want := range map[string]string{
		"/v1/7": "/v1/{id}", "/v1/shelves/1": "/v1/{shelf}", "/v1/shelves/1/books/2": "/v1/{book}", "/v1/a/b/c": "/v1/{rest}",
		"/v2/shelves/1": "/v2/{name=shelves/*}", "/v2/shelves/1:move": "/v2/{name=shelves/*}:move", "/v2/files/a/b": "/v2/{name=files/**}",
		"/v2/shelves/1/books": "", "/v2/other": "", "/v3/a/b.txt": "/v3/{file}", "/v4/a/b": "/v4/{+name}", "/v5/a/b": "/v5/{*name}",
		"/v6/a/b": "/v6/{name:.*}", "/v6/2020": "/v6/{year:[0-9]{4}}{?page}", "/v7/a/b/roles": "/v7/{scope}/roles",
	} {
		var got serviceprofile.Route
		for _, route := range slices.Backward(routes) {
			if regexp.MustCompile("^" + route.Condition.PathRegex + "$").MatchString(request) {
				got = route
			}
		}
		if strings.TrimPrefix(got.Name, "GET ") != want || got.IsRetryable != (want == "/v4/{+name}") {
			t.Errorf("%s takes the route %+v, want %q", request, got, want)
		}
	}
}
