package cli_test

import (
	"os"
	"testing"

	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/takeover"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

func TestTakeOverFromCLI(t *testing.T) {
	upstream := takeover.Load(t)
	upstream.InstallByCLI(t)
	upstream.OpenShop(t).MoveBackAndForth(t)
}
