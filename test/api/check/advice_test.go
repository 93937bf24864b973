package check_test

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

// deletesNothing fails the test if a fix would remove an object.
func deletesNothing(t *testing.T, result checktest.Result) checktest.Result {
	t.Helper()
	if fix := strings.Join(result.Fix, "\n"); strings.Contains(fix, " delete ") || strings.Contains(fix, "uninstall") {
		t.Fatalf("the fix of %s deletes:\n%s", result.ID, fix)
	}
	return result
}

// followRefusal runs the fix with which an install is refused.
func followRefusal(t *testing.T, admin *harness.User, args ...string) {
	t.Helper()
	_, rest, _ := strings.Cut(admin.Linkerd(t, args...).Fails("pre-overlap").Stderr, "fix: ")
	fix, _, _ := strings.Cut(rest, "see: ")
	checktest.Follow(t, admin, deletesNothing(t, checktest.Result{ID: "pre-overlap", Fix: []string{fix}}))
}

func pemFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.pem")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAdviceDoesNoHarm(t *testing.T) {
	t.Parallel()
	c := start(t)
	admin := c.Admin
	for _, namespace := range []string{"a", "b", "c", "theirs"} {
		c.Namespace(t, namespace)
	}
	step := inOrder(t)

	step("beside upstream, its webhook only lets go of our namespaces", func(t *testing.T) {
		admin.Apply(t, strings.Replace(upstreamInjector, "matchLabels: {kubernetes.io/metadata.name: theirs}",
			"matchExpressions: [{key: own-rule, operator: DoesNotExist}]", 1))
		scoped := []string{"install", "setup", "-l", "first", "--data-plane-namespaces", "a"}
		followRefusal(t, admin, scoped...)
		admin.LinkerdApply(t, scoped...)
		if left := admin.WithStdin(upstreamInjector).Kubectl(t, "get", "-f", "-", "-o", "yaml").OK(); !strings.Contains(left, "- key: own-rule") {
			t.Errorf("upstream's own selector is lost:\n%s", left)
		}
		admin.WithStdin(upstreamInjector).Kubectl(t, "delete", "-f", "-").OK()
	})
	step("a cluster-wide mesh leaves out a scoped one, and keeps its flags", func(t *testing.T) {
		followRefusal(t, admin, "install", "setup", "--exclude-namespaces", "theirs", "--set", "optInOnly=true,webhookTimeoutSeconds=7")
		checktest.Green(t, admin, "setup")
	})
	step("a scoped mesh is let in by a cluster-wide one", func(t *testing.T) {
		scoped := []string{"install", "setup", "-l", "second", "--data-plane-namespaces", "b"}
		followRefusal(t, admin, scoped...)
		admin.LinkerdApply(t, scoped...)
		overlap := checktest.Run(t, admin, "pre", "-l", "third").Expect(t, "pre-overlap", "error")
		checktest.Follow(t, admin, deletesNothing(t, overlap).With("NAMESPACES", "c"))
		for _, namespace := range []string{"linkerd", "first", "second", "third"} {
			checktest.Green(t, admin, "pre", "setup", "-l", namespace).Expect(t, "pre-overlap", "success")
		}
	})
	step("a lost or corrupt record comes back with every choice", func(t *testing.T) {
		const webhooks = "kubectl get " + mutating + " -o jsonpath={.webhooks}"
		const record = "clusterrole linkerd-linkerd-setup"
		before := admin.Shell(t, webhooks).OK()
		if !strings.Contains(before, `"timeoutSeconds":7`) || !strings.Contains(before, `"theirs"`) {
			t.Fatalf("the earlier fixes dropped a choice: %s", before)
		}
		for _, damage := range []string{"delete " + record, "annotate --overwrite " + record + " linkerd.io/setup={"} {
			admin.Shell(t, "kubectl "+damage).OK()
			checktest.Follow(t, admin, deletesNothing(t, checktest.Run(t, admin, "setup").Expect(t, "setup-record", "error")))
			if after := admin.Shell(t, webhooks).OK(); after != before {
				t.Fatalf("after %s the webhooks went from\n%s\nto\n%s", damage, before, after)
			}
		}
	})
	step("the user's own expired issuer", func(t *testing.T) { ownIssuerExpires(t, c) })
	step("a Secret of the wrong type keeps its key", func(t *testing.T) {
		const get = "kubectl get -n linkerd secret linkerd-webhook-ca"
		before := admin.Shell(t, get+" -o jsonpath={.data}").OK()
		admin.Shell(t, get+" -o json | sed 's|Opaque|kubernetes.io/tls|' | kubectl replace --force -f -").OK()
		checktest.Follow(t, admin, checktest.Run(t, admin, "control-plane", "--wait", "0").Expect(t, "control-plane-drift", "error", "type"))
		checktest.Run(t, admin, "control-plane", "--wait", "0").Expect(t, "control-plane-drift", "success")
		if admin.Shell(t, get+" -o jsonpath={.data}").OK() != before {
			t.Error("the CA was replaced")
		}
	})
	step("a newer record is named, and never replaced", func(t *testing.T) {
		const newer = ` -o json | sed -E 's/(\\"format\\": ?)1/\12/' | kubectl replace -f -`
		for _, test := range []struct{ object, id string }{
			{"configmap linkerd-config", "control-plane-record"}, {"clusterrole linkerd-linkerd-setup", "setup-record"},
		} {
			admin.Shell(t, "kubectl get -n linkerd "+test.object+newer).OK()
			result := checktest.Run(t, admin).Expect(t, test.id, "error", "this CLI is too old")
			if strings.Join(result.Fix, "") != "linkerd version" {
				t.Errorf("the fix is %q", result.Fix)
			}
		}
		deletesNothing(t, checktest.Run(t, admin, "pre", "-l", "fourth").Expect(t, "pre-overlap", "error", "its scope is unknown"))
		// Without its webhook, only the record shows that the control plane is there.
		admin.Kubectl(t, "delete", "mutatingwebhookconfiguration", "linkerd-linkerd-proxy-injector").OK()
		checktest.Run(t, admin, "pre", "-l", "fourth").Expect(t, "pre-overlap", "error", "namespace linkerd may cover the same namespaces")
	})
}

func ownIssuerExpires(t *testing.T, c *harness.Cluster) {
	admin := c.Admin
	root := newCA(t, 10*day, 400*day)
	issuer, err := root.NewIssuer("issuer", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	cert, key := pemFile(t, issuer.CertPEM()), pemFile(t, issuer.KeyPEM())
	admin.LinkerdApply(t, "install", "control-plane", "--identity-trust-anchors-file", pemFile(t, pki.EncodeCerts(root.Cert)),
		"--identity-issuer-certificate-file", cert, "--identity-issuer-key-file", key)
	admin.Shell(t, putCA("linkerd-identity-issuer", newCA(t, 2*day, day))).OK()
	expired := checktest.Run(t, admin, "control-plane").Expect(t, "identity-issuer", "error", "expired on")
	checktest.Follow(t, admin, expired.With("NEW_ISSUER_CERT", cert).With("NEW_ISSUER_KEY", key))
	checktest.Run(t, admin, "control-plane", "--wait", "0").Expect(t, "identity-issuer", "success")
}
