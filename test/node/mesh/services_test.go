package mesh_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

// deploy starts a meshed app of a test's own, whose pods name no opaque port.
func (m mesh) deploy(t *testing.T, name string, edit *strings.Replacer) {
	t.Helper()
	m.Admin.Apply(t, edit.Replace(app{shop, name, 1, []string{injected}}.manifest()))
	m.ReadyPods(t, shop, "app="+name, 1)
}

// The server speaks first, so wherever a proxy tried to detect the protocol the load generator would time out.
func (m mesh) testOpaqueByService(t *testing.T) {
	m.deploy(t, "greeter", strings.NewReplacer("targetPort: tcp", "targetPort: tcp, appProtocol: mysql"))
	m.Admin.Apply(t, `
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: greeters, annotations: {config.linkerd.io/opaque-ports: "7070"}}
spec: {clusterIP: None, selector: {app: greeter}, ports: [{port: 7070}]}
`)
	harness.Eventually(t, "calls from the mesh", func() error { return answered(m.call(t, 3, "tcp://greeter:7000", "tcp://greeters:7070"), "greeter") })
	result := m.Exec(t, outside, m.pod(t, outside, "plain").Name, "app", "/testapp", "load", "tcp://greeter.shop:7000", "tcp://greeters.shop:7070")
	check(t, "calls from an unmeshed client", answered(parseReport(t, result.Stdout, result.Stderr), "greeter"))
}

func (m mesh) testShortAuthority(t *testing.T) {
	m.alias(t, "short", "web")
	m.applyProfile(t, "short", "\n  dstOverrides: [{authority: audit, weight: 1}]")
	harness.Eventually(t, "the override", func() error { return answered(m.call(t, 5, "http://short/"), "audit") })
}

func (m mesh) testFrozenPeer(t *testing.T) {
	m.deploy(t, "sleeper", strings.NewReplacer())
	pod := m.pod(t, shop, "sleeper")
	// The request outlasts the test's timeout, so only the pings between the proxies can end it.
	ended := make(chan harness.Result, 1)
	go func() {
		ended <- m.Exec(t, shop, m.client.Name, "app", "wget", "-qO-", "http://"+address(pod, 8080)+"/?delay=10m")
	}()
	harness.Eventually(t, "the request to arrive", func() error {
		return atLeast(scrape(t, pod).sum("request_total", "direction", "inbound", "client_id", identity("client")), 1)
	})
	defer m.FreezePod(t, pod)()
	harness.Eventually(t, "the client's proxy to give up", func() error { return atLeast(float64(len(ended)), 1) })
	if result := <-ended; !strings.Contains(result.Stderr, "HTTP/1.1 50") {
		t.Errorf("want an error from the proxy, got %s", result)
	}
}

func (m mesh) testBlockedPaths(t *testing.T) {
	checktest.Await(t, m.Admin, "data-plane-connectivity", "success", "", "data-plane", "-n", shop)
	for _, blocked := range []struct {
		component string
		port      int
	}{{names.Identity, names.IdentityPort}, {names.Destination, names.DestinationPort}} {
		component, port := blocked.component, blocked.port
		server := m.ReadyPods(t, names.DefaultNamespace, names.LabelComponent+"="+component, 1)[0]
		firewall := func(verb string) {
			family := harness.Primary()
			m.Admin.Shell(t, fmt.Sprintf("%s %s FORWARD -s %s -d %s -p tcp --dport %d -j DROP", family.Iptables, verb, family.PodCIDR, server.Status.PodIP, port)).OK()
		}
		firewall("-I")
		checktest.Await(t, m.Admin, "data-plane-connectivity", "error", "does not reach "+names.Workload(component), "data-plane", "-n", shop).
			Expect(t, "data-plane-connectivity", "error", fmt.Sprint("port ", port))
		firewall("-D")
	}
}
