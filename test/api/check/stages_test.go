package check_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/pki"
	"example.com/linkerd/internal/version"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

func expectNext(t *testing.T, report checktest.Report, command string) {
	t.Helper()
	if len(report.Next) == 0 || !strings.HasPrefix(report.Next[0], command) {
		t.Fatalf("next is %q, want %q, after:\n%s", report.Next, command, report)
	}
}

// The steps share one cluster, and each leaves it as the next expects.
func TestCheckLeadsThroughAnInstall(t *testing.T) {
	t.Parallel()
	c := start(t)
	admin := c.Admin
	step := inOrder(t)

	step("an empty cluster passes pre and nothing else", func(t *testing.T) {
		expectNext(t, checktest.Green(t, admin, "pre"), "linkerd install setup -l linkerd")
		checktest.Green(t, admin, "--pre").Expect(t, "pre-permissions", "success")
		report := checktest.Run(t, admin)
		report.Expect(t, "setup-record", "error", "no setup stage")
		report.Expect(t, "webhook-injects", "skipped", "needs setup-record")
		expectNext(t, report, "linkerd install setup -l linkerd")
		checktest.Run(t, admin, "--crds").Expect(t, "setup-crds", "error")
		checktest.Run(t, admin, "cni").Expect(t, "cni-objects", "error", "linkerd install cni")
	})
	step("creating roles is not enough without what they grant", func(t *testing.T) {
		admin.Shell(t, "kubectl create clusterrole creator --verb get,create,patch --resource '*.*'").OK()
		creator := c.User(t, "creator", harness.Grant{ClusterRole: "creator"})
		checktest.Run(t, creator, "pre").Expect(t, "pre-permissions", "error", "not currently held", "grants what you do not hold yourself: list pods")
		if run := creator.Linkerd(t, "install", "setup").Fails("pre-permissions"); run.Stdout != "" {
			t.Errorf("a refused install printed:\n%s", run.Stdout)
		}
	})
	step("upstream's injector is in the way only where its scope overlaps", func(t *testing.T) {
		c.Namespace(t, "theirs")
		c.Namespace(t, "ours")
		admin.Apply(t, upstreamInjector)
		checktest.Run(t, admin, "pre").Expect(t, "pre-overlap", "error", "linkerd-proxy-injector-webhook-config", "namespace theirs")
		admin.Linkerd(t, "install", "setup", "--data-plane-namespaces", "theirs").Fails("linkerd-proxy-injector-webhook-config")
		admin.Linkerd(t, "install", "setup", "--data-plane-namespaces", "ours").OK()
		admin.WithStdin(upstreamInjector).Kubectl(t, "delete", "-f", "-").OK()
		admin.Kubectl(t, "create", "configmap", "-n", "theirs", "linkerd-config", "--from-literal", "values=x").OK()
		checktest.Run(t, admin, "pre", "-l", "theirs").Expect(t, "pre-overlap", "error", "holds another Linkerd")
	})
	step("setup is refused what it cannot apply", func(t *testing.T) {
		admin.Linkerd(t, "install", "setup", "--data-plane-namespaces", "absent").Fails("kubectl create namespace absent")
		admin.Linkerd(t, "install", "setup", "--fail-closed").Fails("pre-fail-closed")
	})
	step("after setup the owner is next", func(t *testing.T) {
		checktest.Follow(t, admin, checktest.Run(t, admin).Find("setup-record"))
		checktest.Green(t, admin, "config")
		checktest.Green(t, admin, "pre", "setup").Expect(t, "pre-overlap", "success")
		owner := c.OwnerOf(t, "linkerd")
		checktest.Green(t, owner, "setup").Expect(t, "setup-objects", "skipped", "could not verify")
		report := checktest.Green(t, owner, "pre")
		report.Expect(t, "pre-permissions", "success")
		expectNext(t, report, "linkerd install control-plane")
		checktest.Run(t, c.User(t, "viewer", harness.ViewerOf("linkerd")), "pre").Expect(t, "pre-permissions", "error", `cannot create resource "deployments"`)
		owner.Kubectl(t, "create", "secret", "generic", "-n", "linkerd", "linkerd-identity-issuer").OK()
		report = checktest.Run(t, owner)
		report.Expect(t, "control-plane-record", "error", "no control plane is installed")
		owner.Kubectl(t, "delete", "secret", "-n", "linkerd", "linkerd-identity-issuer").OK()
		expectNext(t, report, "linkerd install control-plane")
		checktest.Follow(t, owner, report.Find("control-plane-record"))
	})
	step("pods that are ready do not pass for an injector that cannot be reached", func(t *testing.T) {
		checktest.Await(t, admin, "control-plane-pods", "success", "", "control-plane")
		checktest.Await(t, admin, "webhook-injects", "error", "cannot reach it", "control-plane").Expect(t, "control-plane-pods", "success")
		admin.Shell(t, "kubectl patch "+mutating+` -p '{"webhooks":[{"name":"probe.proxy-injector.linkerd.io","failurePolicy":"Ignore"}]}'`).OK()
		checktest.Follow(t, admin, checktest.Await(t, admin, "webhook-injects", "error", "came back without one", "control-plane").Find("webhook-injects"))
	})
	startInjector(t, c, "linkerd")
	step("a healthy install is green for everyone", func(t *testing.T) {
		for _, user := range []*harness.User{admin, c.OwnerOf(t, "linkerd")} {
			checktest.Green(t, user).Expect(t, "webhook-injects", "success")
		}
		expectNext(t, checktest.Green(t, admin), "linkerd inject")
		checktest.Green(t, c.User(t, "viewer")).Expect(t, "webhook-injects", "skipped", "could not verify")
		checktest.Green(t, admin, "--proxy").Expect(t, "data-plane-injected", "success")
		checktest.Run(t, admin, "data-plane", "-n", "absent").Expect(t, "data-plane-scope", "error", "does not exist")
	})
	step("check changes nothing", func(t *testing.T) {
		checktest.Green(t, c.User(t, "audited", harness.Grant{ClusterRole: "cluster-admin"}))
		requests := c.Audit(t, harness.Request{User: "audited"})
		for _, request := range requests {
			if !slices.Contains([]string{"get", "list"}, request.Verb) && !strings.Contains(request.URI, "dryRun=All") && request.Resource != "pods/portforward" {
				t.Errorf("check made the request %+v", request)
			}
		}
		if len(requests) == 0 {
			t.Error("no request was logged")
		}
	})
	step("another's exclusions and labels are no alarm", func(t *testing.T) {
		admin.Shell(t, jsonPatch(mutating, "add", "/webhooks/0/namespaceSelector/matchExpressions/-", `{"key":"control-plane","operator":"DoesNotExist"}`)+
			"\nkubectl label -n linkerd deployment --all team=mesh\nkubectl set env -n linkerd deployment/linkerd-identity GODEBUG=gctrace=1").OK()
		checktest.Green(t, admin)
	})
	step("the fix addresses the cluster that was checked", func(t *testing.T) {
		checktest.Run(t, admin, "setup", "-l", "other", "--kubeconfig", admin.Kubeconfig).
			Expect(t, "setup-record", "error", "linkerd --kubeconfig "+admin.Kubeconfig+" install setup", "| kubectl --kubeconfig "+admin.Kubeconfig+" apply")
	})
	step("lifetimes and versions are held to what the user asks", func(t *testing.T) {
		report := checktest.Run(t, admin, "--min-cert-lifetime", "100000h")
		report.Expect(t, "setup-ca-bundle", "error", "--min-cert-lifetime")
		report.Expect(t, "identity-anchors", "error", "--rotate-anchor")
		checktest.Green(t, admin, "--min-cert-lifetime", "8760h", "--expected-version", "v"+version.String())
		if report = checktest.Run(t, admin, "--expected-version", "9.0.0"); !report.Success {
			t.Errorf("a warning failed the run:\n%s", report)
		}
		if checktest.Run(t, admin, "--expected-version", "9.0.0", "--fail-on-warning").Success {
			t.Error("--fail-on-warning let a warning pass")
		}
	})
	step("each step of a CA rotation names the next", func(t *testing.T) {
		admin.LinkerdApply(t, "upgrade", "setup", "--rotate-ca")
		report := checktest.Run(t, admin)
		expectNext(t, report, "linkerd upgrade control-plane")
		checktest.Follow(t, admin, report.Expect(t, "ca-rotation", "warning"))
		report = checktest.Run(t, c.OwnerOf(t, "linkerd"))
		if report.Expect(t, "ca-rotation", "warning", "upgrade setup -l linkerd --retire-ca"); !report.Success {
			t.Errorf("a rotation failed the run:\n%s", report)
		}
	})
	step("an HA install is told to fail closed", func(t *testing.T) {
		admin.LinkerdApply(t, "upgrade", "control-plane", "--ha")
		checktest.Follow(t, admin, checktest.Run(t, admin).Expect(t, "webhook-fail-closed", "warning", "upgrade setup -l linkerd --ha"))
		checktest.Run(t, admin).Expect(t, "webhook-fail-closed", "success")
	})
	step("an own anchor's rotation is not taken for its end", func(t *testing.T) {
		old, next := newCA(t, day, 400*day), newCA(t, 0, 400*day)
		file := func(content ...[]byte) string { return pemFile(t, slices.Concat(content...)) }
		signWith := func(ca *pki.Authority) {
			admin.LinkerdApply(t, "upgrade", "control-plane", "--force", "--identity-trust-anchors-file", file(old.CertPEM(), next.CertPEM()),
				"--identity-issuer-certificate-file", file(ca.CertPEM()), "--identity-issuer-key-file", file(ca.KeyPEM()))
		}
		signWith(old)
		checktest.Run(t, admin, "control-plane").Expect(t, "anchor-rotation", "warning", "the old issuer still signs", "--identity-issuer-certificate-file")
		checktest.Run(t, admin, "control-plane", "--min-cert-lifetime", "100000h").Expect(t, "identity-anchors", "error", "--identity-trust-anchors-file")
		signWith(next)
		checktest.Run(t, admin, "control-plane").Expect(t, "anchor-rotation", "warning", "--retire-anchor")
	})
	step("a second install may not overlap", func(t *testing.T) {
		checktest.Run(t, admin, "pre", "-l", "second").Expect(t, "pre-overlap", "error", "in namespace linkerd already covers the whole cluster")
	})
}

const upstreamInjector = `apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: linkerd-proxy-injector-webhook-config}
webhooks:
- name: linkerd-proxy-injector.linkerd.io
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: linkerd-proxy-injector, namespace: upstream}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: theirs}}
`

func TestScopedInstalls(t *testing.T) {
	t.Parallel()
	c := start(t)
	admin := c.Admin
	for _, namespace := range []string{"a", "b", "c", "team"} {
		c.Namespace(t, namespace)
	}

	t.Run("surplus bindings fail until they are pruned", func(t *testing.T) {
		admin.LinkerdApply(t, "install", "setup", "-l", "wide", "--data-plane-namespaces", "a,b")
		checktest.Breakage{
			Script: "linkerd upgrade setup -l wide --data-plane-namespaces a | kubectl apply -f -",
			ID:     "setup-surplus", Cause: "RoleBinding b/linkerd-wide-destination",
		}.Verify(t, admin, "setup", "-l", "wide")
		checktest.Breakage{Script: "kubectl delete clusterrole linkerd-wide-setup", ID: "setup-record", Cause: "--data-plane-namespaces a"}.Verify(t,
			admin, "setup", "-l", "wide")
	})
	t.Run("without RBAC, exactly what is lacking is listed", func(t *testing.T) {
		admin.LinkerdApply(t, "install", "setup", "-l", "own", "--data-plane-namespaces", "c", "--no-rbac")
		admin.Shell(t, "kubectl create role -n c pods --verb get,list --resource pods\nkubectl create rolebinding -n c pods --role pods --group "+
			"system:serviceaccounts:own").OK()
		admin.AwaitAccess(t, "yes", "list", "pods", "-n", "c", "--as", "system:serviceaccount:own:linkerd-destination")
		result := checktest.Run(t, admin, "setup", "-l", "own").Expect(t, "setup-grants", "error", "own/linkerd-destination may not watch pods in namespace c")
		if strings.Contains(result.Error, "list pods") || strings.Contains(result.Error, "linkerd-identity") {
			t.Errorf("granted permissions are listed:\n%s", result.Error)
		}
		checktest.Follow(t, admin, result)
		checktest.Await(t, admin, "setup-grants", "success", "", "setup", "-l", "own")
		checktest.Green(t, admin, "setup", "-l", "own")
	})
	t.Run("an orphaned webhook is named", func(t *testing.T) {
		admin.LinkerdApply(t, "install", "setup", "-l", "gone", "--data-plane-namespaces", "")
		admin.Kubectl(t, "delete", "namespace", "gone", "--wait=false").OK()
		checktest.Follow(t, admin, checktest.Run(t, admin, "setup", "-l", "gone").Expect(t, "setup-orphans", "error", "linkerd-gone-proxy-injector", "uninstall"))
		checktest.Green(t, admin, "setup", "-l", "gone")
		if bindings := admin.Kubectl(t, "get", "clusterrolebindings", "-o", "name").OK(); strings.Contains(bindings, "linkerd-gone") {
			t.Errorf("restoring widened the scope:\n%s", bindings)
		}
		admin.Kubectl(t, "delete", "namespace", "gone", "--wait=false").OK()
		checktest.Follow(t, admin, checktest.Run(t, admin, "setup", "-l", "wide").Expect(t, "setup-orphans", "warning", "linkerd-gone-proxy-injector"))
		checktest.Green(t, admin, "setup", "-l", "wide")
		admin.Kubectl(t, "get", "clusterrole", "linkerd-gone-setup").OK() // the other admin's record is kept
	})
	t.Run("only the orphaned policy binding that refuses pods is named", func(t *testing.T) {
		admin.Kubectl(t, "create", "namespace", "left").OK()
		admin.LinkerdApply(t, "install", "setup", "-l", "lost", "--data-plane-namespaces", "left", "--ha", "--webhook-ca", "controller")
		admin.Kubectl(t, "delete", "namespace", "lost", "--wait=false").OK()
		const binding = "validatingadmissionpolicybinding/"
		result := checktest.Run(t, admin, "setup", "-l", "wide").Expect(t, "setup-orphans", "warning", binding+"linkerd-lost-proxy-required")
		if strings.Count(result.Error, binding) != 1 {
			t.Errorf("a harmless binding is named:\n%s", result.Error)
		}
		checktest.Follow(t, admin, result)
		checktest.Run(t, admin, "setup", "-l", "wide").Expect(t, "setup-orphans", "success")
	})
	t.Run("a CA is judged by its own lifetime", func(t *testing.T) {
		bring := func(t *testing.T, namespace string, ca *pki.Authority) {
			file := filepath.Join(t.TempDir(), "ca.pem")
			if err := os.WriteFile(file, append(ca.CertPEM(), ca.KeyPEM()...), 0o600); err != nil {
				t.Fatal(err)
			}
			admin.LinkerdApply(t, "install", "setup", "-l", namespace, "--data-plane-namespaces", "", "--ca-cert-file", file, "--ca-key-file", file)
		}
		bring(t, "expiring", newCA(t, 0, 10*time.Second))
		bring(t, "daily", newCA(t, time.Minute, day))
		checktest.Green(t, admin, "setup", "-l", "daily")
		bring(t, "yearly", newCA(t, 364*day, 365*day))
		checktest.Run(t, admin, "setup", "-l", "yearly", "--min-cert-lifetime", "48h").Expect(t, "setup-ca-bundle", "error")
		checktest.Breakage{ID: "setup-ca-bundle", Cause: "expires in 23h", Warns: true}.Verify(t, admin, "setup", "-l", "yearly")
		checktest.Breakage{ID: "setup-ca-bundle", Cause: "expired on"}.Verify(t, admin, "setup", "-l", "expiring")
	})
	t.Run("self-service says what an admin would run", func(t *testing.T) {
		admin.LinkerdApply(t, "install", "setup", "--data-plane-namespaces", "", "--control-plane-namespaces", "")
		owner := c.OwnerOf(t, "team")
		checktest.Green(t, owner, "pre", "-l", "team").Expect(t, "pre-permissions", "success")
		checktest.Follow(t, owner, checktest.Run(t, owner, "-l", "team").Expect(t, "control-plane-record", "error"))
		checktest.Green(t, admin, "-l", "team")
		checktest.Breakage{
			Script: deployment("team", "web", "", "linkerd.io/inject: enabled", "") + rolledOut("team", "web"),
			ID:     "data-plane-injected", Cause: "has no webhook", Settle: rolledOut("team", "web"),
		}.Verify(t, owner, "-l", "team")
		checktest.Follow(t, admin, checktest.Green(t, owner, "-l", "team").Expect(t, "webhook-injects", "skipped", "inject --manual", "install setup -l team"))
		startInjector(t, c, "team")
		checktest.Green(t, owner, "-l", "team").Expect(t, "webhook-injects", "success")
	})
	t.Run("Pod Security is checked where pods ask", func(t *testing.T) {
		admin.LinkerdApply(t, "install", "control-plane", "-l", "wide")
		startInjector(t, c, "wide")
		admin.Kubectl(t, "label", "namespace", "a", "pod-security.kubernetes.io/enforce=baseline").OK()
		checktest.Green(t, admin, "-l", "wide")
		admin.Shell(t, deployment("a", "web", "", "linkerd.io/inject: enabled", "")).OK()
		checktest.Run(t, admin, "data-plane", "-l", "wide").Expect(t, "data-plane-pod-security", "error", "namespace a enforces", "install cni")
		admin.LinkerdApply(t, "upgrade", "control-plane", "-l", "wide", "--linkerd-cni-enabled")
		checktest.Run(t, admin, "data-plane", "-l", "wide").Expect(t, "data-plane-pod-security", "success")
		checktest.Run(t, admin, "-l", "wide").Expect(t, "cni-objects", "error")
	})
}
