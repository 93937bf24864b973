package identity_test

import (
	"testing"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/localplane"
	"example.com/linkerd/test/tlsprobe"
)

func TestTLSIsAsDocumented(t *testing.T) {
	t.Parallel()
	p := localplane.Install(t, harness.Start(t), nil)
	tlsprobe.Compare(t, "Webhooks", p.Injector.Addr, "linkerd-proxy-injector.linkerd.svc")
	identity := harness.ControllerSpec{Subcommand: names.Identity, Namespace: "linkerd", ServiceAccount: names.Workload(names.Identity)}
	for _, spec := range []harness.ControllerSpec{identity, p.DestinationSpec()} {
		tlsprobe.Compare(t, "Identity and destination", p.StartController(t, spec).Addr, localplane.Identity(spec.ServiceAccount, "linkerd"))
	}
}
