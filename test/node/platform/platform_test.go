// Package platform_test runs the settings for managed platforms on two real nodes, with the stock proxy.
package platform_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

func TestMain(m *testing.M) { os.Exit(harness.NodesMain(m, 2, harness.NeedsProxy)) }

const settings = "controller.replicas=2,controller.drainDelay=1s,networkPolicy.enabled=true,proxyInit.runAsRoot=true,proxyInit.privileged=true," +
	"proxy.shutdownGracePeriod=1m30s,proxy.outboundConnectTimeout=1.5s,proxy.inboundConnectTimeout=1s,proxy.metrics.hostnameLabels=true," +
	"proxy.inboundDiscoveryCacheUnusedTimeout=2m,proxy.outboundDiscoveryCacheUnusedTimeout=10s,proxy.defaultInboundPolicy=all-authenticated"

const apps = `apiVersion: v1
kind: Service
metadata: {namespace: shop, name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}, {name: grpc, port: 9090}, {name: tcp, port: 7070}]
---
apiVersion: v1
kind: Pod
metadata:
  {namespace: shop, name: web, labels: {app: web}, annotations: {linkerd.io/inject: enabled, config.linkerd.io/opaque-ports: "7070"}}
spec:
  nodeName: node-1
  containers:
  - {name: app, image: IMAGE, args: [serve, --name=web], readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1}}
---
apiVersion: v1
kind: Pod
metadata: {namespace: shop, name: client, annotations: {linkerd.io/inject: enabled}}
spec:
  nodeName: node-2
  containers: [{name: app, image: IMAGE, args: [serve]}]
`

// unroutable answers check's dry-run pod as EKS does when the injector is on an overlay network.
const unroutable = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: unroutable}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {linkerd.io/probe: "true"}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
  - {expression: "false", message: 'failed calling webhook "probe.proxy-injector.linkerd.io": Address is not allowed'}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: unroutable},
  spec: {policyName: unroutable, validationActions: [Deny]}}
`

func TestPlatformSettings(t *testing.T) {
	harness.SkipWithout(t, harness.NeedsProxy)
	c := harness.Node(t)
	c.ProxyImage(t)
	c.Admin.LinkerdApply(t, "install", "setup", "--ha")
	c.AwaitCRDs(t)
	c.Admin.LinkerdApply(t, "install", "control-plane", "--set", settings)
	checktest.Green(t, c.Admin, "control-plane", "--wait", "4m")
	c.Admin.Apply(t, unroutable)
	advice := checktest.Await(t, c.Admin, "webhook-injects", "error", "run the injector on the host network", "control-plane")
	c.Admin.WithStdin(unroutable).Kubectl(t, "delete", "-f", "-").OK()
	checktest.Follow(t, c.Admin, advice.Find("webhook-injects"))
	c.Admin.Kubectl(t, "-n", "linkerd", "rollout", "status", "deployment", "linkerd-proxy-injector", "--timeout", "3m").OK()
	checktest.Green(t, c.Admin, "control-plane", "--wait", "4m").Expect(t, "control-plane-replicas", "success")
	for _, pod := range c.ReadyPods(t, "linkerd", names.LabelComponent+"="+names.Injector, 2) {
		if pod.Status.PodIP != pod.Status.HostIP {
			t.Fatalf("%s is at %s, and its node at %s", pod.Name, pod.Status.PodIP, pod.Status.HostIP)
		}
	}
	c.Namespace(t, "shop")
	c.Admin.Apply(t, strings.ReplaceAll(apps, "IMAGE", harness.TestAppImage))
	web := c.ReadyPod(t, "shop", "web")
	c.ReadyPod(t, "shop", "client")

	// The server admits only meshed clients, so a call that succeeds was made over mutual TLS.
	call := func(urls ...string) error {
		var report load.Report
		result := c.Exec(t, "shop", "client", "app", append([]string{"/testapp", "load", "--duration=5s"}, urls...)...)
		if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
			t.Fatalf("the load generator printed no report: %s", result)
		}
		if report.Servers["web"] != len(urls) {
			return fmt.Errorf("calling %q: %+v", urls, report)
		}
		return nil
	}
	byAddress := "http://" + net.JoinHostPort(web.Status.PodIP, "8080") + "/"
	const opaque = "tcp://web:7070"

	t.Run("transparent mode needs only the application's ports", func(t *testing.T) {
		unblock := c.BlockPort(t, 4143)
		if call("http://web/") == nil {
			t.Fatal("a call got through in the default mode, so the proxy's port is not blocked")
		}
		upgrade := c.Admin.LinkerdApply(t, "upgrade", "control-plane", "--set", "proxy.outboundTransportMode=transparent")
		if !strings.Contains(upgrade.Stderr, "proxy.outboundTransportMode changes") {
			t.Errorf("the upgrade has no warning: %s", upgrade.Stderr)
		}
		harness.Eventually(t, "the running client to follow", func() error { return call("http://web/", "grpc://web:9090", byAddress) })
		if _, err := harness.Get(t.Context(), byAddress); err == nil {
			t.Error("the server admits a client with no certificate")
		}
		if call(opaque) == nil {
			t.Error("an opaque port was reached without the proxy's, and the manual says that it is not")
		}
		unblock()
		harness.Eventually(t, "the opaque port", func() error { return call(opaque) })
	})
	t.Run("check asks for the proxy's port only beside an opaque one", func(t *testing.T) {
		for port, status := range map[string]string{"8080": "success", "7070": "warning"} {
			c.Admin.Apply(t, `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: shop, name: web},
  spec: {podSelector: {matchLabels: {app: web}}, ingress: [{ports: [{port: `+port+`}]}]}}`)
			checktest.Await(t, c.Admin, "data-plane-network-policies", status, "", "data-plane", "-n", "shop")
		}
	})
	t.Run("the injector rolls though every node has a replica", func(t *testing.T) {
		c.Admin.Kubectl(t, "-n", "linkerd", "rollout", "restart", "deployment", "linkerd-proxy-injector").OK()
		c.Admin.Kubectl(t, "-n", "linkerd", "rollout", "status", "deployment", "linkerd-proxy-injector", "--timeout", "2m").OK()
	})
	t.Run("the metrics API shares a node's ports with the injector", func(t *testing.T) {
		c.Admin.LinkerdApply(t, "upgrade", "setup", "--viz")
		c.Admin.LinkerdApply(t, "upgrade", "control-plane", "--viz", "--prometheus-url", "http://prometheus.shop:9090", "--set", "grafana.enabled=false")
		if pod := c.ReadyPods(t, "linkerd", names.LabelComponent+"="+names.API, 2)[0]; !pod.Spec.HostNetwork {
			t.Errorf("%s is on the pod network", pod.Name)
		}
		c.Admin.Kubectl(t, "wait", "--for", "condition=Available", "apiservice/"+names.APIService("linkerd"), "--timeout", "2m").OK()
	})
}
