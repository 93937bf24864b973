package routing_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

const shop = "shop"

// A mesh has the servers v1 and v2 and a client in shop, and another client in each of the namespaces front and sealed.
type mesh struct{ *harness.Cluster }

func install(t *testing.T) mesh {
	t.Helper()
	harness.SkipWithout(t, harness.NeedsProxy)
	m := mesh{harness.Node(t)}
	m.ProxyImage(t)
	m.ApplyGatewayCRDs(t)
	m.Admin.LinkerdApply(t, "install", "setup")
	// The node's address is left out of the cluster's networks, to stand for the world outside.
	m.Admin.LinkerdApply(t, "install", "control-plane", "--set", "clusterNetworks="+harness.PodCIDR+`\,10.96.0.0/16`)
	m.ReadyPods(t, names.DefaultNamespace, names.LabelComponent, 3)
	var manifest strings.Builder
	for _, namespace := range []string{shop, "front", "sealed"} {
		m.Namespace(t, namespace)
		manifest.WriteString(pod(namespace, "client", "relay"))
	}
	for _, name := range []string{"v1", "v2"} {
		manifest.WriteString(pod(shop, name, "serve, --name="+name) + service(name, name, ""))
	}
	harness.Eventually(t, "the injector", func() error { return m.Admin.WithStdin(manifest.String()).Kubectl(t, "apply", "-f", "-").Err() })
	for _, namespace := range []string{shop, "front", "sealed"} {
		m.ReadyPod(t, namespace, "client")
	}
	m.awaitOnly(t, "v1", urls("v1")...)
	m.awaitOnly(t, "v2", urls("v2")...)
	return m
}

func pod(namespace, name, args string) string {
	app, _, _ := strings.Cut(name, "-")
	return fmt.Sprintf(`---
apiVersion: v1
kind: Pod
metadata:
  namespace: %s
  name: %s
  labels: {app: %s}
  annotations: {linkerd.io/inject: enabled, config.linkerd.io/opaque-ports: "7070"}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - name: app
    image: %s
    args: [%s]
    ports: [{containerPort: 8080}, {containerPort: 9090}, {containerPort: 7070}]
`, namespace, name, app, harness.TestAppImage, args)
}

func service(name, app, annotations string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: %s, annotations: {%s}}
spec:
  selector: {app: %s}
  ports: [{name: http, port: 80, targetPort: 8080}, {name: grpc, port: 9090}, {name: tcp, port: 7070}]
`, name, annotations, app)
}

// route has the name of its Service, and is in shop unless the Service's name has a namespace before it.
func route(kind, name string, port int, rules string) string {
	namespace, name, consumer := strings.Cut(name, "/")
	if !consumer {
		namespace, name = shop, namespace
	}
	return fmt.Sprintf(`---
apiVersion: gateway.networking.k8s.io/v1
kind: %s
metadata: {namespace: %s, name: %s}
spec:
  parentRefs: [{group: "", kind: Service, namespace: shop, name: %[3]s, port: %d}]
  rules: [%s]
`, kind, namespace, name, port, rules)
}

// routesTo sends each of a Service's three protocols to another Service.
func routesTo(name, backend string) (manifest string) {
	var routes []string
	for kind, port := range map[string]int{"HTTPRoute": 80, "GRPCRoute": 9090, "TCPRoute": 7070} {
		routes = append(routes, route(kind, name, port, fmt.Sprintf("{backendRefs: [{name: %s, port: %d}]}", backend, port)))
	}
	return strings.Join(routes, "")
}

func profile(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: linkerd.io/v1alpha2, kind: ServiceProfile, metadata: {namespace: shop, name: %s.shop.svc.cluster.local}, spec: {%s}}\n",
		name, spec)
}

func urls(service string) []string {
	return []string{"http://" + service + "/", "grpc://" + service + ":9090", "tcp://" + service + ":7070"}
}

func (m mesh) delete(t *testing.T, manifest string) {
	t.Helper()
	m.Admin.WithStdin(manifest).Kubectl(t, "delete", "-f", "-").OK()
}

// call sends requests from the client of a namespace.
func (m mesh) call(t *testing.T, namespace string, requests int, urls ...string) load.Report {
	t.Helper()
	result := m.Exec(t, namespace, "client", "app", append([]string{"/testapp", "load", "--interval=1ms", "--requests", strconv.Itoa(requests)}, urls...)...)
	return parseReport(t, result.Stdout, result.Stderr)
}

func parseReport(t *testing.T, stdout, stderr string) (report load.Report) {
	t.Helper()
	if err := json.Unmarshal([]byte(stdout), &report); err != nil {
		t.Fatalf("the load generator printed no report: %v\n%s", err, stderr)
	}
	return report
}

// await repeats calls from the client in shop until their report is as wanted, and logs that report.
func (m mesh) await(t *testing.T, what string, requests int, urls []string, want func(load.Report) bool) {
	t.Helper()
	harness.Eventually(t, what, func() error {
		report := m.call(t, shop, requests, urls...)
		if !want(report) {
			return fmt.Errorf("got %+v", report)
		}
		t.Logf("%s: %+v", what, report)
		return nil
	})
}

func (m mesh) awaitOnly(t *testing.T, server string, urls ...string) {
	t.Helper()
	m.await(t, fmt.Sprint("every answer to ", urls, " from ", server), 10, urls, func(r load.Report) bool { return r.Servers[server] == r.Sent })
}

// underLoad runs disturb while the client in shop calls the URLs without a pause, and fails the test if any call fails.
func (m mesh) underLoad(t *testing.T, urls []string, disturb func()) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := m.Admin.Command(t, "kubectl", append([]string{
		"-n", shop, "exec", "-i", "client", "-c", "app", "--", "/testapp", "load", "--requests=0", "--interval=50ms", "--until-eof",
	}, urls...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	m.await(t, "the load to start", 40, urls, func(r load.Report) bool { return r.Failed == 0 })
	disturb()
	_ = stdin.Close()
	_ = cmd.Wait() // The report says more than the exit status.
	report := parseReport(t, stdout.String(), stderr.String())
	if t.Logf("under load: %+v", report); report.Failed > 0 || len(report.Servers) < 2 {
		t.Errorf("want no failure, and answers from both servers")
	}
}

// An answer is a response with its body read.
type answer struct {
	status int
	header http.Header
	body   string
}

// relay returns a function that sends a request from the client in shop, and follows no redirect.
func (m mesh) relay(t *testing.T) func(method, target string, header http.Header) answer {
	t.Helper()
	address := net.JoinHostPort(m.ReadyPod(t, shop, "client").Status.PodIP, "8080")
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: address})}
	t.Cleanup(transport.CloseIdleConnections)
	return func(method, target string, header http.Header) answer {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, target, nil)
		if err != nil {
			t.Fatal(err)
		}
		if header != nil {
			request.Header = header
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return answer{body: err.Error()}
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return answer{response.StatusCode, response.Header, string(body)}
	}
}

// awaitCondition waits for the reason of a condition on a route's first parent.
func (m mesh) awaitCondition(t *testing.T, route, condition, reason string) {
	t.Helper()
	m.Admin.Kubectl(t, "-n", shop, "wait", "httproutes.gateway.networking.k8s.io/"+route, "--timeout=1m",
		fmt.Sprintf(`--for=jsonpath={.status.parents[0].conditions[?(@.type==%q)].reason}=%s`, condition, reason)).OK()
}
