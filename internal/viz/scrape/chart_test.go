package scrape

import (
	"strings"
	"testing"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/test/golden"
)

// The chart's PodMonitors are those of 'linkerd viz pod-monitors', with placeholders that its template fills in.
func TestTheChartsPodMonitorsAreCurrent(t *testing.T) {
	mesh, err := config.DefaultMesh("CONTROL_PLANE")
	if err != nil {
		t.Fatal(err)
	}
	mesh.Proxy.Ports.Admin = 99999
	text, err := PodMonitors(&config.Setup{Namespace: mesh.Namespace, Scope: config.ScopeCluster}, mesh)
	if err != nil {
		t.Fatal(err)
	}
	golden.Equal(t, "../../../charts/control-plane/files/podmonitors.yaml",
		"# Code generated from internal/viz/scrape. DO NOT EDIT.\n"+strings.ReplaceAll(string(text), "99999", "ADMIN_PORT"))
}
