// Package takeover_test moves a stand-in for upstream Linkerd, which needs none of its images. The packages below it move the real one.
package takeover_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m)) }

const (
	// The stand-in has one value that stops the move.
	accept = "--accept=proxyInit.closeWaitTimeoutSecs"
	start  = "linkerd migrate start --dns-wait=1s --set controller.drainDelay=0s " + accept
	// inventory lists every object that a step may touch, with what a step may change in it.
	inventory = `kubectl get -n linkerd -o 'jsonpath={range .items[*]}{.kind} {.metadata.name} {.metadata.labels} {.data} {.rules} {.spec.selector}{"\n"}{end}' ` +
		"configmaps,secrets,services,deployments,roles,rolebindings,clusterroles,clusterrolebindings,mutatingwebhookconfigurations | grep linkerd"
)

// install returns the trust anchor, which is also the issuer, as upstream's CLI makes it.
func install(t *testing.T, c *harness.Cluster) (anchor string) {
	t.Helper()
	root, err := pki.NewRoot("identity.linkerd.cluster.local", time.Now(), pki.TenYears)
	if err != nil {
		t.Fatal(err)
	}
	key := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(key, root.KeyPEM(), 0o600); err != nil {
		t.Fatal(err)
	}
	c.Admin.Helm(t, "install", "upstream", filepath.Join(harness.Root(t), "test/node/takeover/testdata/upstream"), "-n", "linkerd", "--create-namespace",
		"--set", "image="+harness.BusyboxImage, "--set-literal", "crt="+string(root.CertPEM()), "--set-file", "key="+key).OK()
	// Flux may keep a release's records in another namespace than its objects.
	c.Admin.Shell(t, `kubectl -n linkerd get secrets -l owner=helm -o yaml | sed 's/namespace: linkerd/namespace: default/' | kubectl create -f -
kubectl -n linkerd delete secrets -l owner=helm
helm status -n default upstream
kubectl -n linkerd create poddisruptionbudget linkerd-dst --selector mine=true --max-unavailable 1`).OK()
	c.Admin.Kubectl(t, "-n", "linkerd", "rollout", "status", "deployment", "--timeout=2m").OK()
	return string(root.CertPEM())
}

func TestMove(t *testing.T) {
	c := harness.Node(t)
	admin := c.Admin
	admin.Linkerd(t, "migrate").Fails("holds no upstream Linkerd", "-l")
	anchor := install(t, c)
	// The manual's commands are the ones that check names.
	manual := harness.ReadFile(t, "docs/coming-from-upstream.md")
	next := func(t *testing.T, status, want string) string {
		t.Helper()
		report := checktest.Run(t, admin, "--wait", "1m")
		report.Expect(t, "migration-step", status)
		if len(report.Next) != 1 || report.Next[0] != want || !strings.Contains(manual, want) || report.Success != (status == "warning") {
			t.Fatalf("want the next step %q, as in the manual, got %q after:\n%s", want, report.Next, report)
		}
		return want
	}
	step := func(name string, run func(*testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}

	step("the report", func(t *testing.T) { testReport(t, c) })
	before := admin.Shell(t, inventory).OK()
	step("steps are refused out of order", func(t *testing.T) {
		next(t, "error", "linkerd migrate")
		admin.Linkerd(t, "install").Fails("linkerd migrate")
		admin.Linkerd(t, "migrate", "start").Fails("not safe", "--accept proxyInit.closeWaitTimeoutSecs")
		admin.Linkerd(t, "migrate", "start", accept, "--set", "identityTrustDomain=other.local").Fails("cannot change")
		admin.Linkerd(t, "migrate", "start", accept, "--set", "viz=true").Fails("afterwards")
		admin.Linkerd(t, "migrate", "switch").Fails("linkerd migrate start | sh")
		admin.Linkerd(t, "migrate", "--back").Fails("no move is under way")
	})
	step("going back leaves nothing", func(t *testing.T) {
		script := admin.Shell(t, start).OK()
		admin.WithStdin(script).Run(t, "sh").OK()
		admin.Linkerd(t, "migrate", "finish").Fails("linkerd migrate switch | sh")
		// Accepting a risk does not accept a later one of the same name.
		admin.Kubectl(t, "annotate", "namespace", "shop", "config.linkerd.io/first=1").OK()
		admin.Shell(t, "linkerd migrate start --accept annotations | sh; linkerd migrate").OK()
		admin.Kubectl(t, "annotate", "namespace", "shop", "config.linkerd.io/second=1").OK()
		admin.Linkerd(t, "migrate", "switch").Fails("[annotations] Namespace shop: config.linkerd.io/second")
		admin.Kubectl(t, "annotate", "namespace", "shop", "config.linkerd.io/first-", "config.linkerd.io/second-").OK()
		for _, command := range []string{"upgrade", "prune", "uninstall"} {
			admin.Linkerd(t, command).Fails("under way")
		}
		admin.WithStdin(harness.ReadFile(t, "examples/hello.yaml")).Linkerd(t, "inject", "--manual", "-").Fails("under way")
		admin.Shell(t, next(t, "warning", "linkerd migrate switch | sh")).OK()
		admin.WithStdin(script).Run(t, "sh").Fails("has been modified")
		// A failed bridge is the likeliest reason to go back.
		admin.Kubectl(t, "-n", "linkerd", "scale", "deployment", "-l", "linkerd.io/migration", "--replicas=0").OK()
		admin.Shell(t, "linkerd migrate --back | sh").OK()
		if after := admin.Shell(t, inventory).OK(); after != before {
			t.Errorf("the cluster had\n%s\nand has\n%s", before, after)
		}
	})
	step("a reverted Service stops the last step", func(t *testing.T) {
		admin.Shell(t, start+" | sh; linkerd migrate switch | sh").OK()
		admin.Kubectl(t, "-n", "linkerd", "set", "selector", "service/linkerd-policy", "linkerd.io/control-plane-component=destination").OK()
		admin.Linkerd(t, "migrate", "finish").Fails("[soak]")
		admin.Linkerd(t, "migrate", "finish", "--accept=soak").Fails("cannot be undone", "linkerd-policy")
		checktest.Follow(t, admin, checktest.Run(t, admin, "--wait", "0").Expect(t, "migration-bridge", "error", "linkerd-policy"))
	})
	step("an interrupted last step is repeated", func(t *testing.T) {
		script := admin.Shell(t, strings.TrimSuffix(next(t, "warning", "linkerd migrate finish | sh"), " | sh")+" --accept=soak").OK()
		// Upstream's control plane is gone at this point, and ours is not there yet.
		half, _, found := strings.Cut(script, "# This is the ordinary install")
		if !found {
			t.Fatal("the script has no such part")
		}
		admin.WithStdin(half+"}").Run(t, "sh").OK()
		admin.Linkerd(t, "migrate", "--back").Fails("no way back")
		admin.Shell(t, next(t, "error", "linkerd migrate finish | sh")).OK()
	})
	step("the result is an ordinary install", func(t *testing.T) {
		admin.Helm(t, "uninstall", "-n", "default", "upstream").Fails("not found")
		admin.Kubectl(t, "-n", "linkerd", "get", "poddisruptionbudget", "linkerd-dst").OK()
		admin.Linkerd(t, "migrate", "finish").Fails("is finished")
		checktest.Follow(t, admin, checktest.Run(t, admin, "--wait", "1m").Expect(t, "migration-leftovers", "warning", "sh.helm.release", "linkerd-policy"))
		if result := checktest.Green(t, admin).Find("migration-leftovers"); result.ID != "" {
			t.Errorf("got %+v", result)
		}
		left := admin.Shell(t, inventory).OK()
		for _, trace := range []string{"bridge", "Helm", "key.pem", "linkerdVersion", "webhook-config"} {
			if strings.Contains(left, trace) {
				t.Errorf("%q is still in the cluster", trace)
			}
		}
		if roots := admin.Kubectl(t, "-n", "linkerd", "get", "cm/linkerd-identity-trust-roots", "-o", `jsonpath={.data.ca-bundle\.crt}`).OK(); roots != anchor {
			t.Errorf("the trust anchor has changed to\n%s", roots)
		}
		if upgraded := admin.Linkerd(t, "upgrade").OK(); !strings.Contains(upgraded, "2h0m0s") {
			t.Error("an upgrade does not keep upstream's issuanceLifetime")
		}
	})
}
