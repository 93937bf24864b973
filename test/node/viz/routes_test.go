package viz_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/test/harness"
)

// labRoutes has a Service whose routes lead to two others, and one that gets a ServiceProfile later.
func labRoutes() string {
	return labService("api", "open") + labService("late", "open") + `---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: lab, name: reads}
spec:
  parentRefs: [{group: "", kind: Service, name: api, port: 80}]
  rules: [{matches: [{path: {value: /read}}], backendRefs: [{name: open, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: lab, name: writes}
spec:
  parentRefs: [{group: "", kind: Service, name: api, port: 80}]
  rules: [{matches: [{path: {value: /write}}], backendRefs: [{name: raw, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: lab, name: lists}
spec:
  parentRefs: [{group: "", kind: Service, name: api, port: 80}]
  rules: [{matches: [{path: {value: /list}}], backendRefs: [{name: open, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {namespace: lab, name: health}
spec:
  parentRefs: [{group: "", kind: Service, name: api, port: 9090}]
  rules: [{matches: [{method: {service: grpc.health.v1.Health}}]}]
`
}

func (l lab) serviceRoutes(t *testing.T) {
	// A latency needs two samples, so the reads straddle a scrape.
	l.send(t, "caller", 10, "http://api/read")
	l.shows(t, "routes svc/api -o wide", `svc/api reads api.lab:80 HTTPRoute 100% `+timing+` 100% 0 0 10`)
	l.send(t, "caller", 20, "http://api/read")
	l.send(t, "caller", 9, "http://api/list")
	l.send(t, "friend", 20, "http://api/write?fail=0.5")
	l.send(t, "caller", 15, "grpc://api:9090")
	l.shows(t, "routes svc/api -o wide", `svc/api reads api.lab:80 HTTPRoute 100% \S+ <\d+ms \S+ \S+ 100% 0 0 30`,
		`svc/api lists api.lab:80 HTTPRoute 100% `+timing+` 100% 0 0 9`, `svc/api writes api.lab:80 HTTPRoute 50.00% `+timing+` 100% 0 0 20`,
		`svc/api health api.lab:9090 GRPCRoute 100% `+timing+` 100% 0 0 15`)
	l.shows(t, "routes deploy/caller --to svc/api", `deploy/caller reads api.lab:80 HTTPRoute 100%`, `deploy/caller health api.lab:9090 GRPCRoute 100%`)
	if output := l.shows(t, "routes --to deploy/raw", `deploy/friend writes api.lab:80 HTTPRoute 50.00%`); strings.Contains(output, "reads") {
		t.Errorf("a route that leads elsewhere is shown:\n%s", output)
	}
}

// lateProfile has one client on each of the proxy's paths: caller is busy when the ServiceProfile appears, and friend starts later.
func (l lab) lateProfile(t *testing.T) {
	const name = `GET "late"`
	busy := l.Admin.Start(t, "kubectl", "exec", "-n", labNamespace, "deploy/caller", "-c", "app", "--",
		"/testapp", "load", "--requests=0", "--interval=200ms", "http://late/other")
	defer busy.Kill()
	l.shows(t, "routes svc/late", `svc/late \[default\] late.lab:80 - 100%`)
	l.Admin.Apply(t, `{apiVersion: linkerd.io/v1alpha2, kind: ServiceProfile, metadata: {namespace: lab, name: late.lab.svc.cluster.local}, spec: {routes: [
		{name: '`+name+`', condition: {pathRegex: /named}}, {name: ready, condition: {pathRegex: /ready}}]}}`)
	harness.Eventually(t, "the busy client to follow the profile", func() error {
		l.send(t, "caller", 1, "http://late/ready")
		routes, err := ask[metricsapi.RouteStat](t, l.viewer, "routes", "svc/late", "-n", labNamespace)
		if err == nil && len(routes) < 2 {
			err = fmt.Errorf("got %+v", routes)
		}
		return err
	})
	l.send(t, "caller", 25, "http://late/named")
	l.send(t, "friend", 15, "http://late/named")
	l.shows(t, "routes svc/late -o wide", `svc/late `+name+` late.lab:80 ServiceProfile 100% `+timing+` 100% 0 0 40`)

	address := dashboard(t, l.owner, "--show=prometheus")
	for _, query := range []string{
		`outbound_http_route_request_statuses_total{workload="caller",parent_name="late",route_kind="ServiceProfile"} == 25`,
		`route_response_total{workload="friend",direction="outbound",dst=~"late.+"} == 15`,
	} {
		if err := hasSeries(t, address, query); err != nil {
			t.Errorf("the clients are not on different paths: %s: %v", query, err)
		}
	}
}
