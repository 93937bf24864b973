package install_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

func TestTheStepsToChangeTheCAModeWork(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	c.Admin.LinkerdApply(t, "install", "setup")
	c.Admin.LinkerdApply(t, "install", "control-plane")
	injector := names.Workload(names.Injector)
	c.StartController(t,
		harness.ControllerSpec{Subcommand: names.Injector, Namespace: "linkerd", ServiceAccount: injector, Service: injector})
	issuer := func() string {
		return c.Admin.Kubectl(t, "-n", "linkerd", "get", "secret", names.IssuerSecret, "-o", "jsonpath={.data}").OK()
	}
	before := issuer()
	for _, mode := range []string{"controller", "generated"} {
		_, steps, _ := strings.Cut(c.Admin.Linkerd(t, "upgrade", "setup", "--webhook-ca", mode).Fails("The safe steps").Stderr, "done:\n")
		c.Admin.Shell(t, steps).OK()
		harness.Eventually(t, "an injected pod in mode "+mode, func() error {
			got := c.Admin.WithStdin(pod(c.Namespace(t, "apps"), "p", "annotations: {linkerd.io/inject: enabled}")).Kubectl(t, "create",
				"--dry-run=server", "-f", "-", "-o", "yaml")
			if !strings.Contains(got.Stdout, "name: linkerd-proxy") {
				return fmt.Errorf("%s", got)
			}
			return nil
		})
		c.Admin.Linkerd(t, "upgrade", "setup", "--webhook-ca", mode).OK()
		if issuer() != before {
			t.Errorf("moving to %s changed the mesh's issuer", mode)
		}
	}
}
