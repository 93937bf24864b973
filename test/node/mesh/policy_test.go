package mesh_test

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

// A policy is a default inbound policy, with the clients that it admits.
type policy struct {
	name                     string
	meshed, unmeshed, remote bool
	classicSidecar           bool
}

func policies() []policy {
	return []policy{
		{name: "all-unauthenticated", meshed: true, unmeshed: true, remote: true},
		{name: "all-authenticated", meshed: true},
		{name: "cluster-unauthenticated", meshed: true, unmeshed: true},
		{name: "cluster-authenticated", meshed: true, classicSidecar: true},
		{name: "audit", meshed: true, unmeshed: true, remote: true},
		{name: "deny"},
	}
}

func (p policy) app() app {
	annotations := []string{injected, opaque, "config.linkerd.io/default-inbound-policy: " + p.name}
	if p.classicSidecar {
		annotations = append(annotations, `config.linkerd.io/proxy-enable-native-sidecar: "false"`)
	}
	return app{shop, p.name, 1, annotations}
}

// testPolicies takes it as shown that HTTP and gRPC probes pass, since the pods are ready.
func (m mesh) testPolicies(t *testing.T) {
	remote := &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(harness.Primary().NodeIP)}}).DialContext,
	}}
	for _, p := range policies() {
		t.Run(p.name, func(t *testing.T) {
			pod := m.pod(t, shop, p.name)
			if classic := pod.Spec.Containers[0].Name == "linkerd-proxy"; classic != p.classicSidecar {
				t.Errorf("classic sidecar = %v, want %v", classic, p.classicSidecar)
			}
			urls := []string{"http://" + p.name + ".shop/", "tcp://" + p.name + ".shop:7000"}
			expect := func(client string, admitted bool, report load.Report) {
				t.Helper()
				if admitted {
					check(t, client, answered(report, p.name))
				} else if report.Failed != len(urls) || report.Errors["HTTP 403"] != 1 {
					t.Errorf("%s: want HTTP 403 and a closed connection, got %+v", client, report)
				}
			}
			expect("a meshed client", p.meshed, m.call(t, 1, urls...))
			result := m.Exec(t, outside, "deploy/plain", "app", append([]string{"/testapp", "load"}, urls...)...)
			expect("an unmeshed client", p.unmeshed, parseReport(t, result.Stdout, result.Stderr))

			for url, admitted := range map[string]bool{
				address(pod, 8080) + "/": p.remote, address(pod, adminPort) + "/metrics": p.remote,
				address(pod, 8080) + "/healthz": true, address(pod, 8080) + "/healthz/more": p.remote,
			} {
				response, err := remote.Get("http://" + url)
				if err != nil {
					t.Fatal(err)
				}
				_ = response.Body.Close()
				if want := map[bool]int{true: http.StatusOK, false: http.StatusForbidden}[admitted]; response.StatusCode != want {
					t.Errorf("a client outside the cluster got %s from %s, want %d", response.Status, url, want)
				}
			}
			if logged := strings.Contains(m.Logs(t, shop, pod.Name, "linkerd-proxy"), "Request allowed"); logged != (p.name == "audit") {
				t.Errorf("the proxy logs what it allows: %v", logged)
			}
		})
	}
}
