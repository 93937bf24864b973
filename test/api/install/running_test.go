package install_test

import (
	"path/filepath"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

func TestCommandsOnARunningMesh(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	admin := c.Admin
	for _, namespace := range []string{"shop", "idle"} {
		c.Namespace(t, namespace)
	}
	admin.LinkerdApply(t, "install", "setup", "--set", "optInOnly=true")
	admin.LinkerdApply(t, "install", "control-plane")
	// A pod that already has its proxy needs no injector.
	job := strings.Replace(pod("shop", "report", ""), "spec: {", "spec: {restartPolicy: Never, ", 1)
	manifest := admin.WithStdin(job).Linkerd(t, "inject", "--manual", "-").OK()
	admin.Apply(t, manifest)
	setStatus(t, admin, `{"running": {}}`)

	t.Run("a narrower scope is refused", func(t *testing.T) { testNarrowing(t, admin) })
	t.Run("clusterNetworks names what it leaves out", func(t *testing.T) {
		admin.Kubectl(t, "-n", "shop", "create", "service", "clusterip", "web", "--tcp", "80").OK()
		for networks, want := range map[string]string{
			"10.244.0.0/16": "Service shop/web", "192.168.0.0/16": "pod shop/report (10.244.0.9)", "10.0.0.0/8": "",
		} {
			got := admin.Linkerd(t, "upgrade", "control-plane", "--set", "clusterNetworks="+networks, "--skip-checks")
			if got.OK(); strings.Contains(got.Stderr, "Warning") != (want != "") || !strings.Contains(got.Stderr, want) {
				t.Errorf("with %s: %s", networks, got.Stderr)
			}
		}
	})
	t.Run("clusterNetworks names what it gains", func(t *testing.T) {
		admin.LinkerdApply(t, "upgrade", "control-plane", "--set", "clusterNetworks=10.244.0.0/16", "--skip-checks")
		got := admin.LinkerdApply(t, "upgrade", "control-plane", "--unset", "clusterNetworks")
		if !strings.Contains(got.Stderr, "Service shop/web") {
			t.Errorf("got %s", got.Stderr)
		}
	})
	t.Run("a saved upgrade is seen to be stale", func(t *testing.T) {
		operator := admin.WithEnv("SAVED=" + filepath.Join(t.TempDir(), "upgrade.yaml"))
		if got := operator.Shell(t, `linkerd upgrade control-plane --ha > "$SAVED"`); !strings.Contains(got.Stderr, "undoes any upgrade") {
			t.Errorf("got %s", got)
		}
		const compare = `linkerd upgrade control-plane --ha | cmp - "$SAVED"`
		operator.Shell(t, compare).OK()
		admin.LinkerdApply(t, "upgrade", "control-plane", "--proxy-log-level", "debug")
		if got := operator.Shell(t, compare); got.Code == 0 || !strings.Contains(got.Stdout, "differ") {
			t.Errorf("got %s", got)
		}
	})
	t.Run("the advice renews a manual sidecar, and a finished pod blocks no rotation", func(t *testing.T) {
		admin.LinkerdApply(t, "upgrade", "control-plane", "--rotate-anchor")
		const renew = "linkerd uninject FILE | linkerd inject --manual -"
		admin.Linkerd(t, "upgrade", "control-plane", "--switch-anchor").Fails("does not trust the new issuer", renew)
		renewed := admin.WithStdin(manifest).Shell(t, strings.Replace(renew, "FILE", "-", 1)).OK()
		admin.WithStdin(renewed).Kubectl(t, "replace", "--force", "-f", "-").OK()
		setStatus(t, admin, `{"running": {}}`)
		admin.LinkerdApply(t, "upgrade", "control-plane", "--switch-anchor")
		admin.Linkerd(t, "upgrade", "control-plane", "--retire-anchor").Fails("did not show its certificate")
		setStatus(t, admin, `{"terminated": {"exitCode": 0}}`)
		admin.Linkerd(t, "upgrade", "control-plane", "--retire-anchor").OK()
	})
	t.Run("a newer release's control plane is left whole", func(t *testing.T) {
		admin.LinkerdApply(t, "install", "setup", "-l", "newer", "--data-plane-namespaces=", "--skip-checks")
		admin.Shell(t, `kubectl get clusterrole linkerd-newer-setup -o json | sed 's/format\\": 1/format\\": 2/' | `+
			`kubectl replace -f -`).OK()
		for _, command := range []string{"install setup --force", "upgrade setup --force", "prune setup", "uninstall --force"} {
			admin.Linkerd(t, append(strings.Fields(command), "-l", "newer")...).Fails("newer release")
		}
		if got := admin.Linkerd(t, "uninstall", "--force"); strings.Contains(got.OK(), "CustomResourceDefinition") {
			t.Errorf("the CRD that the other control plane needs would be deleted: %s", got.Stderr)
		}
	})
}

// setStatus reports the pod as a kubelet would, with its own container in a state.
func setStatus(t *testing.T, admin *harness.User, state string) {
	t.Helper()
	admin.Kubectl(t, "-n", "shop", "patch", "pod", "report", "--subresource=status", "--type=merge", "-p", `{"status": {"phase": "Running",
		"podIP": "10.244.0.9", "podIPs": [{"ip": "10.244.0.9"}], "containerStatuses": [{"name": "app", "state": `+state+`}]}}`).OK()
}

func testNarrowing(t *testing.T, admin *harness.User) {
	const refusal = "leaves out shop, where 1 meshed pods run"
	for _, command := range []string{
		"upgrade --exclude-namespaces shop", "upgrade setup --data-plane-namespaces idle",
		"upgrade setup --set scope=lockdown --skip-checks",
		"install --data-plane-namespaces idle", "install setup --control-plane-namespaces linkerd=idle",
		"upgrade setup --webhook-ca controller --exclude-namespaces shop",
	} {
		if got := admin.Linkerd(t, strings.Fields(command)...).Fails(refusal, "--force",
			"pod/report -o yaml | linkerd uninject"); got.Stdout != "" {
			t.Errorf("%s is refused, yet prints manifests", command)
		}
	}
	forced := admin.Linkerd(t, "upgrade", "setup", "--exclude-namespaces", "shop", "--force")
	if forced.OK() == "" || !strings.Contains(forced.Stderr, "Warning") {
		t.Errorf("with --force: %s", forced.Stderr)
	}
	admin.Linkerd(t, "upgrade", "setup", "--exclude-namespaces", "idle").OK()
	admin.Linkerd(t, "upgrade", "setup", "--data-plane-namespaces", "shop").OK()

	admin.Kubectl(t, "delete", "clusterrole", "linkerd-linkerd-setup").OK()
	admin.Linkerd(t, "install", "setup").Fails("--set optInOnly=true")
	admin.Linkerd(t, "install", "setup", "--set", "optInOnly=true", "--exclude-namespaces", "shop").Fails(refusal)
	admin.LinkerdApply(t, "install", "setup", "--set", "optInOnly=true")
}
