// Package released_test installs the released commit, and upgrades it with this checkout's CLI.
package released_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/traffic"
)

func TestMain(m *testing.M) { os.Exit(harness.ReleasedNodeMain(m, harness.NeedsProxy)) }

const (
	plane = "linkerd"
	// A proxy renews a certificate of this lifetime while the test runs.
	lifetime = "identity.issuanceLifetime=1m"
)

func TestUpgradeFromRelease(t *testing.T) {
	c := harness.Node(t)
	released := c.LoadReleased(t)
	c.Admin.Apply(t, c.Admin.Run(t, released, "install", "setup").OK())
	owner := c.OwnerOf(t, plane)
	owner.Apply(t, owner.Run(t, released, "install", "control-plane", "--set", lifetime).OK())
	c.Admin.Run(t, released, "check", "--wait", "2m", "--fail-on-warning").OK()
	awaitImage(t, c, harness.ReleasedControllerImage)
	before := keys(t, owner)

	// Without the stock proxy's image this subtest is skipped, and the upgrade has no pods to disturb.
	var pods *releasedPods
	if !t.Run("the release injects pods", func(t *testing.T) { pods = startReleasedPods(t, c) }) {
		t.FailNow()
	}
	var steady *traffic.Steady
	if pods != nil {
		steady = pods.startTraffic(t)
	}

	// The pre-checks stop an owner who goes first even where the versions do not.
	for _, force := range []string{"--force=false", "--force"} {
		owner.Linkerd(t, "upgrade", "control-plane", force).Fails("cluster admin", "linkerd upgrade setup")
	}
	c.Admin.LinkerdApply(t, "upgrade", "setup")
	c.OwnerOf(t, plane)
	owner.LinkerdApply(t, "upgrade", "control-plane")
	if surplus := c.Admin.Linkerd(t, "prune").OK(); strings.TrimSpace(surplus) != "" {
		c.Admin.WithStdin(surplus).Kubectl(t, "delete", "-f", "-").OK()
	}
	awaitImage(t, c, harness.ControllerImage())

	if keys(t, owner) != before {
		t.Error("the upgrade changed a key or the trust anchors")
	}
	choices := owner.Kubectl(t, "-n", plane, "get", "cm/linkerd-config", "-o", "jsonpath={.data}").OK()
	if !strings.Contains(choices, "issuanceLifetime") {
		t.Errorf("the upgrade lost the choice %s: %s", lifetime, choices)
	}
	if pods != nil {
		pods.testAfterUpgrade(t, steady)
	}
	for _, user := range []*harness.User{owner, c.Admin} {
		checktest.Green(t, user).Expect(t, "webhook-injects", "success")
	}
}

// awaitImage waits until the control plane has only pods of one image, so that nothing older still answers.
func awaitImage(t *testing.T, c *harness.Cluster, image string) {
	t.Helper()
	c.Admin.Kubectl(t, "-n", plane, "rollout", "status", "deployment", "--timeout=3m").OK()
	harness.Eventually(t, "the control plane to run only "+image, func() error {
		running := c.Admin.Kubectl(t, "-n", plane, "get", "pods", "-o", "jsonpath={.items[*].spec.containers[*].image}").OK()
		if running == "" || strings.TrimSpace(strings.ReplaceAll(running, image, "")) != "" {
			return fmt.Errorf("it runs %q", running)
		}
		return nil
	})
}

func keys(t *testing.T, owner *harness.User) string {
	t.Helper()
	return owner.Kubectl(t, "-n", plane, "get", "--allow-missing-template-keys=false",
		"secret/linkerd-webhook-ca", "secret/linkerd-identity-issuer", "-o", `jsonpath={.items[*].data.tls\.key}`).OK() +
		owner.Kubectl(t, "-n", plane, "get", "--allow-missing-template-keys=false",
			"cm/linkerd-identity-trust-roots", "-o", `jsonpath={.data.ca-bundle\.crt}`).OK()
}
