package authz_test

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

const (
	health = "{service: grpc.health.v1.Health, method: Check}"
	probes = `readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1, timeoutSeconds: 10},
     livenessProbe: {grpc: {port: 9090}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 30},`
)

func (m mesh) testRoutes(t *testing.T, app string) {
	// The first alternative matches a part of /authors/12, so the expression works only if it is anchored.
	const authors = `{path: {type: RegularExpression, value: '/authors/\d|/authors/\d{2,9}|(?i)/[[:alpha:]]\pL\w\.json'}}`
	m.Admin.Apply(t, guardAll(app)+
		httpRoute.route("books", app+"-http", "{matches: [{path: {value: /books}, method: GET}]}")+
		allow("books", httpRoute.ref("books"), account(alice))+
		gatewayRoute.route("authors", app+"-http", "{matches: ["+authors+", {queryParams: [{name: by, value: author}]}]}")+
		allow("authors", gatewayRoute.ref("authors"), account(bob))+
		grpcRoute.route("health", app+"-grpc", "{matches: [{method: "+health+"}, {headers: [{name: a, value: b}]}]}")+
		allow("health", grpcRoute.ref("health"), account(alice)))
	m.expect(t, m.url("http", app, "/books/1"), map[string]string{alice: allowed, bob: refused})
	m.expect(t, m.url("http", app, "/authors/12"), map[string]string{bob: allowed, alice: refused})
	m.expect(t, m.url("http", app, "/?by=author"), map[string]string{bob: allowed, unmeshed: refused})
	m.expect(t, m.url("http", app, "/bookshelf"), map[string]string{alice: noRoute})
	m.expect(t, m.url("grpc", app, ""), map[string]string{alice: allowed, bob: refused})
	m.awaitCounted(t, app, "inbound_http_authz_allow_total", `route_group="`+gatewayGroup, `route_kind="GRPCRoute"`, `route_name="health"`)

	m.Admin.Apply(t, grpcRoute.route("health", app+"-grpc", "{matches: [{method: {method: Watch}}]}"))
	m.expect(t, m.url("grpc", app, ""), map[string]string{alice: noRoute})
}

func (m mesh) testFilters(t *testing.T, app string) {
	redirect := func(path, fields string) string {
		return "{matches: [{path: {value: " + path + "}}], filters: [{type: RequestRedirect, requestRedirect: {" + fields + "}}]}"
	}
	m.Admin.Apply(t, guard(app, "http", "accessPolicy: all-unauthenticated")+gatewayRoute.route(app, app+"-http", strings.Join([]string{
		`{matches: [{path: {value: /headers}}], filters: [{type: RequestHeaderModifier,
  requestHeaderModifier: {add: [{name: x-add, value: new}], set: [{name: x-set, value: new}], remove: [x-remove]}}]}`,
		redirect("/old", "statusCode: 301, path: {type: ReplacePrefixMatch, replacePrefixMatch: /new}"),
		redirect("/secure", "scheme: https"),
		redirect("/away", "hostname: a.example, port: 81, path: {type: ReplaceFullPath, replaceFullPath: /there}"),
	}, ", ")))
	host := strings.TrimSuffix(net.JoinHostPort(m.pods[app].Status.PodIP, ""), ":")
	base := "http://" + host + ":8080"
	for path, want := range map[string]answer{
		"/old/1?a=b": {status: http.StatusMovedPermanently, location: base + "/new/1?a=b"},
		"/secure":    {status: http.StatusFound, location: "https://" + host + "/secure"},
		"/away":      {status: http.StatusFound, location: "http://a.example:81/there"},
	} {
		if got := awaitStatus(t, "", base+path, want.status); got != want {
			t.Errorf("%s: got %+v, want %+v", path, got, want)
		}
	}
	seen := get(t, "", base+"/headers", http.Header{"X-Add": {"old"}, "X-Set": {"old"}, "X-Remove": {"old"}}).body
	if !strings.HasSuffix(seen, "X-Add: old\r\nX-Add: new\r\nX-Set: new\r\n") {
		t.Errorf("the application got the headers:\n%s", seen)
	}
}

// testProbes reads the proxy's counts, which show that the kubelet's own requests were let through under each Server.
func (m mesh) testProbes(t *testing.T, app string) {
	const elsewhere = "{matches: [{path: {value: /elsewhere}}]}"
	m.Admin.Apply(t, guardAll(app)+guard(app, "linkerd-admin", "")+
		httpRoute.route("probed-http", app+"-http", elsewhere)+httpRoute.route("probed-admin", app+"-linkerd-admin", elsewhere)+
		grpcRoute.route("probed-grpc", app+"-grpc", "{matches: [{method: {method: Watch}}]}"))
	awaitStatus(t, "", m.url("http", app, "/"), http.StatusNotFound)
	awaitStatus(t, "", m.adminURL(app, "/env.json"), http.StatusNotFound)
	for _, port := range []string{"http", "grpc", "linkerd-admin"} {
		m.awaitCounted(t, app, "inbound_http_authz_allow_total", `srv_name="probed-`+port, `route_name="probe"`)
	}
	awaitStatus(t, "", m.url("http", app, "/healthz"), http.StatusOK)
	awaitStatus(t, "", m.adminURL(app, "/ready"), http.StatusOK)
	awaitStatus(t, harness.Primary().NodeIP, m.adminURL(app, "/metrics"), http.StatusOK)
	awaitStatus(t, "", m.adminURL(app, "/metrics"), http.StatusForbidden)
	if refusals := m.Admin.Kubectl(t, "-n", shop, "get", "events", "--field-selector", "involvedObject.name="+app+",reason=Unhealthy",
		"-o", "jsonpath={.items[*].message}").OK(); strings.Contains(refusals, "statuscode: 40") || strings.Contains(refusals, "NotFound") {
		t.Errorf("probes were refused: %s", refusals)
	}
}

func invalidRoutes() string {
	const badHeader = "filters: [{type: RequestHeaderModifier, requestHeaderModifier: {remove: ['a b']}}]"
	return httpRoute.route("invalid-filter", "invalid-http", "{matches: [{path: {value: /admin}}], "+badHeader+"}") +
		httpRoute.route("invalid-match", "invalid-grpc", "{matches: [{path: {type: RegularExpression, value: '/books/{id}'}}]}")
}

func (m mesh) testInvalidRoutes(t *testing.T, app string) {
	const open = "accessPolicy: all-unauthenticated"
	m.Admin.Apply(t, guard(app, "http", open)+guard(app, "grpc", open)+
		httpRoute.route("valid-http", app+"-http", "{}")+httpRoute.route("valid-grpc", app+"-grpc", "{}"))
	m.expect(t, m.url("http", app, "/admin"), map[string]string{alice: "HTTP 500"})
	m.expect(t, m.url("http", app, "/"), map[string]string{alice: allowed})
	m.expect(t, m.url("grpc", app, ""), map[string]string{alice: "rpc error: code = Internal desc = unexpected error"})

	m.Admin.Kubectl(t, "-n", shop, "delete", "httproutes."+policyGroup, "invalid-match").OK()
	m.expect(t, m.url("grpc", app, ""), map[string]string{alice: allowed})
}
