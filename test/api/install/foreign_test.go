package install_test

import (
	"path/filepath"
	"strings"
	"testing"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/test/harness"
)

// olderServerCRD stands for the CRD of an older upstream release, which lacks the version that we prefer.
const olderServerCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: servers.policy.linkerd.io, labels: {linkerd.io/control-plane-ns: upstream}},
  spec: {group: policy.linkerd.io, scope: Namespaced, names: {kind: Server, plural: servers}, versions: [
    {name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func TestUpstreamsCRDIsUsedAndLeftAlone(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	admin := c.Admin
	admin.Apply(t, olderServerCRD)
	c.AwaitCRDs(t)
	fingerprint := func() string {
		return admin.Kubectl(t, "get", "crd", string(kinds.Server), "-o", "jsonpath={.metadata.uid} {.metadata.labels} {.spec}").OK()
	}
	before := fingerprint()
	expectCRDs := func(t *testing.T, ours int) {
		t.Helper()
		if got := strings.Fields(admin.Kubectl(t, "get", "crds", "-o", "name").OK()); len(got) != 1+ours {
			t.Errorf("want %d CRDs of ours, and the cluster has %s", ours, got)
		}
		if after := fingerprint(); after != before {
			t.Errorf("the CRD changed from %s to %s", before, after)
		}
	}
	rest := len(kinds.Installed()) - 1

	t.Run("the CLI", func(t *testing.T) {
		admin.LinkerdApply(t, "install", "--crds")
		c.AwaitCRDs(t)
		c.OwnerOf(t, c.Namespace(t, "shop")).Apply(t, policyObject("v1beta1/Server", "cart", "{podSelector: {}, port: 80}"), "-n", "shop")
		for _, verb := range []string{"install", "upgrade"} {
			if got := admin.LinkerdApply(t, verb); !strings.Contains(got.Stderr, string(kinds.Server)+" belongs to something else") {
				t.Errorf("%s says: %s", verb, got.Stderr)
			}
			expectCRDs(t, rest)
		}
		got := admin.Linkerd(t, "uninstall")
		if strings.Contains(got.OK(), "linkerd-policy-admin") || !strings.Contains(got.Stderr, "kept for Server shop/cart") {
			t.Errorf("with a Server, uninstall says: %s", got.Stderr)
		}
		admin.Kubectl(t, "-n", "shop", "delete", "server", "cart").OK()
		admin.Shell(t, "linkerd uninstall --keep-namespace | kubectl delete --ignore-not-found -f -").OK()
		expectCRDs(t, 0)
	})
	t.Run("Helm", func(t *testing.T) {
		chart := func(name string) string { return filepath.Join(harness.Root(t), "charts", name) }
		got := admin.Helm(t, "template", chart("crds"), "--set", "createCRDs=false").OK()
		if strings.Contains(got, "CustomResourceDefinition") || !strings.Contains(got, "linkerd-policy-admin") {
			t.Errorf("without CRDs, the chart is:\n%s", got)
		}
		for _, verb := range []string{"install", "upgrade"} {
			admin.Helm(t, verb, "linkerd-crds", chart("crds"), "-n", "kube-system").OK()
			expectCRDs(t, rest)
		}
		c.AwaitCRDs(t)
		admin.Helm(t, "install", "linkerd-setup", chart("setup"), "-n", "kube-system", "--set", "namespace=helmed").OK()
		owner := c.OwnerOf(t, "helmed")
		owner.AwaitAccess(t, "yes", "create", string(kinds.Server), "-n", "helmed")
		owner.Helm(t, "install", "linkerd", chart("control-plane"), "-n", "helmed").OK()
		fillInState(t, owner, "helmed")
		owner.Helm(t, "upgrade", "linkerd", chart("control-plane"), "-n", "helmed", "--set", "highAvailability=true").OK()
		expectState(t, owner, "helmed")
		admin.Helm(t, "uninstall", "linkerd-crds", "-n", "kube-system").OK()
		expectCRDs(t, rest)
	})
}
