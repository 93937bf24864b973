package mesh_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/internal/version"
	"example.com/linkerd/test/harness"
)

func wantAll(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("%q is not in:\n%.3000s", text, output)
		}
	}
}

func (m mesh) testIdentityCommand(t *testing.T) {
	developer := m.User(t, "developer", harness.AdminOf(shop))
	web := m.ReadyPods(t, shop, "app=web", 2)
	output := developer.Linkerd(t, "identity", "-n", shop, "--selector", "app=web").OK()
	t.Log(output)
	wantAll(t, output, web[0].Name+" (1 of 2)", web[1].Name+" (2 of 2)", identity("web"), "ECDSA P-256", `Trust anchor: "`)

	chain, err := pki.ParseCerts([]byte(developer.Linkerd(t, "identity", "-n", shop, m.client.Name, "--pem").OK()))
	if err != nil {
		t.Fatal(err)
	}
	if left := time.Until(chain[0].NotAfter); chain[0].DNSNames[0] != identity("client") || left < 23*time.Hour || left > 25*time.Hour {
		t.Errorf("the client's certificate is for %v, with %s left", chain[0].DNSNames, left)
	}

	m.Admin.Linkerd(t, "identity", "-n", outside, "deploy/plain").Fails("it has no proxy")
	developer.Linkerd(t, "identity", "-n", shop, "absent").Fails("pod shop/absent", "not found")
	developer.Linkerd(t, "identity", "-n", shop, "--selector", "app=absent").Fails("no running pod")
	m.User(t, "viewer", harness.ViewerOf(shop)).Linkerd(t, "identity", "-n", shop, m.client.Name).Fails("pods/portforward")
}

func (m mesh) testDiscoveryCommands(t *testing.T) {
	// The control plane's owner needs no access to the namespaces asked about.
	owner := m.User(t, "owner", harness.AdminOf(names.DefaultNamespace))
	diagnose := func(args ...string) harness.Result {
		return owner.Linkerd(t, append([]string{"diagnostics"}, args...)...)
	}
	web := m.ReadyPods(t, shop, "app=web", 2)

	table := diagnose("endpoints", "web.shop", "plain.outside.svc.cluster.local:80").OK()
	t.Log(table)
	wantAll(t, table, web[0].Status.PodIP, web[1].Name, identity("web"), m.pod(t, outside, "plain").Name, "none (plaintext)")
	var endpoints []struct {
		Port   int
		Opaque bool
	}
	if err := json.Unmarshal([]byte(diagnose("endpoints", "web.shop:7000", "-o", "json").OK()), &endpoints); err != nil ||
		fmt.Sprint(endpoints) != "[{7070 true} {7070 true}]" {
		t.Errorf("the endpoints of the opaque port are %v: %v", endpoints, err)
	}
	diagnose("endpoints", "absent.shop").Fails("absent.shop.svc.cluster.local:80 is not a Service")
	diagnose("endpoints", "web").Fails("SERVICE.NAMESPACE")
	diagnose("endpoints", "web.shop", "--destination-pod", "absent").Fails("there are: linkerd-destination-")
	wantAll(t, diagnose("endpoints", "web.shop:81").Stderr, "no ready endpoints")

	m.applyProfile(t, "client", "\n  routes: [{name: books, condition: {pathRegex: /books}, timeout: 3s}]")
	harness.Eventually(t, "the profile", func() error {
		if profile := diagnose("profile", "client.shop").OK(); !strings.Contains(profile, `"timeout": "3s"`) {
			return fmt.Errorf("it is %s", profile)
		}
		return nil
	})
	wantAll(t, diagnose("profile", address(&web[0], 8080), "-o", "yaml").OK(), "ip: "+web[0].Status.PodIP, identity("web"))

	inbound := diagnose("policy", "-n", shop, "po/"+m.pod(t, shop, "all-authenticated").Name, "8080").OK()
	t.Log(inbound)
	wantAll(t, inbound, "all-authenticated", "meshTLS", "ip: 0.0.0.0")
	wantAll(t, diagnose("policy", "-n", shop, "svc/web", "80", "-o", "json").OK(), `"path": "web.shop.svc.cluster.local:80"`)
	diagnose("policy", "-n", shop, "po/absent", "80").Fails("shop/absent is not a meshed pod")
}

func (m mesh) testReportingCommands(t *testing.T) {
	metrics := m.Admin.Linkerd(t, "diagnostics", "proxy-metrics", "-n", shop, "deploy/web", "svc/client").OK()
	if n := strings.Count(metrics, "\nproxy_build_info{"); n != 3 {
		t.Errorf("the metrics of %d proxies, want 3", n)
	}
	wantAll(t, m.Admin.Linkerd(t, "diagnostics", "controller-metrics").OK(), "(3 of 3)", `linkerd_identity_requests_total{code="OK"}`,
		`linkerd_certificate_expiry_timestamp_seconds{certificate="webhook-serving"}`, `linkerd_certificate_expiry_timestamp_seconds{certificate="mesh-serving"}`)

	wantAll(t, m.Admin.Linkerd(t, "version", "--proxy").OK(), "Server version: "+version.String()+"\nProxy versions:\n\t"+version.Proxy+" (")
	if got, want := m.Admin.Linkerd(t, "version", "--short", "-n", outside).OK(), version.String()+"\n"+version.String()+"\nnone\n"; got != want {
		t.Errorf("version --short printed %q, want %q", got, want)
	}
	wantAll(t, m.Admin.Linkerd(t, "version", "-l", outside).OK(), "Server version: unavailable")
	m.User(t, "reader", harness.ViewerOf(names.DefaultNamespace)).Linkerd(t, "version", "--proxy").Fails("-n")
}
