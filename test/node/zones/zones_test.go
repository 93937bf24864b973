// Package zones_test counts where requests go on three nodes in two zones, with the stock proxy and Kubernetes' own hints.
package zones_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

func TestMain(m *testing.M) { os.Exit(harness.NodesMain(m, 3, harness.NeedsProxy)) }

const (
	shop = "shop"
	// counted is the number of requests on which each claim rests.
	counted = 200
)

// pod returns a meshed pod of testapp, which answers with the pod's name.
func pod(name, app, node string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Pod
metadata: {namespace: shop, name: %[1]s, labels: {app: %[2]s}, annotations: {linkerd.io/inject: enabled}}
spec:
  nodeName: %[3]s
  containers: [{name: app, image: %[4]s, args: [serve, --name=%[1]s, --drain=3s]}]
`, name, app, node, harness.TestAppImage)
}

const service = `apiVersion: v1
kind: Service
metadata: {namespace: shop, name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
`

type cluster struct{ *harness.Cluster }

func TestZones(t *testing.T) {
	harness.SkipWithout(t, harness.NeedsProxy)
	c := cluster{harness.Node(t)}
	server := version.MustParseGeneric(c.Admin.Kubectl(t, "get", "node", "node-1", "-o", "jsonpath={.status.nodeInfo.kubeletVersion}").OK())
	if server.LessThan(version.MajorMinor(1, 31)) {
		t.Skip("trafficDistribution is off by default before Kubernetes 1.31")
	}
	c.install(t)

	t.Log("Without hints, both zones serve.")
	c.expect(t, "client-1", "web-1", "web-2")

	t.Log("With the manual's example, each client stays in its zone, including one on a node with no endpoint.")
	c.followManual(t)
	c.expect(t, "client-1", "web-1")
	c.expect(t, "client-3", "web-2")
	c.expectLabels(t, "client-1", `dst_zone="a",dst_zone_locality="local"`, `dst_zone="b",dst_zone_locality="remote"`)
	checktest.Await(t, c.Admin, "data-plane-zones", "success", "", "data-plane")

	t.Log("A scoped install cannot place that client, and says so, until its pod has the label.")
	c.Admin.LinkerdApply(t, "upgrade", "setup", "--data-plane-namespaces", shop)
	c.Admin.Kubectl(t, "-n", shop, "label", "pod", "client-3", corev1.LabelTopologyZone+"-").OK()
	c.expect(t, "client-3", "web-1", "web-2")
	c.expect(t, "client-1", "web-1")
	report := checktest.Await(t, c.Admin, "data-plane-zones", "warning", "calls from shop/client-3 go to every zone", "data-plane")
	checktest.Follow(t, c.Admin, report.Find("data-plane-zones").With("ZONE", "b"))
	c.expect(t, "client-3", "web-2")
	checktest.Await(t, c.Admin, "data-plane-zones", "success", "", "data-plane")

	if server.AtLeast(version.MajorMinor(1, 34)) {
		t.Log("PreferSameNode chooses between two endpoints of one zone.")
		c.Admin.Apply(t, pod("web-3", "web", "node-3"))
		c.expect(t, "client-3", "web-2", "web-3")
		c.Admin.Kubectl(t, "-n", shop, "patch", "service", "web", "-p", `{"spec": {"trafficDistribution": "PreferSameNode"}}`).OK()
		c.expect(t, "client-3", "web-3")
	}

	t.Log("A zone that loses its last endpoint is served by the other.")
	c.Admin.Kubectl(t, "-n", shop, "delete", "pod", "web-1").OK()
	if report := c.call(t, "client-1", counted); report.Failed > 0 || report.Servers["web-1"] > 0 {
		t.Errorf("client-1: %+v", report)
	}
}

func (c cluster) install(t *testing.T) {
	c.ProxyImage(t)
	for node, zone := range map[string]string{"node-1": "a", "node-2": "b", "node-3": "b"} {
		c.Admin.Kubectl(t, "label", "node", node, corev1.LabelTopologyZone+"="+zone).OK()
	}
	c.Admin.LinkerdApply(t, "install", "setup")
	c.Admin.LinkerdApply(t, "install", "control-plane")
	c.Namespace(t, shop)
	c.ReadyPods(t, names.DefaultNamespace, names.LabelComponent, 3)
	harness.Eventually(t, "the injector", func() error {
		return c.Admin.WithStdin(pod("trial", "trial", "node-1")).Kubectl(t, "create", "--dry-run=server", "-f", "-").Err()
	})
	c.Admin.Apply(t, service+pod("web-1", "web", "node-1")+pod("web-2", "web", "node-2")+
		pod("client-1", "client", "node-1")+pod("client-3", "client", "node-3"))
	c.ReadyPods(t, shop, "app", 4)
}

func (c cluster) followManual(t *testing.T) {
	_, section, _ := strings.Cut(harness.ReadFile(t, "docs/mesh.md"), "### Zones")
	section, _, _ = strings.Cut(section, "\n#")
	steps := console.Steps(section)
	if len(steps) == 0 {
		t.Fatal("the section has no steps")
	}
	for _, step := range steps {
		if output := c.Admin.Shell(t, step.Command).OK(); !console.Shows(step.Shown, output) {
			t.Errorf("%s printed %q", step.Command, output)
		}
	}
}

func (c cluster) call(t *testing.T, client string, requests int) (report load.Report) {
	t.Helper()
	result := c.Exec(t, shop, client, "app", "/testapp", "load", "--requests", strconv.Itoa(requests), "http://web.shop.svc.cluster.local")
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("the load generator printed no report: %v\n%s", err, result)
	}
	return report
}

// expect waits until exactly these servers answer a client. The proxy favours the fastest endpoint, and could do so for a whole run,
// so the endpoints that its balancer holds are counted too.
func (c cluster) expect(t *testing.T, client string, servers ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%s to use %v", client, servers), func() error {
		report := c.call(t, client, counted)
		if report.Failed > 0 || !slices.Equal(slices.Sorted(maps.Keys(report.Servers)), servers) {
			return fmt.Errorf("got %+v", report)
		}
		if held := c.balanced(t, client); held != len(servers) {
			return fmt.Errorf("the balancer holds %d endpoints", held)
		}
		t.Logf("%s: %d requests, answered by %v", client, report.Sent, report.Servers)
		return nil
	})
}

func (c cluster) metrics(t *testing.T, client string) string {
	t.Helper()
	text, err := harness.Get(t.Context(), "http://"+net.JoinHostPort(c.ReadyPod(t, shop, client).Status.PodIP, "4191")+"/metrics")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// balanced returns the number of endpoints that the client's proxy has for the Service.
func (c cluster) balanced(t *testing.T, client string) (total int) {
	t.Helper()
	for line := range strings.Lines(c.metrics(t, client)) {
		if strings.HasPrefix(line, "outbound_http_balancer_endpoints{") && strings.Contains(line, `"web`) {
			count, _ := strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, " "):]))
			total += count
		}
	}
	return total
}

func (c cluster) expectLabels(t *testing.T, client string, labels ...string) {
	t.Helper()
	text := c.metrics(t, client)
	for _, want := range labels {
		if !strings.Contains(text, want) {
			t.Errorf("no metric of %s has %s", client, want)
		}
	}
}
