// Package viz_test runs the metrics components with a real Prometheus, real proxies and a real browser.
package viz_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/promimage"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

const (
	plane        = "linkerd"
	shop, office = "shop", "office"
	// grafanaImage stands in for Grafana, which no package provides: it answers the health probe where the chart tells Grafana to listen.
	grafanaImage = "localhost/linkerd/grafana-stand-in:test"
	testValues   = "prometheus.scrapeInterval=2s,controller.drainDelay=0s,prometheus.image=" + promimage.Name + ",grafana.image=" + grafanaImage
)

// program returns the path of the first of several programs that is installed.
func program(t *testing.T, candidates ...string) string {
	t.Helper()
	for _, name := range candidates {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatalf("none of %q is installed; bin/test installs one", candidates)
	return ""
}

func loadImages(t *testing.T, c *harness.Cluster) {
	t.Helper()
	c.ProxyImage(t)
	promimage.Load(t, c)
	grafana := t.TempDir()
	c.Admin.WithEnv("GRAFANA="+grafana).Shell(t, `
		mkdir -p "$GRAFANA"/{bin,www/api}
		cp "$(command -v busybox)" "$GRAFANA/bin"
		for applet in sh httpd wget cat; do ln -s busybox "$GRAFANA/bin/$applet"; done
		echo ok >"$GRAFANA/www/api/health"
		chmod -R a+rX "$GRAFANA"`).OK()
	c.PackImage(t, grafanaImage, grafana, "/bin/sh", "-c", `trap exit TERM; httpd -f -h /www -p "$GF_SERVER_HTTP_ADDR:$GF_SERVER_HTTP_PORT" & wait`)
}

// An app is a Deployment of testapp behind a Service. It is meshed if it has an inbound policy.
type app struct {
	namespace, name, policy string
	fail                    float64
	calls                   []string
}

// apps has a proxy under each default inbound policy. Nothing calls orders but the test.
func apps() []app {
	return []app{
		{shop, "front", "deny", 0, []string{"http://catalog/items?delay=30ms", "http://cart/"}},
		{shop, "catalog", "all-unauthenticated", 0, []string{"tcp://store:7070"}},
		{shop, "cart", "cluster-authenticated", 0.05, []string{"tcp://store:7070", "http://legacy.office/"}},
		{shop, "orders", "all-authenticated", 0.2, nil},
		{shop, "store", "cluster-unauthenticated", 0, nil},
		{office, "reports", "audit", 0, []string{"http://cart.shop/"}},
		{office, "legacy", "", 0, []string{"http://catalog.shop/"}},
	}
}

func (a app) manifest() string {
	annotations := ""
	if a.policy != "" {
		annotations = "linkerd.io/inject: enabled, config.linkerd.io/default-inbound-policy: " + a.policy
	}
	command := fmt.Sprintf("exec /testapp serve --drain=0s --fail=%g", a.fail)
	if len(a.calls) > 0 {
		command = fmt.Sprintf("/testapp load --requests=0 --duration=1h --interval=200ms '%s' & %s", strings.Join(a.calls, "' '"), command)
	}
	return fmt.Sprintf(`---
apiVersion: v1
kind: Service
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  selector: {app: %[2]s}
  ports: [{name: http, port: 80, targetPort: 8080}, {name: tcp, port: 7070}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata:
      labels: {app: %[2]s}
      annotations: {config.linkerd.io/opaque-ports: "7070", %[3]s}
    spec:
      containers:
      - name: app
        image: %[4]s
        command: [sh, -c, %[5]q]
        ports: [{containerPort: 8080}, {containerPort: 7070}]
        readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
`, a.namespace, a.name, annotations, harness.TestAppImage, command)
}

// The route's name would be markup in a page, and has a quote that would end a label.
const (
	checkoutRoute = `POST <b>"checkout"</b>`
	ordersProfile = `---
apiVersion: linkerd.io/v1alpha2
kind: ServiceProfile
metadata: {namespace: shop, name: orders.shop.svc.cluster.local}
spec:
  routes: [{name: '` + checkoutRoute + `', condition: {pathRegex: /checkout}}]
`
)

// ask runs stat, routes or edges.
func ask[T any](t *testing.T, user *harness.User, args ...string) ([]T, error) {
	t.Helper()
	result := user.Linkerd(t, append(args, "-o", "json")...)
	if err := result.Err(); err != nil {
		return nil, err
	}
	var items []T
	err := json.Unmarshal([]byte(result.Stdout), &items)
	return items, err
}

// awaitScraped waits until the user sees the workloads of exactly these namespaces, with each meshed pod scraped.
func awaitScraped(t *testing.T, user *harness.User, namespaces ...string) {
	t.Helper()
	want := map[string]int{}
	for _, a := range apps() {
		for _, namespace := range namespaces {
			if a.namespace == namespace {
				want[a.namespace+"/deployment/"+a.name] = min(len(a.policy), 1)
			}
		}
	}
	harness.Eventually(t, "each proxy to be scraped", func() error {
		stats, err := ask[metricsapi.WorkloadStat](t, user, "stat", "-A")
		got := map[string]int{}
		for _, stat := range stats {
			got[stat.Object.Namespace+"/"+stat.Object.Kind+"/"+stat.Object.Name] = stat.ScrapedPods
		}
		if err == nil && fmt.Sprint(got) != fmt.Sprint(want) {
			err = fmt.Errorf("scraped pods are %v, want %v", got, want)
		}
		return err
	})
}

// dashboard runs `linkerd dashboard` until the test ends, and returns its URL, without the last slash.
func dashboard(t *testing.T, user *harness.User, args ...string) (url string) {
	t.Helper()
	process := user.Start(t, "linkerd", append([]string{"dashboard", "--port=0", "--open=false"}, args...)...)
	harness.Eventually(t, "the dashboard's address", func() error {
		if url = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(process.Output()); url == "" {
			return fmt.Errorf("it printed %q", process.Output())
		}
		return nil
	})
	return url
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantAll(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}
