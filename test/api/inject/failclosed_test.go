package inject_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

// After every node is replaced the injector cannot start until the network's agents have, so they must not wait for it.
func TestNetworkAgentsStartWithoutTheInjector(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	mutation := filepath.Join(t.TempDir(), "mutation.yaml")
	noError(t, os.WriteFile(mutation,
		[]byte(`{apiVersion: legion.planet.com/v1alpha1, kind: PodMutation, spec: {template: {metadata: {labels: {mutated: "yes"}}}}}`), 0o600))
	m := install(t, c, []string{"--fail-closed"}, []string{"--pod-mutation", mutation})
	c.Namespace(t, "calico-system")
	c.Namespace(t, "asking")
	m.editNamespace(t, "asking", "labels: {linkerd.io/inject: enabled}")
	const agent = app + ", hostNetwork: true"
	harness.Eventually(t, "a PodMutation on the host network", func() error {
		got := m.dryRun(t, "calico-system", "", agent)
		return expect(got.err == nil && got.Labels["mutated"] == "yes", "got the labels %v and the error %v", got.Labels, got.err)
	})

	m.injector.Kill()
	refusedBy := func(entry, namespace, metadata string) {
		t.Helper()
		harness.Eventually(t, "a refusal by "+entry, func() error {
			err := m.dryRun(t, namespace, metadata, app).err
			return expect(strings.Contains(fmt.Sprint(err), `"`+entry+".proxy-injector"), "got %v", err)
		})
		noError(t, m.dryRun(t, namespace, metadata, agent).err)
	}
	refusedBy("pods", "calico-system", "")
	for _, flags := range [][]string{{"--fail-closed=false"}, {"--set", "optInOnly=true"}} {
		c.Admin.LinkerdApply(t, append([]string{"upgrade", "setup", "--skip-checks"}, flags...)...)
		refusedBy("pod-asked", "calico-system", asks)
		refusedBy("namespace-asked", "asking", "")
	}
}
