package check_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

func TestHelmInstallInControllerMode(t *testing.T) {
	t.Parallel()
	for _, major := range []int{3, 4} {
		t.Run(fmt.Sprint("Helm ", major), func(t *testing.T) {
			t.Parallel()
			c := start(t)
			if major == 4 {
				c.UseHelm4(t)
			}
			testHelmInstall(t, c, major == 4)
		})
	}
}

func testHelmInstall(t *testing.T, c *harness.Cluster, serverSide bool) {
	// A test's own upgrades need this flag only where they change who writes a key.
	force := ""
	if serverSide {
		force = " --force-conflicts"
	}
	charts := "cd " + harness.Root(t) + "\n"
	c.Admin.Shell(t, charts+"helm install crds charts/crds\nhelm install mesh-setup charts/setup").OK()
	checktest.Green(t, c.Admin, "setup").Expect(t, "setup-ca-bundle", "skipped", "comes with the control plane")
	c.Admin.Shell(t, charts+"helm install mesh charts/control-plane -n linkerd").OK()
	c.StartController(t, harness.ControllerSpec{Subcommand: "identity", Namespace: "linkerd", ServiceAccount: "linkerd-identity"})
	startInjector(t, c, "linkerd")
	checktest.Green(t, c.Admin)
	checktest.Green(t, c.OwnerOf(t, "linkerd")).Expect(t, "webhook-injects", "success")

	c.Admin.Shell(t, "kubectl delete "+validating+"\nkubectl delete -n linkerd service linkerd-destination").OK()
	report := checktest.Run(t, c.Admin)
	for _, result := range []checktest.Result{
		report.Expect(t, "setup-objects", "error", "helm upgrade mesh-setup charts/setup -n default"),
		report.Expect(t, "control-plane-objects", "error", "helm upgrade mesh charts/control-plane -n linkerd"),
	} {
		c.Admin.Shell(t, charts+strings.Join(result.Fix, "\n")).OK()
	}
	checktest.Green(t, c.Admin)

	t.Run("the advice undoes an edit", func(t *testing.T) {
		c.Admin.Shell(t, jsonPatch("clusterrole/linkerd-linkerd-destination", "replace", "/rules/0/verbs", `["list"]`)).OK()
		edited := checktest.Await(t, c.Admin, "setup-drift", "error", "--reset-then-reuse-values"+force, "setup").Find("setup-drift")
		if serverSide {
			c.Admin.Shell(t, charts+strings.ReplaceAll(edited.Fix[0], force, "")).Fails("conflict")
		}
		followWith(t, c, edited.Fix, nil)
		checktest.Green(t, c.Admin, "setup")
	})
	t.Run("a lost record comes back through Helm", func(t *testing.T) {
		for _, lost := range [][2]string{
			{"clusterrole/linkerd-linkerd-setup", "setup-record"}, {"configmap/linkerd-config", "control-plane-record"},
		} {
			c.Admin.Kubectl(t, "delete", "-n", "linkerd", lost[0]).OK()
			followWith(t, c, checktest.Run(t, c.Admin).Expect(t, lost[1], "error", "helm upgrade mesh").Fix, nil)
		}
		checktest.Green(t, c.Admin)
	})
	t.Run("the advice rotates the trust anchor", func(t *testing.T) { rotateAnchorUnderHelm(t, c) })
	t.Run("the advice rotates a webhook CA of the user's", func(t *testing.T) { rotateCAUnderHelm(t, c, force) })
	t.Run("the advice publishes an external issuer's next root", func(t *testing.T) { publishRootUnderHelm(t, c) })
	t.Run("the advice corrects a value that only the CLI refuses", func(t *testing.T) {
		const misspelt = `podMutations=[{"apiVersion":"legion.planet.com/v1alpha1","kind":"PodMutation","metadata":{"name":"m"},` +
			`"spec":{"template":{"spec":{"contaners":[]}}}}]`
		followWith(t, c, []string{"helm upgrade mesh charts/control-plane -n linkerd --reuse-values --set-json '" + misspelt + "'"}, nil)
		invalid := checktest.Run(t, c.Admin, "--wait", "0").Expect(t, "pod-mutations", "error", "contaners")
		followWith(t, c, []string{invalid.Fix[0] + " --set-json 'podMutations=[]'"}, nil)
		checktest.Green(t, c.Admin)
	})
	t.Run("the advice widens a scope only as asked", func(t *testing.T) { keepScopeUnderHelm(t, c) })
}

// followWith runs a result's commands from the checkout, with a file in place of each placeholder.
func followWith(t *testing.T, c *harness.Cluster, commands []string, files map[string][]byte) {
	t.Helper()
	script := strings.Join(commands, "\n")
	for placeholder, content := range files {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		script = strings.ReplaceAll(script, "="+placeholder, "="+path)
	}
	c.Admin.WithEnv("ROOT="+harness.Root(t)).Shell(t, `cd "$ROOT"; `+script).OK()
}

// longLived is more than the controllers give a certificate, and less than the tests give their own.
const longLived = "--min-cert-lifetime=100000h"

func rotateAnchorUnderHelm(t *testing.T, c *harness.Cluster) {
	secret, err := c.Admin.Client.CoreV1().Secrets("linkerd").Get(t.Context(), names.IssuerSecret, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	oldRoots, err := pki.ParseCerts(secret.Data[names.CABundleKey])
	if err != nil {
		t.Fatal(err)
	}
	// Certificates are dated to the second, and the newer root is the one that is coming.
	made := time.Now().Add(time.Second)
	root, err := pki.NewRoot(oldRoots[0].Subject.CommonName, made, 2*pki.TenYears)
	if err != nil {
		t.Fatal(err)
	}
	issuer, err := root.NewIssuer("issuer", made)
	if err != nil {
		t.Fatal(err)
	}
	files := map[string][]byte{
		"OLD_AND_NEW_ROOTS": pki.EncodeCerts(oldRoots[0], root.Cert), "NEW_ROOT": root.CertPEM(),
		"PRESENT_ISSUER_CERT": secret.Data["tls.crt"], "PRESENT_ISSUER_KEY": secret.Data["tls.key"],
		"NEW_ISSUER_CERT": issuer.CertPEM(), "NEW_ISSUER_KEY": issuer.KeyPEM(),
	}
	followWith(t, c, checktest.Await(t, c.Admin, "identity-anchors", "error", "sooner than", longLived).Find("identity-anchors").Fix, files)
	for _, step := range []string{"switch to the new one", "retire it"} {
		followWith(t, c, checktest.Await(t, c.Admin, "anchor-rotation", "warning", step).Find("anchor-rotation").Fix, files)
	}
	checktest.Green(t, c.Admin)
	checktest.Run(t, c.Admin, "--wait", "0", longLived).Expect(t, "identity-anchors", "success")
}

func rotateCAUnderHelm(t *testing.T, c *harness.Cluster, force string) {
	old, next := newCA(t, 0, 400*day), newCA(t, 0, 2*pki.TenYears)
	files := map[string][]byte{
		"OLD_CERT": old.CertPEM(), "OLD_KEY": old.KeyPEM(), "NEW_CA_CERT": next.CertPEM(), "NEW_CA_KEY": next.KeyPEM(),
		"NEW_AND_OLD_CAS": pki.EncodeCerts(next.Cert, old.Cert),
	}
	followWith(t, c, []string{
		"helm upgrade mesh-setup charts/setup --set webhookCA=generated" + force +
			" --set-file pki.caBundle=OLD_CERT,pki.handOff.crt=OLD_CERT,pki.handOff.key=OLD_KEY",
		"helm upgrade mesh charts/control-plane -n linkerd --reuse-values --set webhookCA=generated" + force +
			" --set-file pki.webhookCA.crt=OLD_CERT,pki.webhookCA.key=OLD_KEY",
	}, files)
	checktest.Green(t, c.Admin)
	followWith(t, c, checktest.Await(t, c.Admin, "setup-ca-bundle", "error", "sooner than", longLived).Find("setup-ca-bundle").Fix, files)
	followWith(t, c, checktest.Await(t, c.Admin, "ca-rotation", "warning", "retires it").Find("ca-rotation").Fix, files)
	checktest.Green(t, c.Admin, longLived)
}

func publishRootUnderHelm(t *testing.T, c *harness.Cluster) {
	old, next := newCA(t, day, 400*day), newCA(t, 0, 2*pki.TenYears)
	files := map[string][]byte{"OLD_ROOT": old.CertPEM(), "OLD_AND_NEW_ROOTS": pki.EncodeCerts(old.Cert, next.Cert)}
	followWith(t, c, []string{
		"helm upgrade mesh charts/control-plane -n linkerd --reuse-values --set identity.externalIssuer=true " +
			"--set-string pki.trustAnchors=,pki.issuer.crt=,pki.issuer.key= --set-file identity.trustAnchorsPEM=OLD_ROOT",
		"kubectl delete secret -n linkerd --ignore-not-found " + names.IssuerSecret,
		"kubectl create secret generic -n linkerd " + names.IssuerSecret,
		putCA(names.IssuerSecret, old),
	}, files)
	followWith(t, c, checktest.Await(t, c.Admin, "identity-anchors", "error", "sooner than", longLived).Find("identity-anchors").Fix, files)
	published := c.Admin.Kubectl(t, "get", "configmap", "-n", "linkerd", names.TrustRootsConfigMap, "-o", `jsonpath={.data.ca-bundle\.crt}`).OK()
	if roots, err := pki.ParseCerts([]byte(published)); err != nil || !pki.Contains(roots, old.Cert) || !pki.Contains(roots, next.Cert) {
		t.Errorf("the published roots are not the old and the new: %v\n%s", err, published)
	}
	checktest.Green(t, c.Admin)
}

func keepScopeUnderHelm(t *testing.T, c *harness.Cluster) {
	c.Namespace(t, "a")
	c.Namespace(t, "b")
	followWith(t, c, []string{"helm upgrade mesh-setup charts/setup --reuse-values --set 'scope=namespaces,dataPlaneNamespaces={a}'"}, nil)
	c.Admin.Shell(t, `kubectl get clusterrole linkerd-linkerd-setup -o json | sed -E 's/(\\"choices\\": \{)/\1\\"unknown\\": 1,/' | kubectl replace -f -`).OK()
	followWith(t, c, checktest.Await(t, c.Admin, "setup-objects", "error", "stored choices", "setup").Find("setup-objects").Fix, nil)
	checktest.Green(t, c.Admin, "setup")

	outside := checktest.Await(t, c.Admin, "data-plane-scope", "warning", "outside the scope", "data-plane", "-n", "b").Find("data-plane-scope")
	followWith(t, c, outside.Fix, nil)
	checktest.Await(t, c.Admin, "data-plane-scope", "success", "", "data-plane", "-n", "a")
	checktest.Await(t, c.Admin, "data-plane-scope", "success", "", "data-plane", "-n", "b")
}
