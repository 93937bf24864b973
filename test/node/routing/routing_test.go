// Package routing_test counts the requests that the stock proxy sends under routes, annotations and EgressNetworks.
package routing_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

func TestRouting(t *testing.T) {
	m := install(t)
	t.Run("traffic", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"split":                              m.testSplit,
			"filters":                            m.testFilters,
			"consumer route":                     m.testConsumer,
			"generated routes":                   m.testGenerated,
			"retries and timeouts":               m.testRetries,
			"circuit breakers":                   m.testBreakers,
			"changes reach a busy client":        m.testBusyClient,
			"a client that began with a profile": m.testBoundClient,
			"egress":                             m.testEgress,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
	t.Run("the manual", m.testManual)
	t.Run("random routes", m.testRandom)
	for _, namespace := range []string{shop, "front", "sealed"} {
		if log := m.Logs(t, namespace, "client", "linkerd-proxy"); strings.Contains(log, "misconfigured") || strings.Contains(log, "panic") {
			t.Errorf("the proxy in %s did not like an answer:\n%s", namespace, log)
		}
	}
}

func (m mesh) testSplit(t *testing.T) {
	m.Admin.Apply(t, service("split", "v1", "")+
		route("HTTPRoute", "split", 80, "{backendRefs: [{name: v1, port: 80, weight: 90}, {name: v2, port: 80, weight: 10}]}"))
	// The bounds are four standard deviations from 100.
	m.await(t, "a split of 90 to 10", 1000, []string{"http://split/"}, func(r load.Report) bool {
		return r.Failed == 0 && r.Servers["v2"] > 62 && r.Servers["v2"] < 138
	})
	m.awaitCondition(t, "split", "Accepted", "Accepted")
}

func (m mesh) testFilters(t *testing.T) {
	m.Admin.Apply(t, service("filters", "v1", "")+route("HTTPRoute", "filters", 80, `
    {matches: [{path: {value: /headers}}], filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: x-out, value: b}]}}],
     backendRefs: [{name: v1, port: 80, filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-in, value: a}]}}]}]},
    {matches: [{path: {value: /old}}], filters: [{type: RequestRedirect,
     requestRedirect: {scheme: https, statusCode: 301, path: {type: ReplacePrefixMatch, replacePrefixMatch: /new/}}}]},
    {matches: [{path: {value: /tie}}], backendRefs: [{name: v1, port: 80}]},
    {matches: [{path: {type: Exact, value: /tie}}], backendRefs: [{name: v2, port: 80}]},
    {matches: [{path: {value: /gone}}], backendRefs: [{name: gone, port: 80}]},
    {matches: [{path: {value: /zero}}], backendRefs: [{name: v1, port: 80, weight: 0}, {name: v2, port: 80, weight: 0}]}`))
	send := m.relay(t)
	get := func(path string) answer { return send(http.MethodGet, "http://filters"+path, nil) }
	harness.Eventually(t, "the headers to change", func() error {
		if got := get("/headers"); got.header.Get("x-out") != "b" || !strings.Contains(got.body, "X-In: a") {
			return fmt.Errorf("got %+v", got)
		}
		return nil
	})
	if got := get("/old/page?q=1"); got.status != http.StatusMovedPermanently || got.header.Get("Location") != "https://filters/new/page?q=1" {
		t.Errorf("the redirect was %+v", got)
	}
	for path, want := range map[string]string{"/tie": "200 v2", "/tie/": "200 v1", "/gone": "500", "/zero": "500", "/unrouted": "404"} {
		if got := get(path); strings.TrimSpace(fmt.Sprint(got.status, " ", got.body)) != want {
			t.Errorf("%s: got %+v, want %s", path, got, want)
		}
	}
	m.awaitCondition(t, "filters", "ResolvedRefs", "BackendNotFound")
	checktest.Await(t, m.Admin, "data-plane-routes", "error", "shop/gone does not exist", "data-plane", "-n", shop)
}

func (m mesh) testConsumer(t *testing.T) {
	m.Admin.Apply(t, service("consumed", "v1", "")+route("HTTPRoute", "consumed", 80, "{matches: [{path: {value: /deep}}]}")+
		route("HTTPRoute", "front/consumed", 80, "{backendRefs: [{namespace: shop, name: v2, port: 80}]}"))
	harness.Eventually(t, "the consumer route to replace the producer's closer match", func() error {
		if report := m.call(t, "front", 10, "http://consumed.shop/deep"); report.Servers["v2"] != 10 {
			return fmt.Errorf("got %+v", report)
		}
		return nil
	})
	m.awaitOnly(t, "v1", "http://consumed/deep")
}

func (m mesh) testRetries(t *testing.T) {
	m.Admin.Apply(t, pod(shop, "flaky", "serve, --name=flaky, --fail=0.5")+service("flaky", "flaky", ""))
	target := []string{"http://flaky/"}
	m.await(t, "half of the requests to fail", 100, target, func(r load.Report) bool { return r.Errors["HTTP 500"] == 50 && r.Failed == 50 })
	m.Admin.Apply(t, service("flaky", "flaky", "retry.linkerd.io/http: 5xx, timeout.linkerd.io/request: 2s"))
	m.await(t, "retries to hide the failures", 100, target, func(r load.Report) bool { return r.Failed == 0 })
	m.await(t, "the Service's timeout", 2, []string{"http://flaky/?delay=6s"}, func(r load.Report) bool { return r.Errors["HTTP 504"] == 2 })
	m.Admin.Apply(t, route("HTTPRoute", "flaky", 80, "{timeouts: {request: 100ms}}"))
	m.await(t, "the route's timeout", 2, []string{"http://flaky/?delay=1s&fail=0"}, func(r load.Report) bool { return r.Errors["HTTP 504"] == 2 })
	m.delete(t, route("HTTPRoute", "flaky", 80, ""))
	m.Admin.Apply(t, service("flaky", "flaky", ""))
	m.await(t, "the failures to show again", 100, target, func(r load.Report) bool { return r.Errors["HTTP 500"] == 50 })
}

func (m mesh) testBreakers(t *testing.T) {
	m.Admin.Apply(t, pod(shop, "pair-good", "serve, --name=good")+pod(shop, "pair-bad", "serve, --name=bad, --fail=1"))
	for _, mode := range []string{"consecutive", "unified"} {
		const prefix = "balancer.linkerd.io/failure-accrual"
		target := []string{"http://" + mode + "/"}
		m.Admin.Apply(t, service(mode, "pair", ""))
		m.await(t, "the bad pod to get its share", 200, target, func(r load.Report) bool {
			return r.Errors["HTTP 500"] > 40 && r.Errors["HTTP 500"]+r.Servers["good"] == r.Sent && r.Servers["good"] > 0
		})
		m.Admin.Apply(t, service(mode, "pair", fmt.Sprintf("%s: %s, %[1]s-consecutive-min-penalty: 5s, %[1]s-consecutive-max-penalty: 5s", prefix, mode)))
		m.await(t, mode+" to eject the bad pod", 200, target, func(r load.Report) bool { return r.Failed == 0 })
		// With this query the bad pod answers well, as if it had been mended.
		m.await(t, mode+" to restore the pod", 200, []string{target[0] + "?fail=0"}, func(r load.Report) bool {
			return r.Failed == 0 && r.Servers["bad"] > 20
		})
	}
}

func (m mesh) testBusyClient(t *testing.T) {
	m.Admin.Apply(t, service("busy", "v1", ""))
	all := urls("busy")
	m.awaitOnly(t, "v1", all...)
	m.underLoad(t, all, func() {
		const split = "dstOverrides: [{authority: v2, weight: 1}]"
		withRoutes := profile("busy", split+", routes: [{name: all, condition: {method: GET}, isRetryable: true}]")
		for _, change := range []string{routesTo("busy", "v2"), profile("busy", split), withRoutes} {
			m.Admin.Apply(t, change)
			m.awaitOnly(t, "v2", all...)
			if change == withRoutes {
				checktest.Await(t, m.Admin, "data-plane-route-clients", "warning", "ServiceProfile of Service shop/busy, port 80", "data-plane", "-n", shop)
			}
			m.delete(t, change)
			m.awaitOnly(t, "v1", all...)
		}
		slow := []string{"http://busy/?delay=4s"}
		m.Admin.Apply(t, service("busy", "v1", "timeout.linkerd.io/request: 3s"))
		m.await(t, "a new annotation", 1, slow, func(r load.Report) bool { return r.Errors["HTTP 504"] == 1 })
		m.Admin.Apply(t, service("busy", "v1", ""))
		m.await(t, "a deleted annotation", 1, slow, func(r load.Report) bool { return r.Failed == 0 })
	})
}

// The client's proxy keeps to the profile that it began with, so it needs that profile to keep a backend when it is deleted.
func (m mesh) testBoundClient(t *testing.T) {
	first := profile("bound", "dstOverrides: [{authority: v2, weight: 1}], routes: [{name: all, condition: {method: GET}}]")
	m.Admin.Apply(t, first+service("bound", "v1", "")+route("HTTPRoute", "bound", 80, "{backendRefs: [{name: v2, port: 80}]}"))
	m.awaitCondition(t, "bound", "Accepted", "HiddenByServiceProfile")
	// Other subtests have faults of their own, so the check's result may be a warning or an error.
	const hidden = "takes the place of every route on Service shop/bound"
	if got := checktest.Run(t, m.Admin, "data-plane", "-n", shop, "--wait", "0").Find("data-plane-routes"); !strings.Contains(got.Error, hidden) {
		t.Errorf("check says %+v", got)
	}
	all := urls("bound")
	m.awaitOnly(t, "v2", all...)
	m.underLoad(t, all, func() {
		m.delete(t, first)
		m.awaitOnly(t, "v1", all...)
		m.awaitCondition(t, "bound", "Warning", "ClientsMayNeedRestart")
		checktest.Await(t, m.Admin, "data-plane-route-clients", "warning", "does not follow the routes and annotations of Service shop/bound",
			"data-plane", "-n", shop)
	})
	if report := m.call(t, "front", 5, "http://bound.shop/"); report.Servers["v2"] != 5 {
		t.Errorf("a new client got %+v, want it to follow the route", report)
	}
}
