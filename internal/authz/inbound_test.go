package authz_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
)

// A verdicts case maps calls to "OUTCOME", or to "by AUTHORIZATION" for a call that is allowed.
type verdicts struct {
	objects []object
	vary    func(*scene)
	want    map[string]string
}

func expectVerdicts(t *testing.T, cases map[string]verdicts) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := newScene(decode(t, c.objects...))
			if c.vary != nil {
				c.vary(s)
			}
			message := s.Inbound(s.Port)
			if err := readable(message); err != nil {
				t.Error(err)
			}
			for call, want := range c.want {
				verdict := authz.Decide(message, parseCall(t, call))
				got := string(verdict.Outcome)
				if verdict.Outcome == authz.Allowed {
					got = "by " + cmp.Or(verdict.Authorization.GetDefault(), verdict.Authorization.GetResource().GetName())
				}
				if got != want {
					t.Errorf("%s: got %s, want %s", call, got, want)
				}
			}
		})
	}
}

func TestAuthorizations(t *testing.T) {
	names := func(spec string) []object {
		return []object{web(""), {kinds.MeshTLSAuthentication, "names", spec}, allow("a", toServer, byNames)}
	}
	older := func(spec string) []object { return []object{web(""), {kinds.ServerAuthorization, "a", spec}} }
	expectVerdicts(t, map[string]verdicts{
		"no Server":     {[]object{allow("a", toShop, byAlice)}, nil, map[string]string{"remote": "by all-unauthenticated"}},
		"another port":  {[]object{web("")}, onPort(5432), map[string]string{"remote": "by all-unauthenticated"}},
		"a bare Server": {[]object{web("")}, nil, map[string]string{"alice": "denied", "alice GET /": "denied"}},
		"a Server of another namespace": {
			[]object{{kinds.Server, "other/web", "podSelector: {}, port: 8080"}}, nil, map[string]string{"remote": "by all-unauthenticated"},
		},
		"an account": {
			[]object{web(""), allow("a", toServer, byAlice)}, nil, map[string]string{"alice": "by a", "bob": "denied", "plain": "denied"},
		},
		"a Namespace as the target": {[]object{web(""), allow("a", toShop, byAlice)}, nil, map[string]string{"alice": "by a", "bob": "denied"}},
		"no authentication":         {[]object{web(""), allow("a", toServer)}, nil, map[string]string{"remote": "by a"}},
		"a Namespace as the client": {
			names("identityRefs: [{kind: Namespace, name: other}]"), nil, map[string]string{"carol": "by a", "bob": "denied"},
		},
		"any identity": {names("identities: ['*']"), nil, map[string]string{"carol": "by a", "vm": "denied", "plain": "denied"}},
		"a SPIFFE ID":  {names("identities: ['spiffe://example/vm']"), nil, map[string]string{"vm": "by a", "bob": "denied"}},
		"an account is in its authentication's namespace": {[]object{
			web(""), {kinds.MeshTLSAuthentication, "other/names", "identityRefs: [{kind: ServiceAccount, name: carol}, " + byAlice + "]"},
			allow("a", toServer, strings.Replace(byNames, "}", ", namespace: other}", 1)),
		}, nil, map[string]string{"carol": "by a", "alice": "denied"}},
		"a network": {
			[]object{web(""), nodes(), allow("a", toServer, byNetwork)}, nil,
			map[string]string{"node": "by a", "excepted": "denied", "bob": "denied"},
		},
		"all authentications must hold": {
			[]object{web(""), nodes(), allow("a", toServer, byNetwork, byAlice)}, nil, map[string]string{"node": "denied", "alice": "denied"},
		},
		"a ServerAuthorization is for the cluster's networks": {
			older("server: {name: web}, client: {unauthenticated: true}"), nil, map[string]string{"plain": "by a", "remote": "denied"},
		},
		"a ServerAuthorization by label": {
			older("server: {selector: {matchLabels: {name: web}}}, client: {meshTLS: {serviceAccounts: [{name: bob}]}}"), nil,
			map[string]string{"bob": "by a", "alice": "denied"},
		},
		"a ServerAuthorization of another Server": {
			older("server: {selector: {matchLabels: {name: db}}}, client: {unauthenticated: true}"), nil, map[string]string{"bob": "denied"},
		},
		"unauthenticated TLS": {
			older("server: {name: web}, client: {meshTLS: {unauthenticatedTLS: true}}"), nil, map[string]string{"bob": "by a", "plain": "denied"},
		},
		"audit comes last": {
			[]object{web("accessPolicy: audit"), allow("z", toServer, byAlice)}, nil, map[string]string{"alice": "by z", "remote": "by audit"},
		},
		"the oldest Server governs": {
			[]object{web(""), {kinds.Server, "a", "podSelector: {}, port: 8080, accessPolicy: audit"}}, nil, map[string]string{"bob": "denied"},
		},
		"a port that requires an identity": {
			[]object{web("accessPolicy: all-unauthenticated"), books(), allow("a", toRoute)},
			func(s *scene) { s.Pod.Proxy.RequireIdentity = portSet("8080") },
			map[string]string{"plain": "denied", "plain GET /books": "denied", "bob GET /books": "by a"},
		},
		"HTTP only": {[]object{web("proxyProtocol: HTTP/1"), allow("a", toServer)}, nil, map[string]string{"bob": "wrong-protocol"}},
	})
}

func TestRoutes(t *testing.T) {
	ranked := []object{web("")}
	for _, r := range [][2]string{
		{"all", "rules: [{}]"},
		{"prefix", "rules: [{matches: [{path: {value: /a/}}]}]"},
		{"method", "rules: [{matches: [{path: {value: /a}, method: PUT}]}]"},
		{"query", "rules: [{matches: [{path: {value: /a}, queryParams: [{name: q, value: x}]}]}]"},
		{"header", "rules: [{matches: [{path: {value: /a}, headers: [{name: h, type: RegularExpression, value: 'x|xx'}]}]}]"},
		{"regex", "rules: [{matches: [{path: {type: RegularExpression, value: '/a/[0-9]'}}]}]"},
		{"wildcard", "hostnames: ['*.example']"},
		{"host", "hostnames: [a.example]"},
	} {
		ranked = append(ranked, object{kinds.GatewayHTTPRoute, r[0], "parentRefs: [" + toServer + "], " + r[1]},
			allow(r[0], "{group: gateway.networking.k8s.io, kind: HTTPRoute, name: "+r[0]+"}"))
	}
	grpc := func(rules string) []object {
		return []object{web("proxyProtocol: gRPC"), route(kinds.GRPCRoute, "books", rules), allow("a", toGRPC, byAlice)}
	}
	expectVerdicts(t, map[string]verdicts{
		"a route adds to its Server": {
			[]object{web(""), books(), allow("a", toRoute, byAlice), allow("b", toServer, "{kind: ServiceAccount, name: bob}")}, nil,
			map[string]string{"alice GET /books/1": "by a", "bob GET /books": "by b", "carol GET /books": "denied", "bob GET /booksx": "no-route",
				"alice": "denied"},
		},
		"the groups are apart": {
			[]object{web(""), route(kinds.GatewayHTTPRoute, "books", "{}"), allow("a", toRoute)}, nil, map[string]string{"bob GET /": "denied"},
		},
		"ranking": {ranked, nil, map[string]string{
			"bob GET /b": "by all", "bob GET /a/12": "by prefix", "bob PUT /a": "by method", "bob PUT /a?q=x": "by query",
			"bob PUT /a?q=x h=xx": "by header", "bob PUT /a/1 h=x": "by regex", "bob GET //b.example/a/1": "by wildcard",
			"bob GET //a.example/": "by host",
		}},
		"gRPC": {grpc("{matches: [{method: {service: a.B}}]}"), nil, map[string]string{
			"alice POST /a.B/C": "by a", "bob POST /a.B/C": "denied", "alice POST /a.D/C": "no-route",
		}},
		"a gRPC match of headers alone": {
			grpc("{matches: [{headers: [{name: h, value: x}]}]}"), nil,
			map[string]string{"alice POST /a/b h=x": "by a", "alice POST /a/b": "no-route"},
		},
		"a GRPCRoute with no rule": {grpc(""), nil, map[string]string{"alice POST /a/b": "no-route"}},
		"an HTTPRoute with no rule": {
			[]object{web(""), route(kinds.HTTPRoute, "books", ""), allow("a", toRoute)}, nil, map[string]string{"bob GET /": "no-route"},
		},
	})
}

func TestExemptions(t *testing.T) {
	const brokenMatch = "{matches: [{path: {value: relative}}]}"
	scraped := func(s *scene) {
		s.Number, s.Scraped, s.Scrapers = 4191, true, []netip.Prefix{netip.MustParsePrefix("10.9.9.9/32")}
	}
	grpcProbe := func(s *scene) {
		s.Pod.Proxy.Probes = []meshpod.Probe{{Port: 8080, Method: http.MethodPost, Path: "/grpc.health.v1.Health/Check"}}
	}
	admin := object{kinds.Server, "web", "podSelector: {}, port: linkerd-admin, proxyProtocol: opaque"}
	health := route(kinds.GRPCRoute, "books", "{matches: [{method: {service: grpc.health.v1.Health}}]}")
	const check = " POST /grpc.health.v1.Health/Check"
	expectVerdicts(t, map[string]verdicts{
		"a probe passes beside a route": {[]object{web(""), books()}, nil, map[string]string{
			"remote GET /healthz": "by probe", "remote POST /healthz": "no-route", "remote GET /healthz/x": "no-route",
		}},
		"a probe passes under a broad route for another network": {
			[]object{web(""), route(kinds.HTTPRoute, "books", "{}"), nodes(), allow("a", toRoute, byNetwork)}, nil,
			map[string]string{"remote GET /healthz": "by probe", "remote GET /": "denied"},
		},
		"a probe with a Host header passes beside a route for that host": {
			[]object{web(""), {kinds.HTTPRoute, "books", "parentRefs: [" + toServer + "], hostnames: ['*.example.com']"}},
			func(s *scene) { s.Pod.Proxy.Probes[0].Host = "shop.example.com" },
			map[string]string{"remote GET //shop.example.com/healthz": "by probe", "remote GET //shop.example.com/": "denied"},
		},
		"the user's route for the probe stands": {
			[]object{web(""), probes(), nodes(), allow("a", toProbes, byNetwork)}, nil,
			map[string]string{"node GET /healthz": "by a", "remote GET /healthz": "denied"},
		},
		"and an invalid route neither breaks nor widens it": {
			[]object{web(""), probes(), nodes(), allow("a", toProbes, byNetwork), route(kinds.HTTPRoute, "bad", brokenMatch)}, nil,
			map[string]string{"node GET /healthz": "by a", "remote GET /healthz": "denied", "node PUT /healthz": "invalid-route"},
		},
		"a gRPC probe": {[]object{web("proxyProtocol: gRPC"), health}, grpcProbe, map[string]string{
			"remote" + check: "by probe", "remote POST /grpc.health.v1.Health/Watch": "denied",
		}},
		"the user's route for a gRPC probe, beside an invalid one": {
			[]object{web("proxyProtocol: gRPC"), health, nodes(), allow("a", toGRPC, byNetwork),
				route(kinds.GRPCRoute, "bad", "{matches: [{method: {type: RegularExpression}}]}")},
			grpcProbe, map[string]string{"node" + check: "by a", "remote" + check: "denied"},
		},
		"the admin port": {[]object{admin, route(kinds.HTTPRoute, "books", "{}"), allow("a", toRoute, byAlice)}, scraped, map[string]string{
			"remote GET /ready": "by probe", "prometheus GET /metrics": "by metrics", "alice GET /metrics": "by a", "bob GET /metrics": "denied",
			"prometheus GET /env.json": "denied",
		}},
		"an invalid route lends the metrics no authorization": {
			[]object{admin, route(kinds.HTTPRoute, "books", "{filters: [{type: CORS}]}"), allow("a", toRoute, byAlice)}, scraped,
			map[string]string{"prometheus GET /metrics": "by metrics", "alice GET /metrics": "denied"},
		},
	})
}

func TestProbeKeepsTheHeaderFiltersThatItHides(t *testing.T) {
	s := newScene(decode(t, web(""), route(kinds.HTTPRoute, "books", `{filters: [
		{type: RequestHeaderModifier, requestHeaderModifier: {remove: [x-user]}}, {type: RequestRedirect, requestRedirect: {scheme: https}}]}`)))
	probe := authz.HTTPRoutes(s.Inbound(s.Port))[0]
	filters := probe.GetRules()[0].GetFilters()
	if probe.GetMetadata().GetDefault() != "probe" || len(filters) != 1 || len(filters[0].GetRequestHeaderModifier().GetRemove()) != 1 {
		t.Errorf("want the probe's route to remove the header and not to redirect, got %v", probe)
	}
}

func oversized() []object {
	identity := strings.Repeat(strings.Repeat("a", 60)+".", 4) + "b, "
	objects := []object{web("accessPolicy: audit"),
		{kinds.MeshTLSAuthentication, "names", "identities: [" + strings.Repeat(identity, 1024) + "]"}}
	for i := range 17 {
		objects = append(objects, allow(fmt.Sprint("a", i), toServer, byNames))
	}
	return objects
}

func TestFailsClosed(t *testing.T) {
	closed := map[string]string{"alice": "denied", "alice GET /books": "denied", "node GET /books": "denied", "node GET /healthz": "by probe"}
	open := []object{web("accessPolicy: all-unauthenticated")}
	everyone := allow("a", toShop)
	expectVerdicts(t, map[string]verdicts{
		"a missing authentication": {[]object{web(""), allow("a", toServer, byNames)}, nil, closed},
		"one of two is missing":    {[]object{web(""), allow("a", toServer, byAlice, byNetwork)}, nil, closed},
		"an invalid authentication": {
			[]object{web(""), {kinds.NetworkAuthentication, "nodes", "networks: []"}, allow("a", toServer, byNetwork)}, nil, closed,
		},
		"no list of authentications":  {[]object{web(""), {kinds.AuthorizationPolicy, "a", "targetRef: " + toServer}}, nil, closed},
		"another Namespace as target": {[]object{web(""), allow("a", "{kind: Namespace, name: other}")}, nil, closed},
		"a misspelt restriction": {
			[]object{web(""), {kinds.ServerAuthorization, "a", "server: {name: web}, client: {unauthenticated: true, network: []}"}}, nil, closed,
		},
		"an invalid Server ignores its accessPolicy": {[]object{web("accessPolicy: audit, proxyProtocol: http")}, nil, closed},
		"an invalid Server keeps its authorizations": {
			[]object{web("accessPolicy: open"), allow("a", toServer, byAlice)}, nil, map[string]string{"alice": "by a", "bob": "denied"},
		},
		"a Server with an invalid port guards all, and opens none": {
			[]object{{kinds.Server, "web", "podSelector: {}, port: Metrics, proxyProtocol: opaque"}, everyone}, nil, closed,
		},
		"a Server with an invalid selector guards all, and opens none": {
			[]object{{kinds.Server, "web", "podSelector: {matchLabels: {app: 1}}, port: 8080"}, everyone}, nil, closed,
		},
		"a Server with a misspelt selector opens none": {
			[]object{{kinds.Server, "web", "podSelector: {matchLabel: {app: db}}, port: 8080"}, everyone}, nil, closed,
		},
		"a port in quotes is guarded": {[]object{{kinds.Server, "web", "podSelector: {}, port: '8080'"}}, nil, closed},
		"and no other": {
			[]object{{kinds.Server, "web", "podSelector: {}, port: '8080'"}}, onPort(5432), map[string]string{"bob": "by all-unauthenticated"},
		},
		"an invalid route does not fall to a broader one": {
			append(open, route(kinds.HTTPRoute, "all", "{}"),
				route(kinds.HTTPRoute, "a", "{matches: [{path: {value: /a}}], filters: [{type: CORS}]}")),
			nil, map[string]string{"bob GET /a": "invalid-route", "bob GET /b": "by all-unauthenticated"},
		},
		"a route with an invalid match fails every request": {
			append(open, books(), route(kinds.HTTPRoute, "a", "{matches: [{path: {type: RegularExpression, value: '('}}]}")),
			nil, map[string]string{"bob GET /books": "invalid-route", "bob GET /b": "invalid-route", "node GET /healthz": "by probe"},
		},
		"unreadable Servers":                 {nil, cannotRead(kinds.Server), closed},
		"unreadable routes":                  {open, cannotRead(kinds.GatewayHTTPRoute), closed},
		"unreadable routes, and no Server":   {nil, cannotRead(kinds.HTTPRoute), map[string]string{"bob": "by all-unauthenticated"}},
		"a policy too large for the proxy":   {oversized(), nil, closed},
		"a policy nearly too large is whole": {oversized()[:18], nil, map[string]string{"bob": "by audit"}},
	})
}

// Clients and the pod's own proxy must agree on whether a port is opaque, or calls fail or bypass the routes.
func TestOpaque(t *testing.T) {
	for _, c := range []struct {
		objects      []object
		marked, want bool
	}{
		{nil, true, true},
		{[]object{web("")}, false, false},
		{[]object{web("")}, true, true},
		{[]object{web("proxyProtocol: opaque"), books()}, false, true},
		{[]object{web("proxyProtocol: TLS")}, false, true},
		{[]object{web("proxyProtocol: HTTP/2")}, true, false},
		{[]object{web(""), books()}, true, false},
		{[]object{web(""), limit("a", "total: {requestsPerSecond: 1}")}, true, false},
		{[]object{web(""), route(kinds.GRPCRoute, "a", "{}")}, true, true},
		{[]object{{kinds.Server, "web", "podSelector: {}, proxyProtocol: opaque"}}, false, false},
	} {
		s := newScene(decode(t, c.objects...))
		s.Opaque = c.marked
		protocol := s.Inbound(s.Port).GetProtocol()
		forClients, forPod := authz.Opaque(s, s.Pod, s.Number, c.marked), protocol.GetOpaque() != nil || protocol.GetTls() != nil
		if forClients != c.want || forPod != c.want {
			t.Errorf("%v, marked %v: opaque is %v for clients and %v for the pod", c.objects, c.marked, forClients, forPod)
		}
	}
}

func TestOldestValidRateLimitIsSent(t *testing.T) {
	s := newScene(decode(t, web("proxyProtocol: HTTP/1"), limit("invalid", "total: {requestsPerSecond: 0}"),
		limit("older", "total: {requestsPerSecond: 9}, identity: {requestsPerSecond: 2}, overrides: [{requestsPerSecond: 5, clientRefs: ["+byAlice+"]}]"),
		limit("newer", "total: {requestsPerSecond: 1}")))
	sent := s.Inbound(s.Port).GetProtocol().GetHttp1().GetLocalRateLimit()
	if sent.GetTotal().GetRequestsPerSecond() != 9 || sent.GetIdentity().GetRequestsPerSecond() != 2 || len(sent.GetOverrides()) != 1 {
		t.Fatalf("got %v", sent)
	}
	override := sent.GetOverrides()[0]
	if override.GetLimit().GetRequestsPerSecond() != 5 || override.GetClients().GetIdentities()[0].GetName() != parseCall(t,
		"alice").Identity {
		t.Errorf("got the override %v", override)
	}
}
