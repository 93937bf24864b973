package helm_test

import (
	"os"
	"testing"

	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/takeover"
)

func TestMain(m *testing.M) { os.Exit(harness.NodesMain(m, 2, harness.NeedsProxy)) }

func TestTakeOverFromHelm(t *testing.T) {
	upstream := takeover.Load(t)
	upstream.InstallByHelm(t)
	upstream.OpenShop(t).MoveBackAndForth(t)
}
