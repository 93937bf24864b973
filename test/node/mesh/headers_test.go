package mesh_test

import (
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

// testLargeHeaders shows the limit that docs/limits.md states, and its cure.
func (m mesh) testLargeHeaders(t *testing.T) {
	send := func(server string, size int) harness.Result {
		return m.Exec(t, shop, m.client.Name, "app", "wget", "-qO-", "--header", "Cookie: "+strings.Repeat("x", size), "http://"+server+"/")
	}
	m.deploy(t, "roomy", strings.NewReplacer(injected, injected+`, config.linkerd.io/env-inbound-server-http2-max-header-list-size: "65536"`))
	harness.Eventually(t, "large headers to pass a raised limit", func() error { return send("roomy", 20<<10).Err() })
	send("plain.outside", 20<<10).OK()
	send("web", 15<<10).OK()
	send("web", 20<<10).Fails("431")
}
