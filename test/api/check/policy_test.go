package check_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"example.com/linkerd/internal/version"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

func policyObject(kind, apiVersion, name, spec string) string {
	if !strings.Contains(apiVersion, "/") {
		apiVersion = "policy.linkerd.io/" + apiVersion
	}
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {namespace: shop, name: %s}, spec: {%s}}\n", apiVersion, kind, name, spec)
}

// server selects the proxy's admin port, which is the one port that these pods declare.
func server(name, app, more string) string {
	return policyObject("Server", "v1beta3", name, "podSelector: {matchLabels: {app: "+app+"}}, port: 4191, "+more)
}

func authorization(name, target, required string) string {
	return policyObject("AuthorizationPolicy", "v1alpha1", name,
		"targetRef: {group: policy.linkerd.io, kind: Server, name: "+target+"}, requiredAuthenticationRefs: ["+required+"]")
}

func route(apiVersion, name, parent string) string {
	return policyObject("HTTPRoute", apiVersion, name,
		"parentRefs: ["+parent+"], rules: [{matches: [{headers: [{name: x-tenant, value: hush}]}]}]")
}

// foreignCRD stands for a CRD of upstream's.
func foreignCRD(kind, plural, served string) string {
	return fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]s.policy.linkerd.io}, spec: {
  group: policy.linkerd.io, scope: Namespaced, names: {kind: %[1]s, plural: %[2]s}, versions: [{name: %[3]s, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`, kind, plural, served)
}

// authorizationPolicy needs the meshed Deployments shop/web and shop/strict, of which the second denies by default.
func authorizationPolicy(t *testing.T, c *harness.Cluster) {
	admin, tenant := c.Admin, c.OwnerOf(t, "shop")
	step := inOrder(t)
	step("none is written", func(t *testing.T) {
		report := checktest.Green(t, admin)
		report.Expect(t, "setup-crds", "success", "standard-install.yaml")
		report.Expect(t, "data-plane-policy", "success")
		report.Expect(t, "data-plane-policy-access", "skipped", "no namespace has")
		checktest.Green(t, tenant, "-n", "shop").Expect(t, "data-plane-policy", "success")
	})
	step("destination fills in its Lease and its state", func(t *testing.T) {
		admin.Shell(t, `kubectl patch -n linkerd lease linkerd-destination --type merge -p '{"spec":{"holderIdentity":"a"}}'
			kubectl patch -n linkerd configmap linkerd-policy-state -p '{"data":{"guarded-namespaces":"shop"}}'`).OK()
		checktest.Green(t, c.OwnerOf(t, "linkerd")).Expect(t, "control-plane-drift", "success")
	})
	step("objects do not do what they say", func(t *testing.T) { faultyPolicy(t, c, tenant) })
	step("routes and annotations do not do what they say", func(t *testing.T) { faultyRoutes(t, c, tenant) })
	step("a Service leads to a denied port", func(t *testing.T) { deniedPort(t, c, tenant) })
	step("destination may not read it", func(t *testing.T) { unreadablePolicy(t, c, tenant) })
	step("the CRDs are upstream's", func(t *testing.T) { upstreamCRDs(t, c) })
	step("the setup stage is older than policy", func(t *testing.T) { olderSetup(t, c) })
}

func faultyPolicy(t *testing.T, c *harness.Cluster, tenant *harness.User) {
	c.ApplyGatewayCRDs(t)
	const gateway = "gateway.networking.k8s.io/v1"
	sound := server("a", "web", "") + authorization("sound", "a", "{kind: ServiceAccount, name: default}") +
		route(gateway, "ingress", "{name: gateway}")
	c.Admin.Apply(t, sound)
	report := checktest.Green(t, c.Admin)
	report.Expect(t, "data-plane-policy-access", "success")
	if note := report.Expect(t, "setup-crds", "success").Note; note != "" {
		t.Errorf("with every CRD served, the note is %q", note)
	}

	mistakes := server("typo", "wbe", "") + server("b", "web", "") + server("closed", "strict", "") + authorization("lost", "gone", "") +
		authorization("far", "a", "{kind: ServiceAccount, name: dns, namespace: kube-system}") +
		route(gateway, "split", "{group: '', kind: Service, name: wbe}") +
		route("v1beta3", "orphan", "{group: policy.linkerd.io, kind: Server, name: gone}") + route(gateway, "groupless", "{kind: Server, name: a}") +
		strings.Replace(policyObject("NetworkAuthentication", "v1alpha1", "all", "networks: [{cidr: 0.0.0.0/0}]"),
			"name: all", "name: all, labels: {linkerd.io/review: unmeshed}", 1)
	c.Admin.Apply(t, mistakes)
	causes := []string{
		"Server shop/typo: it selects no port", "Server shop/b: the older Server a", "Server shop/closed: nobody may call",
		"AuthorizationPolicy shop/lost:", "shop/gone does not exist", "HTTPRoute shop/orphan:",
		"HTTPRoute shop/groupless:", "NetworkAuthentication shop/all was generated",
		"kubectl edit httproutes.gateway.networking.k8s.io/groupless -n shop",
	}
	report = checktest.Run(t, tenant, "-n", "shop")
	report.Expect(t, "data-plane-policy", "warning", causes...)
	report.Expect(t, "data-plane-routes", "warning", "HTTPRoute shop/split: its parent Service shop/wbe does not exist")
	found := checktest.Run(t, c.Admin).Expect(t, "data-plane-policy", "warning", append(causes, "kube-system is outside")...)
	checktest.Follow(t, tenant.WithEnv("KUBE_EDITOR=true"), found)
	expectRoutesInBundle(t, c.Admin)
	c.Admin.WithStdin(mistakes).Kubectl(t, "delete", "-f", "-").OK()

	// An invalid object is stored only where no webhook sees it.
	broken := authorization("unresolved", "a", "{group: policy.linkerd.io, kind: MeshTLSAuthentication, name: gone}") +
		policyObject("NetworkAuthentication", "v1alpha1", "invalid", "networks: [{cidr: 10.0.0.0/8, except: [192.168.0.0/16]}]")
	c.Admin.Kubectl(t, "delete", validating).OK()
	harness.Eventually(t, "the webhook to be gone", func() error { return c.Admin.WithStdin(broken).Kubectl(t, "apply", "-f", "-").Err() })
	c.Admin.LinkerdApply(t, "upgrade", "setup")
	checktest.Run(t, tenant, "-n", "shop").Expect(t, "data-plane-policy", "error",
		"AuthorizationPolicy shop/unresolved: it admits no one", "NetworkAuthentication shop/invalid: it is not valid", "except[0]")
	c.Admin.WithStdin(sound+broken).Kubectl(t, "delete", "-f", "-").OK()
}

func faultyRoutes(t *testing.T, c *harness.Cluster, tenant *harness.User) {
	manifest := `{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: empty,
  annotations: {retry.linkerd.io/grpc: internal, timeout.linkerd.io/request: "5"}}, spec: {ports: [{port: 80}]}}
` + policyObject("HTTPRoute", "v1beta3", "nowhere", "parentRefs: [{group: core, kind: Service, name: empty}], "+
		"rules: [{backendRefs: [{name: empty, port: 80}]}, {backendRefs: [{name: gone, port: 80}]}]")
	c.Admin.Apply(t, manifest)
	report := checktest.Run(t, tenant, "data-plane", "-n", "shop", "--wait", "0")
	report.Expect(t, "data-plane-annotations", "warning", `Service shop/empty: the annotation timeout.linkerd.io/request has no effect: "5" is not`)
	report.Expect(t, "data-plane-routes", "error", "retry.linkerd.io/grpc has no effect",
		"spec.rules[0]: no endpoint of Service shop/empty is ready", "spec.rules[1]: the backend Service shop/gone does not exist")
	c.Admin.WithStdin(manifest).Kubectl(t, "delete", "-f", "-").OK()
}

func expectRoutesInBundle(t *testing.T, user *harness.User) {
	archive := filepath.Join(t.TempDir(), "bundle.tar.gz")
	user.Linkerd(t, "diagnostics", "bundle", "-n", "shop", "-o", archive).OK()
	files := checktest.Unpack(t, archive)
	for name, want := range map[string]string{
		"shop/httproutes.policy.linkerd.io": "x-tenant", "shop/httproutes.gateway.networking.k8s.io": "x-tenant",
		"shop/servers.policy.linkerd.io": "wbe", "linkerd/leases": "holderIdentity", "linkerd/configmaps": "guarded-namespaces: shop",
	} {
		if text := files["linkerd-bundle/objects/"+name+".yaml"]; !strings.Contains(text, want) || strings.Contains(text, "hush") {
			t.Errorf("want %q and no header's value in %s:\n%s", want, name, text)
		}
	}
}

func deniedPort(t *testing.T, c *harness.Cluster, tenant *harness.User) {
	service := func(app string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: %[1]s}, "+
			"spec: {selector: {app: %[1]s}, ports: [{port: 80, targetPort: 8080}]}}\n", app)
	}
	services := service("web") + service("strict")
	opened := policyObject("Server", "v1beta3", "strict", "podSelector: {}, port: 8080, accessPolicy: all-authenticated")
	c.Admin.Apply(t, services)
	for _, user := range []*harness.User{c.Admin, tenant} {
		found := checktest.Run(t, user, "-n", "shop").Expect(t, "data-plane-denied-ports", "warning", "port 8080 of Deployment shop/strict")
		if strings.Contains(found.Error, "shop/web") {
			t.Errorf("an open port is reported: %s", found.Error)
		}
		if run := user.Shell(t, found.With("CALLER", "deploy/web").Fix[0]); !strings.Contains(run.Stdout, "kind: AuthorizationPolicy") {
			t.Errorf("the fix prints no policy: %s", run)
		}
	}
	c.Admin.Apply(t, opened)
	checktest.Run(t, c.Admin, "data-plane").Expect(t, "data-plane-denied-ports", "success")
	c.Admin.WithStdin(services+opened).Kubectl(t, "delete", "-f", "-").OK()
}

func unreadablePolicy(t *testing.T, c *harness.Cluster, tenant *harness.User) {
	const role = "clusterrole/linkerd-linkerd-destination"
	c.Admin.Shell(t, "kubectl get "+role+" -o json | sed 's/\"servers\"/\"others\"/' | kubectl replace -f -").OK()
	checktest.Green(t, c.Admin, "data-plane")
	guard := server("a", "web", "accessPolicy: all-authenticated")
	c.Admin.Apply(t, guard)
	const cause = "linkerd-destination may not list servers.policy.linkerd.io in namespace shop"
	checktest.Await(t, tenant, "data-plane-policy-access", "error", cause, "data-plane", "-n", "shop")
	checktest.Follow(t, c.Admin, checktest.Run(t, c.Admin, "data-plane", "--wait", "0").Expect(t, "data-plane-policy-access", "error", cause))
	checktest.Green(t, c.Admin).Expect(t, "data-plane-policy-access", "success")
	c.Admin.WithStdin(guard).Kubectl(t, "delete", "-f", "-").OK()
}

func upstreamCRDs(t *testing.T, c *harness.Cluster) {
	admin := c.Admin
	const servers = "crd/servers.policy.linkerd.io"
	replaceServers := func(served string) {
		admin.Kubectl(t, "delete", "--ignore-not-found", servers).OK()
		admin.Apply(t, foreignCRD("Server", "servers", served)+foreignCRD("Firewall", "firewalls", "v1alpha1"))
		c.AwaitCRDs(t)
	}
	replaceServers("v9")
	checktest.Await(t, admin, "pre-crds", "error", "belongs to another tool, and does not serve", "pre", "setup")
	checktest.Await(t, admin, "setup-crds", "error", "have its owner upgrade it", "setup")

	replaceServers("v1beta1")
	checktest.Green(t, admin).Expect(t, "data-plane-policy-kinds", "success")
	checktest.Run(t, admin, "pre", "setup").Expect(t, "pre-crds", "success", "is left as it is")
	stored := policyObject("Server", "v1beta1", "old", "podSelector: {matchLabels: {app: wbe}}, port: 80") +
		policyObject("Firewall", "v1alpha1", "internet", "trafficPolicy: Deny")
	harness.Eventually(t, "kubectl to find the new kinds", func() error {
		return admin.WithStdin(stored).Kubectl(t, "apply", "-f", "-").Err()
	})
	report := checktest.Run(t, admin)
	report.Expect(t, "data-plane-policy", "warning", "Server shop/old: it selects no port")
	checktest.Follow(t, admin, report.Expect(t, "data-plane-policy-kinds", "warning", "Firewall shop/internet has no effect"))

	checktest.Breakage{
		Script: "kubectl delete " + servers + " crd/firewalls.policy.linkerd.io", ID: "setup-crds", Cause: "does not serve servers",
	}.Verify(t, admin)
}

// olderSetup expects the checks of versions to report an old setup stage, and the lack of its policy CRDs to be only a note.
func olderSetup(t *testing.T, c *harness.Cluster) {
	c.Admin.Shell(t, `kubectl delete crd/servers.policy.linkerd.io
		kubectl get -n linkerd clusterrole/linkerd-linkerd-setup configmap/linkerd-setup -o json |
			sed 's/`+version.String()+`/0.0.1/g' | kubectl replace -f -`).OK()
	for _, user := range []*harness.User{c.OwnerOf(t, "linkerd"), c.Admin} {
		checktest.Await(t, user, "setup-crds", "success", "come with this release's setup stage")
	}
	checktest.Follow(t, c.Admin, checktest.Run(t, c.Admin).Expect(t, "setup-version", "warning"))
	checktest.Green(t, c.Admin)
}
