// Package authz_test shows the stock proxy enforcing policy resources, under a control plane that is confined to some namespaces.
package authz_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.LayoutMain(m, harness.Layout{Nodes: 1, Families: "ipv4"}, harness.NeedsProxy))
}

func TestAuthorization(t *testing.T) {
	m := mesh{harness.Node(t), map[string]*corev1.Pod{}}
	m.ProxyImage(t)
	// Each of these has a server of its name.
	tests := map[string]func(*testing.T, string){
		"identity": m.testIdentity, "namespace": m.testNamespace, "network": m.testNetwork, "older": m.testServerAuthorization,
		"routes": m.testRoutes, "filters": m.testFilters, "probed": m.testProbes, "invalid": m.testInvalidRoutes,
		"audited": m.testAuditAndRateLimit, "live": m.testChanges,
	}
	m.install(t)
	pods := []string{pod(shop, alice, ""), pod(shop, bob, ""), pod(other, carol, "")}
	for app := range tests {
		pods = append(pods, pod(shop, app, map[string]string{"probed": probes}[app]))
	}
	m.Admin.Apply(t, strings.Join(pods, ""))
	for namespace, count := range map[string]int{shop: len(tests) + 2, other: 1} {
		for _, ready := range m.ReadyPods(t, namespace, "linkerd.io/control-plane-ns", count) {
			m.pods[ready.Name] = &ready
		}
	}

	t.Run("policies", func(t *testing.T) {
		for app, test := range tests {
			t.Run(app, func(t *testing.T) {
				t.Parallel()
				test(t, app)
			})
		}
	})
	t.Run("every proxy could read every policy", func(t *testing.T) {
		for name, pod := range m.pods {
			for line := range strings.Lines(m.Logs(t, pod.Namespace, name, "linkerd-proxy")) {
				if strings.Contains(line, "misconfigured") || strings.Contains(line, "panicked") {
					t.Errorf("%s: %s", name, line)
				}
			}
		}
	})
	// This ends by changing the default policy of the whole mesh.
	t.Run("the manual's example", m.testManual)
}

// install has the Gateway API's CRDs arrive after destination has started. It says that a Prometheus scrapes from the node's address.
func (m mesh) install(t *testing.T) {
	t.Helper()
	for _, namespace := range []string{shop, other, hello} {
		m.Namespace(t, namespace)
	}
	m.ApplyShared(t)
	m.Admin.Apply(t, invalidRoutes()) // There is no webhook yet to refuse them.
	m.Admin.LinkerdApply(t, "install", "setup", "--viz", "--data-plane-namespaces", strings.Join([]string{shop, other, hello}, ","))
	node := netip.MustParseAddr(harness.Primary().NodeIP)
	m.OwnerOf(t, "linkerd").LinkerdApply(t, append([]string{
		"install", "control-plane", "--viz", "--prometheus-url", "http://127.0.0.1:9090",
		"--set", "grafana.enabled=false,prometheus.scrapeNetworks=" + netip.PrefixFrom(node, node.BitLen()).String(),
	}, harness.NetworkFlags()...)...)
	m.Admin.Kubectl(t, "-n", "linkerd", "rollout", "status", "deployment", "--timeout=3m").OK()
	m.ApplyGatewayCRDs(t)
	harness.Eventually(t, "the injector", func() error {
		return m.Admin.Shell(t, "kubectl -n shop run p --image=none --annotations=linkerd.io/inject=enabled --dry-run=server -o yaml"+
			" | grep 'name: linkerd-proxy'").Err()
	})
}

func (m mesh) testIdentity(t *testing.T, app string) {
	m.Admin.Apply(t, guardAll(app)+allowAll(app, account(alice)))
	m.expectOnAll(t, app, map[string]string{alice: allowed, bob: refused, unmeshed: refused})
	for _, ip := range m.pods[app].Status.PodIPs {
		for scheme, port := range map[string]string{"http": "8080", "grpc": "9090", "tcp": "7070"} {
			m.expect(t, scheme+"://"+net.JoinHostPort(ip.IP, port), map[string]string{alice: allowed, bob: refused, unmeshed: refused})
		}
	}
	m.awaitCounted(t, app, "inbound_http_authz_allow_total",
		`srv_kind="server"`, `srv_name="identity-http"`, `authz_kind="authorizationpolicy"`, `authz_name="identity-http"`)
}

// testNamespace also has the authentication in another namespace than the policy.
func (m mesh) testNamespace(t *testing.T, app string) {
	authentication := strings.Replace(identities.object(app, "identityRefs: [{kind: Namespace, name: other}]"), shop, other, 1)
	m.Admin.Apply(t, guardAll(app)+authentication+allowAll(app, strings.Replace(identities.ref(app), "}", ", namespace: other}", 1)))
	m.expectOnAll(t, app, map[string]string{carol: allowed, alice: refused, unmeshed: refused})
}

func (m mesh) testNetwork(t *testing.T, app string) {
	ranges := fmt.Sprintf("networks: [{cidr: '%s', except: ['%s']}, {cidr: 'fd00::/8'}]", harness.Primary().PodCIDR, m.pods[bob].Status.PodIP)
	m.Admin.Apply(t, guardAll(app)+networks.object(app, ranges)+allowAll(app, networks.ref(app)))
	m.expectOnAll(t, app, map[string]string{alice: allowed, unmeshed: allowed, bob: refused})
	awaitStatus(t, harness.Primary().NodeIP, "http://"+net.JoinHostPort(m.pods[app].Status.PodIP, "8080"), http.StatusForbidden)
}

func (m mesh) testServerAuthorization(t *testing.T, app string) {
	m.Admin.Apply(t, guardAll(app)+serverAuthorization.object(app, `server: {selector: {matchLabels: {app: older}}},
  client: {meshTLS: {serviceAccounts: [{name: bob}], identities: ['*.other.serviceaccount.identity.linkerd.cluster.local']}}`))
	m.expectOnAll(t, app, map[string]string{bob: allowed, carol: allowed, alice: refused})
}

func (m mesh) testAuditAndRateLimit(t *testing.T, app string) {
	name, url := app+"-http", m.url("http", app, "/")
	m.Admin.Apply(t, guard(app, "http", "accessPolicy: audit")+allow(name, server.ref(name), account(alice))+
		rateLimit.object(name, "targetRef: "+server.ref(name)+
			", identity: {requestsPerSecond: 1}, overrides: [{requestsPerSecond: 10000, clientRefs: ["+account(alice)+"]}]"))
	harness.EventuallyWithin(t, patience, "the rate limit", func() error {
		if report := m.call(t, bob, 30, url); report.Errors["HTTP 429"] == 0 || report.Servers[app]+report.Errors["HTTP 429"] != 30 {
			return fmt.Errorf("got %+v", report)
		}
		return nil
	})
	if report := m.call(t, alice, 30, url); report.Failed > 0 {
		t.Errorf("the client with an override got %+v", report)
	}
	m.awaitCounted(t, app, "inbound_http_local_ratelimit_total", `ratelimit_name="audited-http"`)
	harness.EventuallyWithin(t, patience, "check to name the limit", func() error {
		check := m.Admin.Start(t, "linkerd", "check", "--proxy", "-n", shop, "--wait=0s", "-o", "short")
		for !check.Exited() {
			m.call(t, bob, 30, url)
		}
		return errorUnless(strings.Contains(check.Output(), "calls exceed HTTPLocalRateLimitPolicy "+name))
	})
	m.awaitCounted(t, app, "inbound_http_authz_allow_total", `authz_name="audit"`, `client_id="bob.`)
	harness.EventuallyWithin(t, patience, "the audit log", func() error {
		log := m.Logs(t, shop, app, "linkerd-proxy")
		if !strings.Contains(log, "Request allowed") || !strings.Contains(log, "bob.shop.") || strings.Contains(log, "alice.shop.") {
			return fmt.Errorf("want only the client that is not authorized, got:\n%s", log)
		}
		return nil
	})
}

func (m mesh) testChanges(t *testing.T, app string) {
	tcp := server.ref(app + "-tcp")
	m.Admin.Apply(t, guardAll(app)+allow("live-alice", tcp, account(alice))+allow("live-bob", tcp, account(bob))+
		allow("live-http", server.ref(app+"-http")))
	m.expect(t, m.url("tcp", app, ""), map[string]string{alice: allowed, bob: allowed, carol: refused})
	withdraw := func(name string) time.Time {
		began := time.Now()
		path := "/apis/policy.linkerd.io/v1alpha1/namespaces/shop/authorizationpolicies/" + name
		if err := m.Admin.Client.CoreV1().RESTClient().Delete().AbsPath(path).Do(t.Context()).Error(); err != nil {
			t.Fatal(err)
		}
		return began
	}

	held := map[string]*harness.Process{}
	for _, client := range []string{alice, bob} {
		held[client] = m.Admin.Start(t, "kubectl", "-n", shop, "exec", client, "-c", "app", "--", "/testapp", "hold", app+":7070")
		harness.EventuallyWithin(t, patience, "the greeting", func() error { return errorUnless(held[client].Output() == app+"\n") })
	}
	withdraw("live-alice")
	harness.EventuallyWithin(t, patience, "the connection to close", func() error { return errorUnless(held[alice].Exited()) })
	m.awaitCounted(t, app, "inbound_tcp_authz_terminate_total", `client_id="alice.`)

	// The requests share one connection, and follow each other with no pause.
	url := m.url("http", app, "/")
	m.expect(t, url, map[string]string{unmeshed: allowed})
	began := withdraw("live-http")
	for m.outcome(t, unmeshed, url) != refused {
		if time.Since(began) > patience {
			t.Fatal("requests are not refused")
		}
	}
	t.Logf("the first request was refused %s after the deletion was sent", time.Since(began).Round(time.Millisecond))
	if held[bob].Exited() {
		t.Error("a connection that is still authorized was closed")
	}
}

func errorUnless(done bool) error {
	if done {
		return nil
	}
	return errors.New("not yet")
}
