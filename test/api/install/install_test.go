// Package install_test runs the install stages, and their upgrade and removal, against a real API server.
package install_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

// scoped installs both stages for a control plane that meshes only NAME-apps, so that several can share a cluster.
func scoped(t *testing.T, c *harness.Cluster, name string, setupFlags ...string) (owner *harness.User) {
	t.Helper()
	c.Admin.LinkerdApply(t, append([]string{"install", "setup", "-l", name, "--data-plane-namespaces", c.Namespace(t, name+"-apps")}, setupFlags...)...)
	owner = c.User(t, name+"-owner", harness.AdminOf(name)).WithEnv("LINKERD_NAMESPACE=" + name)
	harness.Eventually(t, "the owner's pre-checks", func() error { return owner.Linkerd(t, "install", "control-plane").Err() })
	owner.LinkerdApply(t, "install", "control-plane")
	return owner
}

func pod(namespace, name, metadata string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, %s}, spec: {containers: [{name: app, image: app}]}}", name, namespace, metadata)
}

func TestStagesAndTheirPrivileges(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	c.Namespace(t, "linkerd")
	owner := c.User(t, "owner", harness.AdminOf("linkerd"))
	owner.Linkerd(t, "install", "control-plane").Fails("linkerd install setup -l linkerd | kubectl apply -f -", "--from-setup setup.yaml")
	owner.Linkerd(t, "install", "setup").Fails("cluster admin")
	c.Admin.Linkerd(t, "install", "setup", "--as", "owner").Fails("cluster admin")

	setup := c.Admin.LinkerdApply(t, "install", "setup", "--set", "webhookTimeoutSeconds=3").Stdout
	harness.Eventually(t, "the owner's pre-checks", func() error { return owner.Linkerd(t, "install", "control-plane").Err() })
	plane := owner.LinkerdApply(t, "install", "control-plane", "--set", "resources.identity.cpu.limit=1000m").Stdout

	t.Run("running a stage again changes nothing", func(t *testing.T) {
		for _, verb := range []string{"install", "upgrade"} {
			if c.Admin.Linkerd(t, verb, "setup").OK() != setup || owner.Linkerd(t, verb, "control-plane").OK() != plane {
				t.Errorf("%s differs from the first install", verb)
			}
		}
		if diff := c.Admin.Linkerd(t, "upgrade", "setup", "--diff").OK() + owner.Linkerd(t, "upgrade", "control-plane", "--diff").OK(); diff != "" {
			t.Errorf("--diff shows:\n%s", diff)
		}
		if surplus := c.Admin.Linkerd(t, "prune").OK(); surplus != "" {
			t.Errorf("prune shows:\n%s", surplus)
		}
	})
	t.Run("the CLI writes nothing but dry runs", func(t *testing.T) {
		before := len(c.Audit(t, harness.Request{User: owner.Name}))
		for _, verb := range []string{"install", "upgrade", "prune", "uninstall"} {
			owner.Linkerd(t, verb, "control-plane").OK()
		}
		for _, request := range c.Audit(t, harness.Request{User: owner.Name})[before:] {
			if request.Verb != "get" && request.Verb != "list" && !strings.Contains(request.URI, "dryRun=All") && !strings.HasSuffix(request.Resource, "reviews") {
				t.Errorf("%+v", request)
			}
		}
	})
	t.Run("a saved setup with another CA is refused", func(t *testing.T) {
		stale := harness.NoCluster(t).Linkerd(t, "install", "setup").OK()
		owner.WithStdin(stale).Linkerd(t, "install", "control-plane", "--from-setup", "-").Fails("another webhook CA")
		if owner.WithStdin(setup).Linkerd(t, "install", "control-plane", "--from-setup", "-").OK() != plane {
			t.Error("the saved setup gives another control plane than the live one")
		}
	})
	t.Run("diff and upgrade see an altered object", func(t *testing.T) {
		owner.Kubectl(t, "-n", "linkerd", "scale", "deploy/linkerd-identity", "--replicas", "0").OK()
		if diff := owner.Linkerd(t, "upgrade", "control-plane", "--diff").OK(); !strings.Contains(diff, "-  replicas: 0\n+  replicas: 1") {
			t.Errorf("--diff shows:\n%s", diff)
		}
		owner.LinkerdApply(t, "upgrade", "control-plane", "--ha")
		if diff := owner.Linkerd(t, "upgrade", "control-plane", "--ha=false", "--diff").OK(); !strings.Contains(diff, "-      topologySpreadConstraints:") {
			t.Errorf("--diff misses a removal:\n%s", diff)
		}
		owner.LinkerdApply(t, "upgrade", "control-plane", "--unset", "highAvailability")
		if pruned := owner.Shell(t, "linkerd prune control-plane | kubectl delete -f -").OK(); strings.Count(pruned, "poddisruptionbudget") != 3 || strings.Count(pruned, "\n") != 3 {
			t.Errorf("prune deleted:\n%s", pruned)
		}
	})
	t.Run("with the record gone, install keeps the CA in use", func(t *testing.T) {
		c.Admin.Kubectl(t, "delete", "clusterrole", "linkerd-linkerd-setup").OK()
		for _, verb := range []string{"upgrade", "prune", "uninstall"} {
			c.Admin.Linkerd(t, verb, "setup").Fails("no usable record")
		}
		if c.Admin.LinkerdApply(t, "install", "setup", "--set", "webhookTimeoutSeconds=3").Stdout != setup {
			t.Error("the setup stage changed")
		}
	})
	t.Run("while the injector is down", func(t *testing.T) { testInjectorDown(t, c) })
}

func testInjectorDown(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, name := range []string{"plain", "labelled", "cert-manager", "spared", "kube-system"} {
		c.Namespace(t, name)
	}
	c.Admin.Kubectl(t, "label", "namespace", "labelled", "linkerd.io/inject=enabled").OK()
	const asks = "annotations: {linkerd.io/inject: enabled}"
	expect := func(refused bool, namespace, metadata string) {
		t.Helper()
		harness.Eventually(t, fmt.Sprintf("refused=%t for {%s} in %s", refused, metadata, namespace), func() error {
			got := c.Admin.WithStdin(pod(namespace, "p", metadata)).Kubectl(t, "create", "--dry-run=server", "-f", "-")
			if refused && strings.Contains(got.Stderr, "failed calling webhook") || !refused && got.Code == 0 {
				return nil
			}
			return fmt.Errorf("%s", got)
		})
	}
	expect(true, "plain", asks)
	expect(true, "plain", "labels: {linkerd.io/inject: ingress}")
	expect(true, "labelled", "")
	expect(false, "plain", "")
	expect(false, "labelled", "annotations: {linkerd.io/inject: disabled}")

	c.Admin.Linkerd(t, "upgrade", "setup", "--fail-closed").Fails("no injector is running")
	c.Admin.LinkerdApply(t, "upgrade", "setup", "--fail-closed", "--exclude-namespaces", "spared", "--skip-checks")
	expect(true, "plain", "")
	for _, namespace := range []string{"kube-system", "cert-manager", "spared"} {
		expect(false, namespace, asks)
	}

	c.Admin.LinkerdApply(t, "upgrade", "setup", "--set", "optInOnly=true")
	expect(false, "plain", "")
	expect(true, "plain", asks)
}

func TestBareInstallIsOneApply(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	first := c.Admin.Linkerd(t, "install", "-o", "json", "--webhook-ca", "controller").OK()
	c.Admin.Apply(t, first, "--server-side")
	if c.Admin.Linkerd(t, "upgrade", "-o", "json").OK() != first {
		t.Error("upgrade differs from the install")
	}
	if surplus := c.Admin.Linkerd(t, "prune").OK(); surplus != "" {
		t.Errorf("prune shows:\n%s", surplus)
	}
	t.Run("a foreign or newer CRD is left alone", func(t *testing.T) {
		for _, edit := range []string{"annotate --overwrite crd serviceprofiles.linkerd.io linkerd.io/version=99.0.0", "label crd serviceprofiles.linkerd.io linkerd.io/stage-"} {
			c.Admin.Kubectl(t, strings.Fields(edit)...).OK()
			for _, verb := range []string{"upgrade", "uninstall"} {
				if got := c.Admin.Linkerd(t, verb); strings.Contains(got.OK(), "kind: CustomResourceDefinition") || !strings.Contains(got.Stderr, "left as it is") {
					t.Errorf("after %q, %s says: %s", edit, verb, got.Stderr)
				}
			}
		}
	})
}
