package routing_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/internal/routing"
)

func TestReview(t *testing.T) {
	web := service("web", "", "{name: http, port: 80}, {name: db, port: 3306, appProtocol: mysql}")
	const toV1 = "rules: [{backendRefs: [{name: v1, port: 80}]}]"
	route := func(spec string) string { return object("HTTPRoute", "r", spec) }
	backend := func(fields string) []string {
		return []string{route(onWeb("") + "rules: [{backendRefs: [{" + fields + "}]}]")}
	}
	profile := func(namespace string) string {
		return object("ServiceProfile", namespace+"/web.shop.svc.cluster.local", "routes: [{name: a, condition: {method: GET}}]")
	}
	const onEgress = "parentRefs: [{group: policy.linkerd.io, kind: EgressNetwork, name: out, port: 443"
	for name, c := range map[string]struct {
		objects []string
		// want has a finding's object, its reason, "!" if it rejects or "*" if traffic fails, and then a part of its message.
		want string
	}{
		"a route for the HTTP port only": {[]string{route(onWeb("") + toV1)}, ""},
		"a port by name":                 {[]string{route(onWeb(", sectionName: http") + toV1)}, ""},
		"no such port":                   {[]string{route(onWeb(", port: 80, sectionName: db") + toV1)}, "r NoMatchingParent! no TCP port"},
		"no such Service":                {[]string{route("parentRefs: [{group: '', kind: Service, name: wbe}]")}, "r NoMatchingParent! shop/wbe"},
		"outside the scope":              {[]string{route("parentRefs: [{group: '', kind: Service, namespace: hidden, name: a}]")}, "r OutsideScope! hidden/a"},
		"an opaque port":                 {[]string{route(onWeb(", port: 3306") + toV1)}, "r UnsupportedValue! is opaque"},
		"gRPC over HTTP": {
			[]string{route(onWeb("") + toV1), object("GRPCRoute", "g", onWeb("")+toV1)}, "r RouteReasonConflicted! GRPCRoute g takes precedence",
		},
		"gRPC in another namespace": {
			[]string{route(onWeb("") + toV1), object("GRPCRoute", "other/g", onWeb("")+"rules: [{}]")}, "",
		},
		"two TCPRoutes": {
			[]string{object("TCPRoute", "old", onWeb("")+toV1), object("TCPRoute", "a", onWeb(", port: 3306")+toV1)}, "a RouteReasonConflicted! TCPRoute old",
		},
		"the Service's profile":      {[]string{route(onWeb("") + toV1), profile("shop")}, "r HiddenByServiceProfile! delete the profile"},
		"a client's profile":         {[]string{route(onWeb("") + toV1), profile("other")}, "r HiddenByServiceProfile clients in other"},
		"a missing backend":          {backend("name: v3, port: 80"), "r BackendNotFound* shop/v3 does not exist"},
		"a backend without the port": {backend("name: v1, port: 81"), "r BackendNotFound* no port 81"},
		"a backend by DNS name":      {backend("name: v1.shop, port: 80"), "r BackendNotFound* not the name of a Service"},
		"a backend to come":          {backend("name: v3, port: 80, weight: 0}, {name: v1, port: 80"), "r BackendNotFound would fail"},
		"a backend of another kind":  {backend("kind: Bucket, name: v1"), "r InvalidKind* Bucket"},
		"a backend out of sight":     {backend("namespace: hidden, name: v3, port: 80"), ""},
		"no weight":                  {backend("name: v1, port: 80, weight: 0"), "r AllWeightsZero* weight 0"},
		"a backend of a route that is on nothing": {
			[]string{route(onWeb(", port: 81") + "rules: [{backendRefs: [{name: v1, port: 80, weight: 0}]}]")}, "r NoMatchingParent! no TCP port",
		},
		"no rule":                {[]string{object("GRPCRoute", "g", onWeb("")+"rules: []")}, "g MatchesNothing* every request"},
		"another host":           {[]string{route(onWeb("") + "hostnames: [shop.example]")}, "r SelectsNothing gets 404"},
		"the Service's own host": {[]string{route(onWeb("") + "hostnames: ['*.shop.svc.cluster.local']")}, ""},
		"gRPC on every port": {
			[]string{service("two", "", "{port: 80}, {port: 9090}"), object("GRPCRoute", "g", "parentRefs: [{group: '', kind: Service, name: two}], rules: [{}]")},
			"g SeveralPorts HTTP/2 on 2 ports",
		},
		"a breaker on addresses": {
			[]string{strings.Replace(object("EgressNetwork", "out", "trafficPolicy: Allow"), "name: out",
				"name: out, annotations: {balancer.linkerd.io/failure-accrual: unified}", 1)}, "out NoEffect circuit breaker",
		},
		"egress": {
			[]string{object("EgressNetwork", "out", "trafficPolicy: Deny"), object("TLSRoute", "t", onEgress+"}], rules: [{}]")}, "",
		},
		"another namespace's egress": {
			[]string{object("EgressNetwork", "other/out", "trafficPolicy: Deny"), object("TLSRoute", "t", onEgress+", namespace: other}], rules: [{}]")},
			"t NoMatchingParent! does not apply to this namespace",
		},
		"egress to everything": {
			[]string{object("EgressNetwork", "out", "trafficPolicy: Deny, networks: [{cidr: 0.0.0.0/0}]")}, "out EgressReasonNetworkOverlap 10.0.0.0/8",
		},
		"egress to a private database": {[]string{object("EgressNetwork", "out", "trafficPolicy: Deny, networks: [{cidr: 10.9.0.0/16}]")}, ""},
	} {
		var got []string
		for _, found := range meshOf(t, append(c.objects, web)...).Review("shop") {
			mark := map[bool]string{true: "!"}[found.Rejected] + map[bool]string{true: "*"}[routing.FailsTraffic(found)]
			got = append(got, fmt.Sprintf("%s %s%s %s", found.Object.Name, found.Reason, mark, found.Message))
		}
		if words := strings.SplitN(c.want, " ", 3); c.want == "" && len(got) > 0 ||
			c.want != "" && (len(got) != 1 || !strings.HasPrefix(got[0], words[0]+" "+words[1]+" ") || !strings.Contains(got[0], words[2])) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestRoutesPastTheLimitAreLeftOutAndReported(t *testing.T) {
	objects := []string{service("web", "", "{port: 80}")}
	rule := "{matches: [{headers: [{name: a, value: " + strings.Repeat("v", 4096) + "}]}]},"
	for i := range 9 {
		objects = append(objects, object("HTTPRoute", fmt.Sprint("r", i), onWeb("")+"rules: ["+strings.Repeat(rule, 16)+"]"))
	}
	mesh := meshOf(t, objects...)
	sent := mesh.ServicePolicy(routing.Client{}, routing.Key{Namespace: "shop", Name: "web"}, 80).GetProtocol().GetDetect().GetHttp1().GetRoutes()
	if found := mesh.Review("shop"); len(sent) != 7 || len(found) != 2 || found[0].Object.Name != "r7" || found[0].Reason != "TooLarge" {
		t.Errorf("%d routes are sent, and the findings are %+v", len(sent), found)
	}
}

func TestReviewService(t *testing.T) {
	const retryGRPC = "retry.linkerd.io/grpc: internal"
	for want, objects := range map[string][]string{
		"":                     {service("web", retryGRPC, "{port: 80, appProtocol: grpc}")},
		"appProtocol grpc":     {service("web", retryGRPC, "{port: 80}")},
		"every port is opaque": {service("web", retryGRPC, "{port: 80, appProtocol: mysql}")},
		"headless":             {strings.Replace(service("web", retryGRPC, "{port: 80}"), "spec: {", "spec: {clusterIP: None, ", 1)},
		"takes their place": {
			service("web", retryGRPC, "{port: 80}"), object("ServiceProfile", "web.shop.svc.cluster.local", "dstOverrides: [{authority: v1, weight: 1}]"),
		},
	} {
		mesh := meshOf(t, objects...)
		got := mesh.ReviewService(mesh.RoutedService(routing.Key{Namespace: "shop", Name: "web"}))
		if (want == "") != (len(got) == 0) || !strings.Contains(strings.Join(got, "\n"), want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
