package mesh_test

import (
	"encoding/json"
	"net"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

// testEveryFamily dials each address of a pod and of its Service, as a name would lead to only one of them.
func (m mesh) testEveryFamily(t *testing.T) {
	for _, server := range []string{"all-authenticated", "deny"} {
		var clusterIPs []string
		text := m.Admin.Kubectl(t, "-n", shop, "get", "service", server, "-o", "jsonpath={.spec.clusterIPs}").OK()
		podIPs := m.pod(t, shop, server).Status.PodIPs
		if err := json.Unmarshal([]byte(text), &clusterIPs); err != nil || len(clusterIPs) != len(harness.Families()) || len(podIPs) != len(clusterIPs) {
			t.Fatalf("want an address of each family, got %s and %v (%v)", text, podIPs, err)
		}
		var urls []string
		for i := range clusterIPs {
			urls = append(urls,
				"http://"+net.JoinHostPort(clusterIPs[i], "80"), "tcp://"+net.JoinHostPort(clusterIPs[i], "7000"),
				"http://"+net.JoinHostPort(podIPs[i].IP, "8080"), "tcp://"+net.JoinHostPort(podIPs[i].IP, "7070"))
		}
		result := m.Exec(t, outside, "deploy/plain", "app", append([]string{"/testapp", "load"}, urls...)...)
		if report := parseReport(t, result.Stdout, result.Stderr); report.Failed != len(urls) || report.Errors["HTTP 403"] != len(urls)/2 {
			t.Errorf("%s must refuse an unmeshed client at %s, got %+v", server, urls, report)
		}
		// Only a call with a mesh identity gets an answer from all-authenticated.
		if report := m.call(t, 1, urls...); server != "deny" {
			check(t, "calling "+strings.Join(urls, " "), answered(report, server))
		} else if report.Failed != len(urls) || report.Errors["HTTP 403"] != len(urls)/2 {
			t.Errorf("deny must refuse a meshed client at %s, got %+v", urls, report)
		}
	}
}
