// Package ipv6_test takes an install on a cluster with IPv6 from the default flags to those that fit.
package ipv6_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.LayoutMain(m, harness.Layout{Nodes: 1, Families: "ipv4,ipv6"}, harness.NeedsProxy))
}

const guarded = `apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: vault}
spec:
  selector: {matchLabels: {app: vault}}
  template:
    metadata:
      labels: {app: vault}
      annotations: {linkerd.io/inject: enabled, config.linkerd.io/default-inbound-policy: deny}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - {name: app, image: ` + harness.TestAppImage + `, readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}}
`

// statuses returns what a client with no proxy gets from each of a pod's addresses.
func statuses(t *testing.T, pod *corev1.Pod) string {
	t.Helper()
	var codes []int
	for _, ip := range pod.Status.PodIPs {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+net.JoinHostPort(ip.IP, "8080"), http.NoBody)
		if err != nil {
			t.Fatal(err)
		}
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		codes = append(codes, response.StatusCode)
	}
	return fmt.Sprint(codes)
}

func step(t *testing.T, name string, run func(*testing.T)) {
	t.Helper()
	if !t.Run(name, run) {
		t.FailNow()
	}
}

func needsProxyOnIPv4(t *testing.T, c *harness.Cluster) {
	t.Helper()
	c.ProxyImage(t)
	if harness.Primary().Name != "IPv4" {
		t.Skip("where IPv6 is the first family, no pod starts without proxyInit.ipv6")
	}
}

func TestFromDefaultFlags(t *testing.T) {
	if harness.Sealed() && !harness.HasIPv6() {
		t.Skip("LINKERD_TEST_IP_FAMILIES leaves out IPv6")
	}
	c := harness.Node(t)
	admin := c.Admin
	admin.Linkerd(t, "install").Fails("pre-networks", "--set proxyInit.ipv6=true", "2001:db8:96::/")
	admin.Linkerd(t, "install", "cni").Fails("add to this command: --set proxyInit.ipv6=true\n")
	admin.LinkerdApply(t, "install", "setup")
	owner := c.OwnerOf(t, "linkerd")

	step(t, "install refuses, and takes the flags that it names", func(t *testing.T) {
		shown := console.Steps(harness.ReadFile(t, "docs/ipv6.md"))[0]
		refusal := owner.Shell(t, shown.Command).Fails()
		if !console.Shows(shown.Shown, refusal.Stderr) || refusal.Stdout != "" {
			t.Fatalf("the page shows:\n%s\nbut %s", shown.Shown, refusal)
		}
		owner.Shell(t, shown.Command+" "+regexp.MustCompile(`add to this command: (.*)`).FindStringSubmatch(refusal.Stderr)[1]).OK()
	})

	owner.LinkerdApply(t, "install", "control-plane", "--skip-checks")
	admin.Kubectl(t, "-n", "linkerd", "rollout", "status", "deployment", "--timeout=3m").OK()
	vault := func(t *testing.T) *corev1.Pod { return &c.ReadyPods(t, "shop", "app=vault", 1)[0] }
	step(t, "without the setting, check names the pod that is open", func(t *testing.T) {
		needsProxyOnIPv4(t, c)
		c.Namespace(t, "shop")
		admin.Apply(t, guarded)
		if got := statuses(t, vault(t)); got != "[403 200]" {
			t.Errorf("want IPv4 refused and IPv6 open, got %s", got)
		}
		checktest.Run(t, admin, "data-plane", "--wait=0").Expect(t, "data-plane-ip-families", "error", "Deployment shop/vault", "proxyInit.ipv6=true")
	})
	step(t, "the owner's check fails, and its fix makes the control plane fit", func(t *testing.T) {
		report := checktest.Run(t, owner, "control-plane", "--wait=0")
		checktest.Follow(t, owner, report.Expect(t, "control-plane-ip-families", "error", "proxyInit.ipv6=true", "2001:db8:244::/", "2001:db8:96::/"))
		checktest.Green(t, owner, "control-plane").Expect(t, "control-plane-ip-families", "success")
		checktest.Run(t, admin, "data-plane", "--wait=0").Expect(t, "data-plane-networks", "success")
	})
	step(t, "check fails until the pod is restarted, which closes it", func(t *testing.T) {
		needsProxyOnIPv4(t, c)
		harness.Eventually(t, "the injector to have the setting", func() error {
			return admin.Shell(t, "kubectl -n shop run p --image=none --annotations=linkerd.io/inject=enabled --dry-run=server -o yaml | grep ipv6=true").Err()
		})
		checktest.Follow(t, admin, checktest.Run(t, admin, "data-plane", "--wait=0").Expect(t, "data-plane-ip-families", "error", "rollout restart"))
		admin.Kubectl(t, "-n", "shop", "rollout", "status", "deployment/vault", "--timeout=3m").OK()
		if got := statuses(t, vault(t)); got != "[403 403]" {
			t.Errorf("want both addresses refused, got %s", got)
		}
		checktest.Await(t, admin, "data-plane-ip-families", "success", "", "data-plane")
	})
}
