// Package demo_test keeps bin/demo working.
package demo_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

func TestDemo(t *testing.T) {
	c := harness.Node(t)
	admin := c.Admin.WithEnv("OWNER_KUBECONFIG="+c.User(t, "owner").Kubeconfig, "DEMO="+filepath.Join(harness.Root(t), "bin", "demo"))
	want := "the demo ends here"
	t.Run("the mesh has a proxy image", func(t *testing.T) {
		admin = admin.WithEnv("PROXY_IMAGE=" + c.ProxyImage(t))
		want = `client_id="default.shop.serviceaccount.identity.linkerd.cluster.local"`
	})
	if shown := admin.Shell(t, `"$DEMO" --on-node`).OK(); !strings.Contains(shown, want) {
		t.Errorf("the demo did not show %s:\n%s", want, shown)
	}
}
