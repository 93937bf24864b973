// Package dashboard_test drives the dashboard in headless Chromium, against a stand-in for the cluster.
// It is in the node tier because that is where bin/test installs the browser. test/node/debugging uses a real mesh.
package dashboard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/linkerd/internal/loopback"
	"example.com/linkerd/internal/viz/dashboard"
	api "example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/tapapi"
)

const fixCommand = "kubectl -n shop annotate deployment cart config.linkerd.io/proxy-cpu-limt-"

// A mesh is what the stand-in answers with. Change it with edit.
type mesh struct {
	mu           sync.Mutex
	workloads    []api.WorkloadStat
	edges        []api.EdgeStat
	routes       []api.RouteStat
	refusals     []api.AuthzStat
	certificates []api.CertificateStat
	namespaces   []string
	warning      string
	// gate runs before each answer of the metrics API, and may hold it up or refuse it.
	gate func(context.Context, api.Query) error
	tap  tapapi.StreamFunc
}

func (m *mesh) edit(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func deployment(namespace, name string) *api.Object {
	return &api.Object{Namespace: namespace, Kind: "deployment", Name: name}
}

func traffic(rate, success float64) api.Traffic {
	return api.Traffic{
		RequestRate: rate, Requests: int(rate * 60), SuccessRate: &success, MTLSShare: new(1.0),
		LatencyP50Ms: new(rate), LatencyP95Ms: new(3 * rate), LatencyP99Ms: new(9 * rate),
	}
}

func workload(object *api.Object, received api.Traffic) api.WorkloadStat {
	stat := api.WorkloadStat{Object: *object, Pods: 1, MeshedPods: 1, ScrapedPods: 1, Traffic: received, Sent: &api.Sent{}}
	if received.RequestRate > 0 {
		stat.History = &api.History{}
		for i := range 40 {
			stat.History.RequestRate = append(stat.History.RequestRate, new(received.RequestRate+float64(i%7)/4))
			stat.History.SuccessRate = append(stat.History.SuccessRate, received.SuccessRate)
			stat.History.LatencyP95Ms = append(stat.History.LatencyP95Ms, received.LatencyP95Ms)
		}
	}
	return stat
}

// shop has a route that fails, a caller that is refused, one that is rate-limited, an opaque port and plaintext.
func shop() *mesh {
	front, cart, orders, store := deployment("shop", "front"), deployment("shop", "cart"), deployment("shop", "orders"), deployment("shop", "store")
	reports, legacy := deployment("office", "reports"), deployment("office", "legacy")
	service := api.Object{Namespace: "shop", Kind: api.KindService, Name: "orders"}
	refused, limited, toCart := traffic(2, 0), traffic(6, 0.95), traffic(8, 0.7125)
	refused.Refused, limited.RateLimited, toCart.Refused, toCart.RateLimited = 120, 18, 120, 18
	plain := traffic(3, 1)
	plain.MTLSShare = new(0.0)
	opaque := api.TCP{Opened: 4, ClientByteRate: 1200, ServerByteRate: 3000, MTLSShare: new(1.0)}
	route := func(object api.Object, name string, figures api.Traffic) api.RouteStat {
		return api.RouteStat{Object: object, Authority: "orders.shop.svc.cluster.local:80", Route: name, Kind: api.KindServiceProfile, Traffic: figures}
	}
	server := api.PolicyRef{Kind: "server", Name: "cart-http"}
	m := &mesh{
		namespaces: []string{"default", "office", "shop", "vacant"},
		warning:    "deployment shop/cart has an unknown annotation, config.linkerd.io/proxy-cpu-limt",
		workloads: []api.WorkloadStat{
			{Object: *legacy, Pods: 1}, workload(reports, api.Traffic{}), workload(cart, toCart), workload(front, api.Traffic{}),
			workload(orders, traffic(10, 0.8)), workload(store, api.Traffic{}), {Object: service, Traffic: traffic(10, 0.8)},
			workload(&api.Object{Namespace: "shop", Kind: api.KindPod, Name: "orders-5d8f7-x2k4q"}, traffic(10, 0.8)),
		},
		edges: []api.EdgeStat{
			{From: reports, To: cart, Traffic: refused}, {From: cart, To: legacy, Traffic: plain, Plaintext: true},
			{From: cart, To: store, TCP: opaque, Connections: 2}, {From: front, To: cart, Traffic: limited}, {From: front, To: orders, Traffic: traffic(10, 0.8)},
			{From: orders, Host: "pay.example.com", TCP: api.TCP{Opened: 1}, Connections: 1, Plaintext: true},
		},
		refusals: []api.AuthzStat{
			{Object: *cart, Port: 8080, Identity: "reports.office", Caller: &api.Object{Namespace: "office", Kind: api.KindServiceAccount, Name: "reports"},
				Outcome: api.Denied, Server: server, Route: &api.PolicyRef{Kind: api.KindDefault, Name: "default"}, Count: 120},
			{Object: *cart, Port: 8080, Identity: "front.shop", Caller: &api.Object{Namespace: "shop", Kind: api.KindServiceAccount, Name: "front"},
				Outcome: api.RateLimited, Server: server, RateLimit: &api.PolicyRef{Kind: "httplocalratelimitpolicy", Name: "cart-limit"}, Count: 18},
		},
		certificates: []api.CertificateStat{{Name: "trust-anchor", NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(9, 0, 0)}},
	}
	for _, object := range []api.Object{service, *orders, *front} {
		m.routes = append(m.routes, route(object, "GET /orders", traffic(6, 1)), route(object, "POST /checkout", traffic(4, 0.5)))
	}
	m.stat("cart").Sent = &api.Sent{RequestRate: 3, MTLSShare: new(0.0), Plaintext: true}
	m.stat("front").Sent = &api.Sent{RequestRate: 16, MTLSShare: new(1.0)}
	m.stat("store").TCP, m.stat("store").Connections = opaque, 2
	m.stat("orders-5d8f7-x2k4q").Owner = orders
	return m
}

func (m *mesh) stat(name string) *api.WorkloadStat {
	return &m.workloads[slices.IndexFunc(m.workloads, func(stat api.WorkloadStat) bool { return stat.Object.Name == name })]
}

// large has 50 workloads in tiers, with a cycle, and a cache that many of them call.
func large() *mesh {
	m := &mesh{namespaces: []string{"shop"}}
	var tiers [][]*api.Object
	for tier, size := range []int{2, 7, 16, 15, 9, 1} {
		tiers = append(tiers, nil)
		for i := range size {
			object := deployment("shop", fmt.Sprintf("%s-%d", []string{"ingress", "web", "checkout-api", "worker", "postgres", "cache"}[tier], i))
			figures := traffic(float64(3+i), map[bool]float64{true: 0.62, false: 1}[tier == 3 && i == 4])
			tiers[tier], m.workloads = append(tiers[tier], object), append(m.workloads, workload(object, figures))
			if tier == 0 {
				continue
			}
			callers := tiers[tier-1]
			m.edges = append(m.edges, api.EdgeStat{From: callers[i%len(callers)], To: object, Traffic: figures})
			if i%2 == 0 {
				m.edges = append(m.edges, api.EdgeStat{From: callers[(i+3)%len(callers)], To: object, Traffic: figures})
			}
		}
	}
	for _, caller := range tiers[2][:6] {
		m.edges = append(m.edges, api.EdgeStat{From: caller, To: tiers[5][0], Traffic: traffic(40, 1)})
	}
	m.edges = append(m.edges, api.EdgeStat{From: tiers[3][0], To: tiers[1][0], Traffic: traffic(1, 1)})
	return m
}

func keep[T any](items []T, wanted func(T) bool) ([]byte, error) {
	return json.Marshal(api.List[T]{Items: slices.DeleteFunc(append([]T{}, items...), func(item T) bool { return !wanted(item) })})
}

func (m *mesh) metrics(ctx context.Context, resource api.Resource, q api.Query) ([]byte, error) {
	var gate func(context.Context, api.Query) error
	if m.edit(func() { gate = m.gate }); gate != nil {
		if err := gate(ctx, q); err != nil {
			return nil, err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	asked := func(o *api.Object) bool {
		return o != nil && q.Matches(*o) && (q.Kind != "" || o.Kind != api.KindPod && o.Kind != api.KindService)
	}
	switch {
	case q.Kind == api.KindNamespace:
		return keep([]api.WorkloadStat{{Object: api.Object{Name: "office"}}, {Object: api.Object{Name: "shop"}}}, func(api.WorkloadStat) bool { return true })
	case resource == api.Workloads:
		return keep(m.workloads, func(s api.WorkloadStat) bool {
			return asked(&s.Object) && (q.To == nil || s.Object.Name == "front") && (q.Owner == nil || *s.Owner == *q.Owner)
		})
	case resource == api.Edges:
		return keep(m.edges, func(e api.EdgeStat) bool { return asked(e.From) || asked(e.To) })
	case resource == api.Routes:
		// Only front calls a Service that has routes.
		return keep(m.routes, func(r api.RouteStat) bool {
			return asked(&r.Object) && q.Outbound == (r.Object.Name == "front") && (q.To == nil || q.To.Name == "orders")
		})
	case resource == api.Authz:
		return keep(m.refusals, func(a api.AuthzStat) bool { return asked(&a.Object) })
	}
	return keep(m.certificates, func(api.CertificateStat) bool { return true })
}

func (m *mesh) checks(context.Context) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	type fields = map[string]any
	check := fields{"id": "annotations", "description": "annotations are spelt and placed correctly", "result": "success"}
	if m.warning != "" {
		check["result"], check["error"], check["fix"] = "warning", m.warning, []string{fixCommand}
	}
	return json.Marshal(fields{"next": []string{"linkerd inject app.yaml | kubectl apply -f -"}, "categories": []fields{
		{"categoryName": "kubernetes-api", "checks": []fields{{"description": "the API server answers", "result": "success"}}},
		{"categoryName": "data-plane", "checks": []fields{check}},
	}})
}

type policies struct{}

func (policies) List(_ context.Context, target api.Object) (dashboard.Policy, error) {
	return dashboard.Policy{Workloads: []api.Object{*deployment(target.Namespace, target.Name)}, Rules: []dashboard.Rule{{
		Port: 8080, Server: &api.PolicyRef{Kind: "Server", Name: target.Name + "-http"},
		Authorization: &api.PolicyRef{Kind: "AuthorizationPolicy", Name: "from-front"}, Admits: "ServiceAccount shop/front",
	}}}, nil
}

// Explain repeats the call, so that a test can see what the page asked.
func (policies) Explain(_ context.Context, call dashboard.Call) (dashboard.Explanation, error) {
	reason := fmt.Sprintf("Asked about %s in %s to port %s of %s, path %q.", call.From, call.FromNamespace, call.Port, call.To.Name, call.Path)
	return dashboard.Explanation{Results: []dashboard.Verdict{{Reason: reason}}, Policy: "kind: AuthorizationPolicy\n"}, nil
}

// serve returns the address of the page as `linkerd dashboard` serves it, after any changes to its sources.
func (m *mesh) serve(t *testing.T, changes ...func(*dashboard.Sources)) string {
	t.Helper()
	sources := dashboard.Sources{
		ControlPlane: "linkerd", Metrics: m.metrics, Checks: m.checks, Policies: policies{}, ContextNamespace: "default",
		Namespaces: func(context.Context) ([]string, error) { return m.namespaces, nil },
		Tap: func(ctx context.Context, q tapapi.Query, handle func(tapapi.Message) error) error {
			var tap tapapi.StreamFunc
			m.edit(func() { tap = m.tap })
			return tap(ctx, q, handle)
		},
	}
	for _, change := range changes {
		change(&sources)
	}
	server := httptest.NewServer(loopback.Guard(dashboard.Handler(sources)))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL + "/"
}

// inCluster leaves the sources that linkerd-web has.
func inCluster(s *dashboard.Sources) {
	*s = dashboard.Sources{ControlPlane: s.ControlPlane, Metrics: s.Metrics}
}
