package routing_test

import (
	"net/netip"
	"testing"

	"example.com/linkerd/internal/routeapi"
	"example.com/linkerd/internal/routing"
)

func TestRouteSharedWithAnIngress(t *testing.T) {
	const shared = "parentRefs: [{name: edge}, {group: '', kind: Service, name: web}], hostnames: [shop.example], "
	const guard = "filters: [{type: ExtensionRef, extensionRef: {group: a.example, kind: Login, name: a}}]"
	for rules, statuses := range map[string]map[string]uint32{
		"rules: [{}]": {"/": 0},
		"rules: [{matches: [{path: {value: /admin}}], " + guard + "}, {matches: [{path: {value: /admin/login}}]}]": {"/admin": 500, "/admin/login": 0, "/": 0},
	} {
		mesh := meshOf(t, service("web", "", "{port: 80}"), object("HTTPRoute", "r", shared+rules))
		routes := mesh.ServicePolicy(routing.Client{}, routing.Key{Namespace: "shop", Name: "web"}, 80).GetProtocol().GetDetect().GetHttp1().GetRoutes()
		for path, want := range statuses {
			_, rule := routeapi.BestHTTP(routes, &routeapi.Request{Method: "GET", Host: "web", Path: path})
			var got uint32
			for _, filter := range rule.GetFilters() {
				got = filter.GetFailureInjector().GetStatus()
			}
			if rule == nil || got != want {
				t.Errorf("%s: %s takes the rule %v, want the failure %d", rules, path, rule, want)
			}
		}
	}
}

func TestIngressProxyGetsNoPolicyForTLS(t *testing.T) {
	mesh := meshOf(t, object("EgressNetwork", "out", "trafficPolicy: Deny"),
		object("TLSRoute", "t", "parentRefs: [{group: policy.linkerd.io, kind: EgressNetwork, name: out, port: 443}], rules: [{}]"))
	policy := mesh.ExternalPolicy(routing.Client{Namespace: "shop", Ingress: true}, netip.MustParseAddrPort("203.0.113.7:443"), false)
	if routes := policy.GetProtocol().GetDetect().GetOpaque().GetRoutes(); len(routes) != 1 || routes[0].GetMetadata().GetDefault() != "tcp-egress-deny" {
		t.Errorf("got %v, want detection and a refusal", policy)
	}
}
