package install_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/policy"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

// policyObject returns a manifest. Its kind is given as VERSION/KIND.
func policyObject(kind, name, spec string) string {
	version, kind, _ := strings.Cut(kind, "/")
	return fmt.Sprintf("{apiVersion: policy.linkerd.io/%s, kind: %s, metadata: {name: %s}, spec: %s}", version, kind, name, spec)
}

func policyKinds() []kinds.Kind {
	return slices.DeleteFunc(kinds.All(), func(kind kinds.Kind) bool { return kind.Group.Name != policy.Group })
}

func TestPolicyResources(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	c.ApplyGatewayCRDs(t)
	c.ApplyShared(t)
	editor := c.User(t, "editor", harness.Grant{ClusterRole: "edit", Namespace: c.Namespace(t, "shop")})
	owner := c.OwnerOf(t, c.Namespace(t, "linkerd"))

	// Until the setup stage is applied, the cluster is as in a self-service install, which has no webhook.
	t.Run("a misspelt field is a fault", func(t *testing.T) { testMisspeltFields(t, editor) })
	t.Run("an older Server cannot be opened", func(t *testing.T) {
		editor.Apply(t, policyObject("v1beta1/Server", "old", "{podSelector: {}, port: 80, accessPolicy: all-unauthenticated}"),
			"-n", "shop", "--validate=ignore")
		got := editor.Kubectl(t, "-n", "shop", "get", "srv", "old", "-o", "jsonpath={.spec.accessPolicy} {.spec.proxyProtocol}").OK()
		if got != "deny unknown" {
			t.Errorf("got %q", got)
		}
	})
	t.Run("a route has the Gateway API's defaults", func(t *testing.T) {
		const want = `{"parentRefs":[{"group":"policy.linkerd.io","kind":"Gateway","name":"a"}],` +
			`"rules":[{"matches":[{"path":{"type":"PathPrefix","value":"/"}}]}]}`
		route := policyObject("v1alpha1/HTTPRoute", "bare", "{parentRefs: [{name: a}]}")
		if got := editor.Apply(t, route, "-n", "shop", "--dry-run=server", "-o", "jsonpath={.spec}"); got != want {
			t.Error(cmp.Diff(want, got))
		}
	})

	c.Admin.LinkerdApply(t, "install", "setup")
	owner.LinkerdApply(t, "install", "control-plane")
	t.Run("only a Gateway API route on a Server waits for the webhook", func(t *testing.T) { testGatewayRoutesWhileDown(t, c) })

	injector := names.Workload(names.Injector)
	c.StartController(t,
		harness.ControllerSpec{Subcommand: names.Injector, Namespace: "linkerd", ServiceAccount: injector, Service: injector})
	harness.Eventually(t, "the webhook to refuse a misspelt selector", func() error {
		server := policyObject("v1beta3/Server", "typo", "{podSelector: {matchLabel: {app: a}}, port: 80}")
		got := editor.WithStdin(server).Kubectl(t, "-n", "shop", "create", "--dry-run=server", "-f", "-")
		if got.Code == 0 || !strings.Contains(got.Stderr, "spec.podSelector.matchLabel: unknown field") {
			return fmt.Errorf("%s", got)
		}
		return nil
	})
	t.Run("edit writes every version of every kind", func(t *testing.T) { testEveryVersion(t, editor) })
	t.Run("the stock roles", func(t *testing.T) { testStockRoles(t, c, editor) })
	t.Run("status is kept and printed", func(t *testing.T) { testStatus(t, c.Admin) })
	t.Run("what destination stored outlives an upgrade", func(t *testing.T) {
		fillInState(t, owner, "linkerd")
		for _, flags := range [][]string{nil, {"--server-side", "--force-conflicts"}} {
			owner.Apply(t, owner.Linkerd(t, "upgrade", "control-plane", "--ha").OK(), flags...)
			expectState(t, owner, "linkerd")
		}
		if out := owner.Linkerd(t, "prune", "control-plane").OK() + owner.Linkerd(t, "upgrade", "control-plane", "--diff").OK(); out != "" {
			t.Errorf("prune or --diff shows:\n%s", out)
		}
		checktest.Run(t, owner, "control-plane", "--wait", "0").Expect(t, "control-plane-drift", "success")
	})
	t.Run("uninstall keeps the CRDs for an object of any kind", func(t *testing.T) { testUninstallWithPolicy(t, c) })
}

func testMisspeltFields(t *testing.T, user *harness.User) {
	const (
		server = "{group: policy.linkerd.io, kind: Server, name: a}"
		target = "targetRef: " + server
		open   = "client: {unauthenticated: true}"
		route  = "{parentRefs: [" + server + "], "
	)
	for _, test := range []struct{ kind, spec, path string }{
		{"v1beta3/Server", "{port: 80, podSelector: {matchLabel: {app: a}}}", "podSelector.matchLabel"},
		{"v1alpha1/Server", "{port: 80, podSelector: {matchExpressions: [{key: a, operator: Exists, value: b}]}}",
			"podSelector.matchExpressions[0].value"},
		{"v1beta1/ServerAuthorization", "{server: {selector: {app: a}}, " + open + "}", "server.selector.app"},
		{"v1alpha1/ServerAuthorization", "{server: {name: a}, client: {unauthenticated: true, network: []}}", "client.network"},
		{"v1beta1/ServerAuthorization", "{server: {name: a}, networks: [], " + open + "}", "networks"},
		{"v1beta1/ServerAuthorization", "{server: {name: a}, client: {meshTLS: {serviceAccounts: [{name: a, ns: b}]}}}",
			"client.meshTLS.serviceAccounts[0].ns"},
		{"v1alpha1/AuthorizationPolicy", "{" + target + ", requiredAuthenticationRefs: [{kind: ServiceAccount, name: a, ns: b}]}",
			"requiredAuthenticationRefs[0].ns"},
		{"v1alpha1/AuthorizationPolicy", "{targetRef: {kind: Namespace, name: shop, port: 80}, requiredAuthenticationRefs: []}",
			"targetRef.port"},
		{"v1alpha1/AuthorizationPolicy", "{" + target + ", requiredAuthenticationRefs: [], networks: []}", "networks"},
		{"v1alpha1/MeshTLSAuthentication", "{identities: ['*'], except: [a]}", "except"},
		{"v1alpha1/NetworkAuthentication", "{networks: [{cidr: 10.0.0.0/8, exclude: [10.0.0.1]}]}", "networks[0].exclude"},
		{"v1alpha1/HTTPLocalRateLimitPolicy", "{" + target + ", totals: {requestsPerSecond: 1}}", "totals"},
		{"v1beta3/HTTPRoute", route + "rule: []}", "rule"},
		{"v1beta2/HTTPRoute", route + "rules: [{match: []}]}", "rules[0].match"},
		{"v1beta1/HTTPRoute", route + "rules: [{matches: [{methods: GET}]}]}", "rules[0].matches[0].methods"},
		{"v1alpha1/HTTPRoute", route + "rules: [{matches: [{path: {prefix: /a}}]}]}", "rules[0].matches[0].path.prefix"},
	} {
		// Helm and most GitOps tools do not ask the API server to refuse an unknown field.
		stored := user.WithStdin(policyObject(test.kind, "typo", test.spec)).
			Kubectl(t, "-n", "shop", "create", "--validate=ignore", "--dry-run=server", "-o", "json", "-f", "-").OK()
		kind, _ := kinds.Find(policy.Group, test.kind[strings.Index(test.kind, "/")+1:])
		if faults := kind.Decode([]byte(stored)).Faults; !slices.Contains(faults, "spec."+test.path+": unknown field") {
			t.Errorf("%s %s has the faults %q", test.kind, test.spec, faults)
		}
	}
	for kind, spec := range map[string]string{
		"v1beta3/Server":               "{port: 80, selector: {}}",
		"v1beta1/Server":               "{port: 80, externalWorkloadSelector: {}}",
		"v1alpha1/AuthorizationPolicy": "{" + target + ", requiredAuthenticationRef: []}",
	} {
		user.WithStdin(policyObject(kind, "typo", spec)).
			Kubectl(t, "-n", "shop", "create", "--validate=ignore", "-f", "-").Fails("Required value")
	}
}

func testGatewayRoutesWhileDown(t *testing.T, c *harness.Cluster) {
	create := func(kind, spec string) harness.Result {
		route := fmt.Sprintf("{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: a}, spec: %s}", kind, spec)
		return c.Admin.WithStdin(route).Kubectl(t, "-n", "shop", "create", "--dry-run=server", "-f", "-")
	}
	for _, kind := range []string{"HTTPRoute", "GRPCRoute"} {
		for _, server := range []string{"Server", "server"} {
			harness.Eventually(t, "a route on a Server to need the webhook", func() error {
				got := create(kind, "{parentRefs: [{group: policy.linkerd.io, kind: "+server+", name: a}]}")
				if !strings.Contains(got.Stderr, `failed calling webhook "gateway-routes.sp-validator.linkerd.io"`) {
					return fmt.Errorf("%s", got)
				}
				return nil
			})
		}
		for _, spec := range []string{
			"{}", "{parentRefs: [{name: ingress}]}", "{parentRefs: [{group: '', kind: Service, name: a}]}",
			"{parentRefs: [{name: ingress}, {group: policy.linkerd.io, kind: Server, name: a}]}",
			"{parentRefs: [{group: other.example, kind: Server, name: a}]}",
		} {
			create(kind, spec).OK()
		}
	}
}

// testEveryVersion leaves an object of each kind in the namespace shop, named for its version.
func testEveryVersion(t *testing.T, user *harness.User) {
	samples, err := os.ReadFile("testdata/policy.yaml")
	if err != nil {
		t.Fatal(err)
	}
	documents := strings.Split(string(samples), "---\n")
	for _, kind := range policyKinds() {
		sample := documents[slices.IndexFunc(documents, func(text string) bool { return strings.Contains(text, "\nkind: "+kind.Name+"\n") })]
		for _, version := range kind.Versions {
			manifest := strings.ReplaceAll(sample, "VERSION", version)
			var written, stored struct{ Spec any }
			if err := yaml.Unmarshal([]byte(manifest), &written); err != nil {
				t.Fatal(err)
			}
			if err := json.Unmarshal([]byte(user.Apply(t, manifest, "-n", "shop", "-o", "json")), &stored); err != nil {
				t.Fatal(err)
			}
			if spec, ok := written.Spec.(map[string]any); ok && kind.ID == kinds.Server && version == "v1beta3" {
				spec["accessPolicy"] = "deny"
			}
			if diff := cmp.Diff(written, stored); diff != "" {
				t.Errorf("%s %s (-written +stored):\n%s", version, kind.Name, diff)
			}
		}
	}
	const shortNames = "srv,saz,serverauthz,srvauthz,authzpolicy,meshtlsauthn,netauthn,networkauthn"
	user.Kubectl(t, "-n", "shop", "get", shortNames, "v1alpha1").OK()
}

func testStockRoles(t *testing.T, c *harness.Cluster, editor *harness.User) {
	viewer, admin := c.User(t, "viewer", harness.ViewerOf("shop")), c.OwnerOf(t, "shop")
	for _, kind := range kinds.All() {
		ours := kind.Group.Installed
		for user, want := range map[*harness.User][3]bool{
			viewer: {true, false, false}, editor: {true, ours, false}, admin: {true, ours, kind.Group.Status},
		} {
			got := [3]bool{may(t, user, kind, "watch", ""), may(t, user, kind, "update", ""), may(t, user, kind, "patch", "status")}
			if got != want {
				t.Errorf("%s may read, write and set the status of %s: %v, want %v", user.Name, kind.ID, got, want)
			}
		}
	}
}

func may(t *testing.T, user *harness.User, kind kinds.Kind, verb, subresource string) bool {
	t.Helper()
	review, err := user.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(t.Context(), &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: "shop", Verb: verb, Group: kind.Group.Name, Resource: kind.Resource(), Subresource: subresource,
		}},
	}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return review.Status.Allowed
}

func testStatus(t *testing.T, admin *harness.User) {
	const conditions = `"conditions":[{"lastTransitionTime":"2020-01-01T00:00:00Z","message":"m","observedGeneration":1,` +
		`"reason":"R","status":"Unknown","type":"Accepted"}]`
	const server = `{"group":"policy.linkerd.io","kind":"Server","name":"cart"}`
	for _, kind := range policyKinds() {
		status := "{" + conditions + "}"
		switch kind.ID {
		case kinds.HTTPRoute:
			status = `{"parents":[{` + conditions + `,"controllerName":"linkerd.io/a","parentRef":` + server + "}]}"
		case kinds.RateLimit:
			status = "{" + conditions + `,"targetRef":` + server + "}"
		}
		object := string(kind.ID) + "/v1alpha1"
		got := admin.Kubectl(t, "-n", "shop", "patch", object, "--subresource=status", "--type=merge", "-p", `{"status":`+status+"}",
			"-o", "jsonpath={.status}").OK()
		if got != status {
			t.Errorf("%s: %s", kind.ID, cmp.Diff(status, got))
		}
		table := admin.Kubectl(t, "-n", "shop", "get", object).OK()
		if !strings.Contains(table, "ACCEPTED") || !strings.Contains(table, " Unknown ") {
			t.Errorf("%s is printed as:\n%s", kind.ID, table)
		}
	}
}

// fillInState writes the Lease and the ConfigMap as destination does.
func fillInState(t *testing.T, owner *harness.User, namespace string) {
	t.Helper()
	owner.Kubectl(t, "-n", namespace, "patch", "lease", "linkerd-destination", "-p", `{"spec":{"holderIdentity":"replica"}}`).OK()
	owner.Kubectl(t, "-n", namespace, "patch", "cm", names.PolicyStateConfigMap, "-p", `{"data":{"`+names.GuardedKey+`":"shop"}}`).OK()
}

func expectState(t *testing.T, owner *harness.User, namespace string) {
	t.Helper()
	got := owner.Kubectl(t, "-n", namespace, "get", "lease/linkerd-destination", "cm/"+names.PolicyStateConfigMap,
		"-o", "jsonpath={..holderIdentity} {.items[*].data.*}").OK()
	if got != "replica shop" {
		t.Errorf("the Lease and the ConfigMap hold %q", got)
	}
}

func testUninstallWithPolicy(t *testing.T, c *harness.Cluster) {
	for _, kind := range policyKinds() {
		got := c.Admin.Linkerd(t, "uninstall")
		if strings.Contains(got.OK(), "CustomResourceDefinition") || !strings.Contains(got.Stderr, "kept for "+kind.Name+" shop/") {
			t.Errorf("with a %s: %s", kind.Name, got.Stderr)
		}
		c.Admin.Kubectl(t, "-n", "shop", "delete", string(kind.ID), "--all").OK()
	}
	c.Admin.Shell(t, "linkerd uninstall | kubectl delete --ignore-not-found -f -").OK()
	const want = "grpcroutes.gateway.networking.k8s.io httproutes.gateway.networking.k8s.io " +
		"tcproutes.gateway.networking.k8s.io tlsroutes.gateway.networking.k8s.io"
	if left := c.Admin.Kubectl(t, "get", "crds", "-o", "jsonpath={.items[*].metadata.name}").OK(); left != want {
		t.Errorf("the CRDs left are %s", left)
	}
	left := c.Admin.Kubectl(t, "get", "leases,cm,roles,rolebindings,clusterroles", "-A", "-l", names.LabelStage, "-o", "name").OK()
	if left != "" {
		t.Errorf("left behind:\n%s", left)
	}
}
