package mesh_test

import (
	"fmt"
	"testing"

	"example.com/linkerd/test/harness"
)

// alias makes another Service for an app's pods, so that a profile disturbs no other test.
func (m mesh) alias(t *testing.T, name, app string) {
	t.Helper()
	m.Admin.Kubectl(t, "-n", shop, "expose", "deployment", app, "--name", name, "--port=80", "--target-port=8080").OK()
	harness.Eventually(t, "Service "+name, func() error { return answered(m.call(t, 1, "http://"+name+"/"), app) })
}

func (m mesh) applyProfile(t *testing.T, service, spec string) {
	t.Helper()
	m.Admin.Apply(t, fmt.Sprintf(`
apiVersion: linkerd.io/v1alpha2
kind: ServiceProfile
metadata: {namespace: shop, name: %s.shop.svc.cluster.local}
spec:%s`, service, spec))
}

// The profiles below are made after traffic has begun, and must apply without a pause in it.

func (m mesh) testRetries(t *testing.T) {
	// Every second request fails, so one retry is always enough.
	const flaky, slow = "http://flaky/retried?fail=0.5", "http://flaky/slow?delay=5s"
	m.alias(t, "flaky", "all-unauthenticated")
	if report := m.call(t, 10, flaky); report.Failed == 0 {
		t.Fatalf("want failures without a profile, got %+v", report)
	}
	m.applyProfile(t, "flaky", `
  routes:
  - {name: 'GET "retried"', condition: {method: GET, pathRegex: /retried}, isRetryable: true}
  - {name: slow, condition: {pathRegex: /slow|/slower}, timeout: 200ms}
  retryBudget: {retryRatio: 2, minRetriesPerSecond: 100, ttl: 10s}
`)
	harness.Eventually(t, "retries", func() error { return answered(m.call(t, 10, flaky), "all-unauthenticated") })
	check(t, "failures that the application never saw",
		atLeast(scrape(t, m.client).sum("outbound_http_route_retry_successes_total", "route_name", `GET "retried"`), 4))

	if report := m.call(t, 1, slow); report.Errors["HTTP 504"] != 1 {
		t.Errorf("want the route's timeout, got %+v", report)
	}
	if report := m.call(t, 1, "http://flaky/slowly?delay=400ms"); report.Failed > 0 {
		t.Errorf("want no timeout on a path that only begins like the route's, got %+v", report)
	}
}

// A client that starts after the profile gets all of it, such as a budget that allows no retry.
func (m mesh) testBudget(t *testing.T) {
	m.applyProfile(t, "budgeted", `
  routes: [{name: 'GET "retried"', condition: {pathRegex: /retried}, isRetryable: true}]
  retryBudget: {retryRatio: 0, minRetriesPerSecond: 0, ttl: 10s}
`)
	m.alias(t, "budgeted", "all-unauthenticated")
	m.call(t, 5, "http://budgeted/retried?fail=1")
	check(t, "retries that the budget refused",
		atLeast(scrape(t, m.client).sum("route_retryable_total", "rt_route", `GET "retried"`, "skipped", "no_budget"), 5))
}

func (m mesh) testSplit(t *testing.T) {
	m.alias(t, "split", "web")
	m.applyProfile(t, "split", `
  dstOverrides:
  - {authority: audit.shop.svc.cluster.local, weight: 750m}
  - {authority: "plain.outside.svc.cluster.local:80", weight: 250m}
`)
	harness.Eventually(t, "a split of three to one", func() error {
		report := m.call(t, 100, "http://split/")
		if major, minor := report.Servers["audit"], report.Servers["plain"]; major+minor != 100 || minor < 10 || minor > 40 {
			return fmt.Errorf("got %+v", report)
		}
		return nil
	})
}
