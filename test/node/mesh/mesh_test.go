// Package mesh_test runs the whole product with the stock proxy, and believes only the proxies' own metrics.
package mesh_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.LayoutMain(m, harness.Layout{Nodes: 1, Families: "ipv4"}, harness.NeedsProxy))
}

const (
	injected = "linkerd.io/inject: enabled"
	opaque   = "config.linkerd.io/opaque-ports: tcp"
)

func TestMesh(t *testing.T) {
	m := install(t)
	t.Run("traffic", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"by Service":          m.testByService,
			"by pod IP":           m.testByPodIP,
			"every IP family":     m.testEveryFamily,
			"large headers":       m.testLargeHeaders,
			"unmeshed peers":      m.testUnmeshed,
			"off-cluster peer":    m.testOffCluster,
			"undeclared port":     m.testUndeclaredPort,
			"ingress mode":        m.testIngress,
			"Job":                 m.testJob,
			"default policies":    m.testPolicies,
			"retries and timeout": m.testRetries,
			"retry budget":        m.testBudget,
			"short authority":     m.testShortAuthority,
			"opaque by Service":   m.testOpaqueByService,
			"frozen peer":         m.testFrozenPeer,
			"split":               m.testSplit,
			"linkerd identity":    m.testIdentityCommand,
			"discovery commands":  m.testDiscoveryCommands,
			"reporting commands":  m.testReportingCommands,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
	t.Run("warnings about pods", m.testCaveats)
	t.Run("rolling restarts", m.testRestarts)
	t.Run("nothing was plaintext or misconfigured", m.testAfterwards)
	t.Run("check data-plane", func(t *testing.T) { m.Admin.Linkerd(t, "check", "data-plane", "-n", shop, "--wait", "20s").OK() })
	t.Run("narrowing the scope", m.testNarrowing)
	// This is last, because proxies take up to a minute to try destination again.
	t.Run("check names a blocked path", m.testBlockedPaths)
}

func install(t *testing.T) mesh {
	m := mesh{Cluster: harness.Node(t)}
	m.ProxyImage(t)
	m.Admin.LinkerdApply(t, "install", "setup")
	// The node's address is left out of the cluster's networks, to stand for the world outside.
	m.Admin.LinkerdApply(t, append([]string{"install", "control-plane"}, harness.NetworkFlags()...)...)
	m.Namespace(t, shop)
	m.Namespace(t, outside)
	m.ReadyPods(t, names.DefaultNamespace, names.LabelComponent, 3)
	harness.Eventually(t, "the injector", func() error {
		return m.Admin.Kubectl(t, "-n", shop, "run", "trial", "--image", harness.TestAppImage, "--annotations", "linkerd.io/inject=enabled", "--dry-run=server").Err()
	})

	apps := []app{
		{shop, "client", 1, []string{injected}},
		{shop, "web", 2, []string{injected, opaque}},
		{shop, "ingress", 1, []string{"linkerd.io/inject: ingress"}},
		{outside, "plain", 1, []string{opaque}},
	}
	for _, policy := range policies() {
		apps = append(apps, policy.app())
	}
	var manifest strings.Builder
	for _, a := range apps {
		manifest.WriteString(a.manifest())
	}
	m.Admin.Apply(t, manifest.String())
	for _, a := range apps {
		m.ReadyPods(t, a.namespace, "app="+a.name, a.replicas)
	}
	m.client = m.pod(t, shop, "client")
	return m
}

func webURLs() []string { return []string{"http://web/", "grpc://web:9090", "tcp://web:7000"} }

func (m mesh) testByService(t *testing.T) {
	check(t, "calling web", answered(m.call(t, 20, webURLs()...), "web"))

	sent := scrape(t, m.client)
	secure := []string{
		"direction", "outbound", "tls", "true", "server_id", identity("web"),
		"dst_namespace", shop, "dst_service", "web", "dst_deployment", "web", "dst_serviceaccount", "web",
	}
	check(t, "HTTP requests over mTLS", atLeast(sent.sum("request_total", append(secure, "authority", "web.shop.svc.cluster.local")...), 20))
	check(t, "gRPC answers over mTLS", atLeast(sent.sum("response_total", append(secure, "grpc_status", "0")...), 20))
	check(t, "TCP connections over mTLS", atLeast(sent.sum("tcp_open_total", append(secure, "target_port", "7070")...), 20))

	var requests, connections float64
	for _, pod := range m.ReadyPods(t, shop, "app=web", 2) {
		received := scrape(t, &pod)
		fromClient := []string{"direction", "inbound", "tls", "true", "client_id", identity("client")}
		requests += received.sum("request_total", fromClient...)
		connections += received.sum("tcp_open_total", append(fromClient, "target_port", "7070")...)
	}
	check(t, "requests that web knows came from the client", atLeast(requests, 40))
	check(t, "connections that web knows came from the client", atLeast(connections, 20))
}

func (m mesh) testByPodIP(t *testing.T) {
	pod := &m.ReadyPods(t, shop, "app=web", 2)[0]
	check(t, "calling a pod", answered(m.call(t, 5, "http://"+address(pod, 8080), "grpc://"+address(pod, 9090), "tcp://"+address(pod, 7070)), "web"))
	sent := scrape(t, m.client)
	secure := []string{"direction", "outbound", "tls", "true", "server_id", identity("web"), "dst_pod", pod.Name, "dst_service", ""}
	for family, ports := range map[string][]int{"request_total": {8080, 9090}, "tcp_open_total": {7070}} {
		for _, port := range ports {
			check(t, fmt.Sprint(family, " over mTLS to port ", port), atLeast(sent.sum(family, append(secure, "target_addr", address(pod, port))...), 5))
		}
	}
}

func plainURLs() []string {
	return []string{"http://plain.outside/", "grpc://plain.outside:9090", "tcp://plain.outside:7000"}
}

func (m mesh) testUnmeshed(t *testing.T) {
	plain := m.pod(t, outside, "plain")
	check(t, "calling an unmeshed server", answered(m.call(t, 3, append(plainURLs(), "http://"+address(plain, 8080))...), "plain"))
	result := m.Exec(t, outside, plain.Name, "app", "/testapp", "load", "http://web.shop/", "grpc://web.shop:9090", "tcp://web.shop:7000")
	check(t, "calling from an unmeshed client", answered(parseReport(t, result.Stdout, result.Stderr), "web"))
}

func (m mesh) testOffCluster(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(harness.Primary().NodeIP, "0"))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "far") }))
	}()
	check(t, "calling out of the cluster", answered(m.call(t, 3, "http://"+listener.Addr().String()), "far"))
}

func (m mesh) testUndeclaredPort(t *testing.T) {
	if report := m.call(t, 1, "http://web:8080/"); report.Failed != 1 || strings.Contains(fmt.Sprint(report.Errors), "deadline") {
		t.Errorf("want a port that the Service lacks refused at once, got %+v", report)
	}
}

func (m mesh) testIngress(t *testing.T) {
	pod := m.pod(t, shop, "ingress")
	// The address is that of another Service: only the header can lead to web.
	got := m.Exec(t, shop, pod.Name, "app", "wget", "-qO-", "--header", "l5d-dst-override: web.shop.svc.cluster.local:80", "http://plain.outside/").OK()
	if got != "web\n" {
		t.Errorf("the answer came from %q, want web", got)
	}
	check(t, "requests over mTLS", atLeast(scrape(t, pod).sum("request_total", "direction", "outbound", "server_id", identity("web")), 1))
}

func (m mesh) testJob(t *testing.T) {
	// Only a client with a mesh identity gets an answer from this server.
	m.Admin.Apply(t, fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {namespace: shop, name: once}
spec:
  backoffLimit: 0
  template:
    metadata: {annotations: {%s}}
    spec:
      restartPolicy: Never
      containers: [{name: app, image: %s, args: [load, "http://all-authenticated/"]}]
`, injected, harness.TestAppImage))
	m.Admin.Kubectl(t, "-n", shop, "wait", "job/once", "--for=condition=Complete", "--timeout=90s").OK()
}

func (m mesh) testRestarts(t *testing.T) {
	m.underLoad(t, webURLs(), func() {
		m.restart(t, shop, "web", "app=web")
		for _, component := range []string{names.Destination, names.Identity, names.Injector} {
			m.restart(t, names.DefaultNamespace, names.Workload(component), names.LabelComponent+"="+component)
		}
		// This needs all three new replicas, and the client's streams to have moved to one of them.
		m.restart(t, shop, "web", "app=web")
	})
}

func (m mesh) testAfterwards(t *testing.T) {
	sent := scrape(t, m.client)
	toShop := []string{"direction", "outbound", "peer", "dst", "dst_namespace", shop}
	if all, secure := sent.sum("tcp_open_total", toShop...), sent.sum("tcp_open_total", append(toShop, "tls", "true")...); all == 0 || secure != all {
		t.Errorf("%v of the client's %v connections to meshed pods used mTLS", secure, all)
	}
	for _, name := range []string{"client", "ingress", "deny", "cluster-authenticated"} {
		if log := m.Logs(t, shop, m.pod(t, shop, name).Name, "linkerd-proxy"); strings.Contains(log, "misconfigured") || strings.Contains(log, "panic") {
			t.Errorf("the proxy of %s did not like an answer:\n%s", name, log)
		}
	}
}

func (m mesh) testNarrowing(t *testing.T) {
	// An unknown Service's ports are not known to be opaque, so only the protocols in which the client speaks first are sent.
	urls := append(webURLs(), plainURLs()[:2]...)
	m.underLoad(t, urls, func() {
		m.Admin.LinkerdApply(t, "upgrade", "setup", "--data-plane-namespaces", shop)
		service := m.Admin.Kubectl(t, "-n", outside, "get", "service", "plain", "-o", "jsonpath={.spec.clusterIP}").OK()
		harness.Eventually(t, "requests to go to the Service's own address", func() error {
			return atLeast(scrape(t, m.client).sum("request_total", "direction", "outbound", "target_ip", service), 1)
		})
	})
	m.testAfterwards(t)
}
