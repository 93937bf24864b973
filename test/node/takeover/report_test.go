package takeover_test

import (
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

// testReport puts one of everything that stops a move into the cluster, and takes it out again.
func testReport(t *testing.T, c *harness.Cluster) {
	t.Helper()
	admin := c.Admin
	clean := admin.Linkerd(t, "migrate", accept)
	if clean.OK() != "" || !strings.Contains(clean.Stderr, "Helm, as default/upstream") || !strings.Contains(clean.Stderr, "identity.issuanceLifetime") {
		t.Errorf("the report is %s", clean)
	}
	admin.Linkerd(t, "migrate", "--accept", "polcy").Fails("no risk of that name")
	admin.Linkerd(t, "migrate", "--dns-wait", "2h").Fails("1s to 1h")

	admin.LinkerdApply(t, "install", "--crds", "--skip-checks")
	admin.Apply(t, harness.ReadFile(t, "test/node/takeover/testdata/crds.yaml"))
	c.AwaitCRDs(t)
	c.Namespace(t, "shop")
	obstacles := harness.ReadFile(t, "test/node/takeover/testdata/obstacles.yaml")
	admin.Apply(t, obstacles)
	// Each object follows a comment with what the report must say of it.
	var want []string
	for line := range strings.Lines(obstacles) {
		if text, ok := strings.CutPrefix(line, "# "); ok {
			want = append(want, strings.TrimSpace(text))
		}
	}
	_, stops, _ := strings.Cut(admin.Linkerd(t, "migrate", accept).Fails("not safe yet").Stderr, "What stops the move")
	for _, text := range want {
		if !strings.Contains(stops, text) {
			t.Errorf("the move is not stopped by %q:\n%s", text, stops)
		}
	}
	// What is accepted leaves the list, and the rest still stops the first step.
	refused := admin.Linkerd(t, "migrate", "start", accept+",routes").Fails("no multicluster")
	if refused.Stdout != "" || strings.Contains(refused.Stderr, "[routes]") {
		t.Errorf("got %s", refused)
	}
	admin.Kubectl(t, "label", "namespace", "shop", "linkerd.io/inject=enabled").OK()
	admin.Linkerd(t, "migrate").Fails("[inject-label] New pods of Namespace shop would start to get a proxy")
	admin.Kubectl(t, "label", "namespace", "shop", "linkerd.io/inject-").OK()
	admin.WithStdin(obstacles).Kubectl(t, "delete", "--force", "--grace-period=0", "-f", "-").OK()

	// A first install would replace such an issuer, and its anchor too.
	admin.Shell(t, `key=$(kubectl -n linkerd get secret linkerd-identity-issuer -o 'jsonpath={.data.key\.pem}')
set_key() { kubectl -n linkerd patch secret linkerd-identity-issuer -p "{\"data\":{\"key.pem\":\"$1\"}}"; }
set_key ""
linkerd migrate start `+accept+` || status=$?
set_key "$key"
exit "${status:-0}"`).Fails("cannot sign")
}
