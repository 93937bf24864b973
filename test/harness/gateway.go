package harness

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// ApplyGatewayCRDs installs the standard HTTPRoute and GRPCRoute of the Gateway API, and waits until they are served.
// The definitions come from the Go module that the project builds with, so their version is the one in go.mod.
func (c *Cluster) ApplyGatewayCRDs(t testing.TB) {
	t.Helper()
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api")
	list.Dir = Root(t)
	module, err := output(list)
	must(t, err)

	c.sharing.Lock()
	defer c.sharing.Unlock()
	files := filepath.Join(module, "config", "crd", "standard", "gateway.networking.k8s.io_")
	// A client-side apply would copy each schema into an annotation, which has a size limit.
	c.own.Kubectl(t, "apply", "--server-side", "-f", files+"httproutes.yaml", "-f", files+"grpcroutes.yaml",
		"-f", files+"tlsroutes.yaml", "-f", files+"tcproutes.yaml").OK()
	c.AwaitCRDs(t)
}
