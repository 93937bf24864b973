package routing_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
)

// outside listens on the node's address, which is not in the cluster's networks.
func outside(t *testing.T, port string) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(harness.NodeIP, port))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func serveHTTP(listener net.Listener) {
	_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "far") }))
}

// greet speaks the TCP protocol of testapp.
func greet(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			fmt.Fprintln(conn, "far")
			_, _ = io.Copy(conn, conn)
		}()
	}
}

func (m mesh) testEgress(t *testing.T) {
	certificate := httptest.NewTLSServer(nil)
	certificate.Close()
	go serveHTTP(outside(t, "8081"))
	go greet(tls.NewListener(outside(t, "8443"), &tls.Config{Certificates: certificate.TLS.Certificates}))
	go greet(outside(t, "3306"))
	go greet(outside(t, "5432"))
	at := func(port string) string { return net.JoinHostPort(harness.NodeIP, port) }
	expect := func(answers map[string]int) {
		t.Helper()
		for target, want := range answers {
			harness.Eventually(t, fmt.Sprint(want, " of 10 calls to ", target, " to be answered"), func() error {
				if report := m.call(t, "sealed", 10, target); report.Servers["far"] != want {
					return fmt.Errorf("got %+v", report)
				}
				return nil
			})
		}
	}
	named, unnamed := "tls://api.example.com@"+at("8443"), "tls://example.org@"+at("8443")
	expect(map[string]int{"http://" + at("8081"): 10, named: 10, unnamed: 10, "tcp://" + at("3306"): 10, "tcp://" + at("5432"): 10})

	const parent = "{group: policy.linkerd.io, kind: EgressNetwork, name: out, port: %s}"
	m.Admin.Apply(t, fmt.Sprintf(`
{apiVersion: policy.linkerd.io/v1alpha1, kind: EgressNetwork, metadata: {name: out}, spec: {trafficPolicy: Deny}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: TLSRoute, metadata: {name: api},
 spec: {parentRefs: [%[1]s], hostnames: ["*.example.com"], rules: [{backendRefs: [%[1]s]}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: TCPRoute, metadata: {name: db}, spec: {parentRefs: [%[2]s], rules: [{backendRefs: [%[2]s]}]}}
`, fmt.Sprintf(parent, "8443"), fmt.Sprintf(parent, "5432")), "-n", "sealed")
	expect(map[string]int{"http://" + at("8081"): 0, unnamed: 0, "tcp://" + at("3306"): 0})
	expect(map[string]int{named: 10, "tcp://" + at("5432"): 10})
	if report := m.call(t, "sealed", 5, "http://"+at("8081"), "http://v1.shop/"); report.Errors["HTTP 403"] != 5 || report.Servers["v1"] != 5 {
		t.Errorf("want 403 from outside and answers from within, got %+v", report)
	}
	m.awaitOnly(t, "far", "http://"+at("8081"))
}

// testManual replays the console blocks of the pages in order. A step that changes nothing is tried until it shows what the page does.
func (m mesh) testManual(t *testing.T) {
	m.Admin.Run(t, "ctr", "--namespace", "k8s.io", "images", "tag", "--force", harness.BusyboxImage, "docker.io/library/busybox:1.37").OK()
	m.replay(t, "docs/routing.md", "examples/canary-route.yaml")

	// The node has no way out, so it stands in for both of the page's hosts.
	go serveHTTP(outside(t, "80"))
	m.Admin.Kubectl(t, "-n", "canary", "patch", "deployment", "client", "-p",
		`{"spec": {"template": {"spec": {"hostAliases": [{"ip": "`+harness.NodeIP+`", "hostnames": ["example.com", "example.org"]}]}}}}`).OK()
	m.replay(t, "docs/egress.md", "examples/egress.yaml")
}

func (m mesh) replay(t *testing.T, path, example string) {
	t.Helper()
	page := harness.ReadFile(t, path)
	steps := console.Steps(page)
	if len(steps) == 0 || !strings.Contains(page, harness.ReadFile(t, example)) {
		t.Fatalf("%s has no steps, or does not show %s as it is", path, example)
	}
	for _, step := range steps {
		attempt := func() error {
			result := m.Admin.WithEnv("DIR="+harness.Root(t)).Shell(t, `cd "$DIR"; exec 2>&1; `+step.Command)
			if !console.Shows(step.Shown, result.Stdout) {
				return fmt.Errorf("the page shows:\n%s\nbut %s", step.Shown, result)
			}
			t.Logf("$ %s\n%s", step.Command, result.Stdout)
			return nil
		}
		if !strings.Contains(step.Command, " apply ") && !strings.Contains(step.Command, " annotate ") {
			harness.Eventually(t, step.Command, attempt)
		} else if err := attempt(); err != nil {
			t.Fatal(err)
		}
	}
}
