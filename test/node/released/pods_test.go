package released_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
	"example.com/linkerd/test/traffic"
)

const (
	shop = "shop"
	// The release injects the pods client and old, and this checkout's injector the pod fresh.
	client, old, fresh = "client", "old", "fresh"
	// The Service pool leads to each pod that has the label pool=member.
	pool = "pool"
)

// The pods are bare, so nothing can replace one with a newly injected pod. Their policy refuses plaintext.
const podManifest = `---
apiVersion: v1
kind: Pod
metadata:
  name: %[1]s
  labels: {app: %[1]s, pool: %[2]s}
  annotations:
    linkerd.io/inject: enabled
    config.linkerd.io/default-inbound-policy: all-authenticated
    config.linkerd.io/opaque-ports: "7070"
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - name: app
    image: %[3]s
    args: [serve, --name=%[1]s]
    ports: [{containerPort: 8080}, {containerPort: 9090}, {containerPort: 7070}]
    readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, timeoutSeconds: 10}
`

const serviceManifest = `---
apiVersion: v1
kind: Service
metadata: {name: %s}
spec:
  selector: {%s}
  ports: [{name: http, port: 80, targetPort: 8080}, {name: grpc, port: 9090}, {name: tcp, port: 7070}]
`

func urls(service string) []string {
	return []string{"http://" + service + "/", "grpc://" + service + ":9090", "tcp://" + service + ":7070"}
}

// releasedPods is a cluster with running proxies that the release injected.
type releasedPods struct{ *harness.Cluster }

func startReleasedPods(t *testing.T, c *harness.Cluster) *releasedPods {
	t.Helper()
	c.ProxyImage(t)
	c.Namespace(t, shop)
	p := &releasedPods{c}
	p.Admin.Apply(t, fmt.Sprintf(serviceManifest, pool, "pool: member")+app(client, "outside")+app(old, "member"), "-n", shop)
	p.awaitInjected(t, client, true)
	p.awaitInjected(t, old, true)
	p.awaitAnswers(t, client, old, old)
	p.awaitAnswers(t, client, pool, old)
	return p
}

func app(name, inPool string) string {
	return fmt.Sprintf(serviceManifest, name, "app: "+name) + fmt.Sprintf(podManifest, name, inPool, harness.TestAppImage)
}

func (p *releasedPods) awaitInjected(t *testing.T, name string, byRelease bool) {
	t.Helper()
	creator := p.ReadyPod(t, shop, name).Annotations["linkerd.io/created-by"]
	if creator == "" || strings.Contains(creator, harness.ReleasedVersion) != byRelease {
		t.Fatalf("pod %s was injected by %q", name, creator)
	}
}

// testAfterUpgrade runs once no pod of the released control plane is left.
func (p *releasedPods) testAfterUpgrade(t *testing.T, steady *traffic.Steady) {
	certificates := map[string]string{client: p.certificate(t, client), old: p.certificate(t, old)}
	p.Admin.Apply(t, app(fresh, "member"), "-n", shop)
	p.awaitInjected(t, fresh, false)

	t.Run("released proxies get endpoint changes", func(t *testing.T) {
		p.awaitAnswers(t, client, pool, old, fresh)
		p.Admin.Kubectl(t, "-n", shop, "label", "pod", old, "pool=outside", "--overwrite").OK()
		p.awaitAnswers(t, client, pool, fresh)
	})
	t.Run("released proxies get certificates", func(t *testing.T) {
		for name, before := range certificates {
			harness.Eventually(t, "a new certificate in "+name, func() error {
				if p.certificate(t, name) == before {
					return errors.New("it has the one that it had when the upgrade ended")
				}
				return nil
			})
		}
	})
	t.Run("released and new proxies call each other", func(t *testing.T) {
		for from, to := range map[string]string{old: fresh, fresh: old} {
			if report := p.call(t, from, to); report.Failed > 0 || report.Servers[to] != report.Sent {
				t.Errorf("calls from %s to %s: %+v", from, to, report)
			}
		}
	})
	// This comes before any run of check, whose own connection through each proxy has no identity.
	t.Run("no connection was plaintext", func(t *testing.T) {
		for _, name := range []string{client, old, fresh} {
			// The traffic goes on, so both counts come from one reading.
			page := p.metrics(t, name)
			all := sum(t, page, "tcp_open_total", `direction="outbound"`, `peer="dst"`)
			if secure := sum(t, page, "tcp_open_total", `direction="outbound"`, `peer="dst"`, `tls="true"`); all == 0 || secure != all {
				t.Errorf("%v of the %v connections from %s used mTLS", secure, all, name)
			}
		}
	})
	t.Run("a released proxy that never went idle is named for a restart", p.testRoutes)
	t.Run("no request failed", func(t *testing.T) {
		report := steady.Stop(t)
		if report.Failed > 0 || report.Servers[old] == 0 || report.Servers[fresh] == 0 {
			t.Errorf("want no failure, and answers from both servers, got %+v", report)
		}
		t.Logf("%d requests", report.Sent)
	})
	// A later release may warn that these pods have an older proxy, so only a failure counts while they run.
	t.Run("check passes with released proxies", func(t *testing.T) {
		report := checktest.Run(t, p.Admin, "--wait", "1m")
		if !report.Success {
			t.Errorf("check failed:\n%s", report)
		}
		report.Expect(t, "data-plane-trust", "success")
	})
	t.Run("a released proxy enforces a new policy", p.testPolicy)
	p.Admin.Kubectl(t, "-n", shop, "delete", "pods,services", "--all").OK()
}

func (p *releasedPods) certificate(t *testing.T, pod string) string {
	t.Helper()
	return p.Admin.Linkerd(t, "identity", "-n", shop, pod, "--pem").OK()
}

func (p *releasedPods) call(t *testing.T, from, service string) load.Report {
	t.Helper()
	return traffic.Call(t, p.Cluster, shop, from, urls(service)...)
}

// awaitAnswers waits until the calls to a Service are answered by each of the servers, and by no other.
func (p *releasedPods) awaitAnswers(t *testing.T, from, service string, servers ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("answers to ", service, " from ", servers), func() error {
		report := p.call(t, from, service)
		silent := slices.ContainsFunc(servers, func(server string) bool { return report.Servers[server] == 0 })
		if report.Failed > 0 || silent || len(report.Servers) != len(servers) {
			return fmt.Errorf("got %+v", report)
		}
		return nil
	})
}

func (p *releasedPods) metrics(t *testing.T, pod string) string {
	t.Helper()
	return p.Admin.Linkerd(t, "diagnostics", "proxy-metrics", "-n", shop, pod).OK()
}

// sum adds up the series of a proxy's metric that have all of the labels.
func sum(t *testing.T, page, metric string, labels ...string) (total float64) {
	t.Helper()
	for line := range strings.Lines(page) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if !strings.HasPrefix(line, metric+"{") || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, "}")+1:]), 64)
		if err != nil {
			t.Fatal(err)
		}
		total += value
	}
	return total
}

// startTraffic has the client call old and the pool in three protocols.
func (p *releasedPods) startTraffic(t *testing.T) *traffic.Steady {
	t.Helper()
	requests := func() float64 { return sum(t, p.metrics(t, client), "request_total", `direction="outbound"`) }
	before := requests()
	steady := traffic.Start(t, p.Cluster, shop, client, 100*time.Millisecond, append(urls(old), urls(pool)...)...)
	harness.Eventually(t, "the traffic to start", func() error {
		if requests() < before+10 {
			return errors.New("the client has sent fewer than ten requests")
		}
		return nil
	})
	return steady
}
