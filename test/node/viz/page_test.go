package viz_test

import (
	"testing"

	"example.com/linkerd/test/browser"
)

// page checks the overview of a mesh with several namespaces. test/node/dashboard and test/node/debugging test the rest.
func (in install) page(t *testing.T) {
	p := browser.Start(t).Open(t, dashboard(t, in.Admin)+"/?window=10s")
	p.Shows("#summary", "6 of 7")
	p.Shows("#workloads tr", "legacy", "office", "not meshed")
	p.Shows("#workloads tr:has(.trace[d^=M])", "cart", "1/1 meshed", "plaintext")
	p.Shows("#edges tr", "front → catalog", "mutual TLS")
	p.Shows("#edges tr", "cart → legacy", "plaintext")
	p.Shows("#certificates", "Trust anchor", "Webhook CA", "Proxies")
	p.Screenshot("mesh")
}
