package lockdown_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

// Red is scoped to a namespace beside its own, and blue is locked down.
func TestTwoTeamsSideBySide(t *testing.T) {
	t.Parallel()
	c := harness.Node(t)
	c.ProxyImage(t)
	c.ApplyShared(t)
	red, blue := newTeam(t, c, "red", "red-apps"), newTeam(t, c, "blue", "blue")
	teams := []team{red, blue}
	c.Admin.LinkerdApply(t, "install", "setup", "--control-plane-namespaces", "red=red-apps,blue=")
	for _, m := range teams {
		m.install(t)
	}
	for _, m := range teams {
		checktest.Green(t, m.User, "control-plane")
		m.Apply(t, m.workloads())
	}

	step(t, "each has mTLS, and its owner sees it green", func(t *testing.T) {
		for _, m := range teams {
			m.expectMTLS(t)
			report := checktest.Green(t, m.User)
			report.Expect(t, "webhook-injects", "success")
			report.Expect(t, "data-plane-certificates", "success")
		}
	})
	step(t, "an owner who may not see the meshed namespace can still check", func(t *testing.T) {
		report := checktest.Green(t, c.User(t, "red-operator", harness.AdminOf(red.plane)), "-l", red.plane)
		report.Expect(t, "webhook-injects", "success")
		report.Expect(t, "data-plane-scope", "skipped", "could not verify")
	})
	step(t, "traffic to a Service outside the scope flows, unmeshed", func(t *testing.T) {
		red.expectCall(t, "web", blue.apps, blue.pod(t, "web"), `direction="inbound"`, `tls="no_identity"`)
		blue.expectCall(t, "web", red.apps, red.pod(t, "web"), `direction="inbound"`, `tls="no_identity"`)
	})
	step(t, "no component asks for what it may not have", func(t *testing.T) {
		red.expectNoRefusals(t)
		blue.expectNoRefusals(t)
	})
	step(t, "a wider scope is followed without a restart", func(t *testing.T) {
		const pods = `kubectl -n red get pods -o jsonpath='{range .items[*]}{.metadata.name} {.status.containerStatuses[*].restartCount} {end}'`
		before := red.Shell(t, pods).OK()
		c.Admin.Apply(t, workload(c.Namespace(t, "red-more"), "extra"))
		if added := initContainers(c.ReadyPods(t, "red-more", "", 1)[0]); len(added) > 0 {
			t.Errorf("a pod outside every scope has %s", added)
		}
		harness.Eventually(t, "a call to a pod with no proxy", func() error { return red.call(t, "extra", "red-more") })

		c.Admin.LinkerdApply(t, "upgrade", "setup", "-l", "red", "--data-plane-namespaces", "red-apps,red-more")
		harness.Eventually(t, "injection in the new namespace", func() error {
			result := c.Admin.Kubectl(t, "-n", "red-more", "run", "p", "--image=none", "--annotations=linkerd.io/inject=enabled", "--dry-run=server", "-o", "yaml")
			if !strings.Contains(result.Stdout, "name: linkerd-proxy") {
				return fmt.Errorf("%s", result)
			}
			return nil
		})
		c.Admin.Kubectl(t, "-n", "red-more", "delete", "pods", "--all").OK()
		extra := c.ReadyPods(t, "red-more", "linkerd.io/control-plane-ns=red", 1)[0]
		red.expectCall(t, "extra", "red-more", extra, `direction="inbound"`, `tls="true"`, `client_id="default.red-apps.`)
		if after := red.Shell(t, pods).OK(); after != before {
			t.Errorf("the control plane's pods and restarts were %q, and are %q", before, after)
		}
	})
	step(t, "the owner upgrades and prunes", func(t *testing.T) {
		blue.LinkerdApply(t, "upgrade", "control-plane", "--controller-replicas", "2")
		blue.LinkerdApply(t, "upgrade", "control-plane", "--unset", "controller.replicas")
		deleted := blue.Shell(t, "linkerd prune control-plane | kubectl delete -f -").OK()
		if strings.Count(deleted, "poddisruptionbudget") != 3 || strings.Count(deleted, "\n") != 3 {
			t.Errorf("want the three disruption budgets pruned, got:\n%s", deleted)
		}
		blue.expectMTLS(t)
	})
	step(t, "removing one leaves the other green", func(t *testing.T) {
		blue.uninstall(t)
		c.Admin.Shell(t, "linkerd uninstall setup -l blue | kubectl delete --ignore-not-found --wait=false -f -").OK()
		checktest.Green(t, red.User)
		checktest.Green(t, c.Admin, "-l", "red")
		red.Kubectl(t, "-n", red.apps, "delete", "pods", "-l", "app=web").OK()
		red.expectMTLS(t)
	})
}

func TestTotalLockdown(t *testing.T) {
	t.Parallel()
	c := harness.Node(t)
	c.ProxyImage(t)
	c.ApplyShared(t)
	green := newTeam(t, c, "green", "green")
	green.Linkerd(t, "install", "control-plane").Fails("linkerd install setup -l green")
	c.Admin.LinkerdApply(t, "install", "setup", "--data-plane-namespaces=", "--control-plane-namespaces=")

	// From here on the admin does nothing, until the webhook is added.
	harness.Eventually(t, "the owner's right to the public note and to ServiceProfiles", func() error {
		return green.Linkerd(t, "install", "control-plane").Err()
	})
	green.install(t)
	green.Apply(t, green.WithStdin(green.workloads()).Linkerd(t, "inject", "--manual", "-").OK())
	green.expectMTLS(t)
	advice := checktest.Green(t, green.User).Expect(t, "webhook-injects", "skipped", "inject --manual", "linkerd install setup -l green")
	green.expectNoRefusals(t)

	green.LinkerdApply(t, "upgrade", "control-plane")
	if surplus := green.Linkerd(t, "prune", "control-plane").OK(); surplus != "" {
		t.Errorf("prune would delete:\n%s", surplus)
	}

	// The advice adds a webhook, whose pods share the mesh with those that were injected by hand.
	c.Admin.Shell(t, advice.Fix[0]).OK()
	green.Shell(t, advice.Fix[1]).OK()
	checktest.Green(t, green.User, "control-plane").Expect(t, "webhook-injects", "success")
	green.Apply(t, workload(green.apps, "later"))
	green.expectCall(t, "later", green.apps, green.pod(t, "later"), `direction="inbound"`, `tls="true"`, `client_id="default.green.`)
	green.Kubectl(t, "-n", green.apps, "delete", "deployment", "later", "--cascade=foreground").OK()
	green.uninstall(t)
}
