package scope_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/grants"
	"example.com/linkerd/test/harness"
)

func expectEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// bindings describes the bindings of a control plane's three components in each namespace, or in the cluster for "".
func bindings(plane string, namespaces ...string) []string {
	var list []string
	for _, namespace := range namespaces {
		prefix := "RoleBinding " + namespace + "/"
		if namespace == "" {
			prefix = "ClusterRoleBinding "
		}
		for _, component := range []string{names.Destination, names.Identity, names.Injector} {
			list = append(list, prefix+names.ClusterScoped(plane, component))
		}
	}
	return list
}

func TestSetup(t *testing.T) {
	t.Parallel()
	c := start(t)
	// A cluster-wide setup overlaps every other, so it comes first, and ends as a narrow one.
	t.Run("narrowing", func(t *testing.T) { testNarrowing(t, c) })
	t.Run("side by side", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *harness.Cluster){
			"two teams": testTwoTeams, "overlap": testOverlap, "no RBAC": testNoRBAC, "no namespace": testNoNamespace,
			"total lockdown": testTotalLockdown, "CNI": testCNI,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, c)
			})
		}
	})
}

func testNarrowing(t *testing.T, c *harness.Cluster) {
	p, admin := newPlane(t, c, "wide"), c.Admin.WithEnv("LINKERD_NAMESPACE=wide")
	kept, dropped := c.Namespace(t, "kept"), c.Namespace(t, "dropped")
	admin.LinkerdApply(t, "install", "setup")
	p.owner.LinkerdApply(t, "install", "control-plane")
	p.run(t, names.Injector)
	p.identity = p.run(t, names.Identity)
	awaitInjectedBy(t, c, dropped, p.namespace)
	c.Admin.Linkerd(t, "install", "setup", "-l", "second", "--data-plane-namespaces=").Fails("wide already covers")
	tokens := map[string]string{}
	for _, namespace := range []string{kept, dropped} {
		tokens[namespace] = podToken(t, c, newPod(namespace, nil))
	}
	must(p.certify(t, dropped, tokens[dropped]))(t)

	narrow := func(scope string, surplus []string) {
		t.Helper()
		admin.LinkerdApply(t, "upgrade", "setup", "--data-plane-namespaces="+scope)
		advice := checktest.Run(t, admin, "setup", "--wait", "0").Expect(t, "setup-surplus", "error", surplus...)
		expectEqual(t, "the bindings to prune", surplus, described(t, admin.Linkerd(t, "prune", "setup").OK(), "Binding"))
		checktest.Follow(t, admin, advice)
		checktest.Green(t, admin, "setup")
	}
	narrow(kept, bindings(p.namespace, ""))
	awaitInjectedBy(t, c, dropped, "")
	awaitInjectedBy(t, c, kept, p.namespace)
	must(p.certify(t, kept, tokens[kept]))(t)
	if _, err := p.certify(t, dropped, tokens[dropped]); err == nil {
		t.Error("a pod outside the new scope still gets a certificate")
	}

	narrow("", bindings(p.namespace, kept))
	awaitInjectedBy(t, c, kept, "")
	harness.Eventually(t, "injection in the control plane's own namespace", func() error {
		return injectedBy(t, c, p.namespace, p.namespace)
	})
	if left := c.Admin.Kubectl(t, "get", "clusterrolebindings,rolebindings", "-A", "-l",
		"linkerd.io/stage=setup,linkerd.io/control-plane-ns=wide", "-o", "name").OK(); left != "" {
		t.Errorf("lockdown still has:\n%s", left)
	}
}

func testOverlap(t *testing.T, c *harness.Cluster) {
	for _, namespace := range []string{"first-apps", "free"} {
		c.Namespace(t, namespace)
	}
	c.Admin.LinkerdApply(t, "install", "setup", "--control-plane-namespaces", "first=first-apps")
	for planes, cause := range map[string]string{
		"x=free,y=free":     `overlap in namespace "free"`,
		"x=y,y=":            `overlap in namespace "y"`,
		"x,y":               "overlap",
		"x=free+first-apps": "first already covers namespace first-apps",
		"x=first":           "first already covers namespace first",
		"first-apps=free":   "first already covers namespace first-apps",
		"x":                 "first already covers",
		"x=absent":          "namespace absent does not exist",
	} {
		if result := c.Admin.Linkerd(t, "install", "setup", "--control-plane-namespaces", planes).Fails(cause); result.Stdout != "" {
			t.Errorf("%s is refused, yet prints manifests", planes)
		}
	}
	c.Admin.Linkerd(t, "upgrade", "setup", "-l", "first", "--data-plane-namespaces", "first-apps,wide").Fails("wide already covers")
}

func testNoRBAC(t *testing.T, c *harness.Cluster) {
	admin, apps := c.Admin.WithEnv("LINKERD_NAMESPACE=byhand"), c.Namespace(t, "byhand-apps")
	printed := admin.LinkerdApply(t, "install", "setup", "--no-rbac", "--data-plane-namespaces", apps).Stdout
	expectEqual(t, "bindings", nil, described(t, printed, "Binding"))

	// The admin's own RBAC need not use our roles: view covers all but the Events and the status of policy.
	admin.Kubectl(t, "-n", apps, "create", "rolebinding", "own", "--clusterrole=view", "--group=system:serviceaccounts:byhand").OK()
	lines := []string{"ServiceAccount byhand/linkerd-proxy-injector may not create events in namespace byhand-apps"}
	for _, kind := range kinds.All() {
		if kind.Group.Status {
			lines = append(lines, "ServiceAccount byhand/linkerd-destination may not patch "+string(kind.ID)+"/status in namespace byhand-apps")
		}
	}
	lacking := strings.Join(lines, "\n")
	var result checktest.Result
	harness.Eventually(t, "check to list exactly what is lacking", func() error {
		if result = checktest.Run(t, admin, "setup", "--wait", "0").Find("setup-grants"); result.Error != lacking {
			return fmt.Errorf("%+v", result)
		}
		return nil
	})
	checktest.Follow(t, admin, result)
	checktest.Await(t, admin, "setup-grants", "success", "", "setup")
	checktest.Green(t, admin, "setup")
	expectEqual(t, "the admin's own bindings to prune", "", admin.Linkerd(t, "prune", "setup").OK())
	expectEqual(t, "bindings after an upgrade", nil, described(t, admin.Linkerd(t, "upgrade", "setup").OK(), "Binding"))

	// What was made by hand for a wider scope is surplus all the same.
	const role = "linkerd-byhand-destination"
	admin.Kubectl(t, "create", "clusterrolebinding", role, "--clusterrole", role, "--serviceaccount=byhand:linkerd-destination").OK()
	admin.LinkerdApply(t, "upgrade", "setup", "--data-plane-namespaces=")
	expectEqual(t, "the bindings to prune in lockdown",
		[]string{"ClusterRoleBinding " + role, "RoleBinding byhand-apps/" + role, "RoleBinding byhand-apps/linkerd-byhand-proxy-injector"},
		described(t, admin.Linkerd(t, "prune", "setup").OK(), "Binding"))
}

func testNoNamespace(t *testing.T, c *harness.Cluster) {
	admin, install := c.Admin.WithEnv("LINKERD_NAMESPACE=existing"), []string{"install", "setup", "--no-namespace",
		"--data-plane-namespaces="}
	admin.Linkerd(t, install...).Fails("kubectl create namespace existing")
	c.Namespace(t, "existing")
	expectEqual(t, "installed", nil, described(t, admin.LinkerdApply(t, install...).Stdout, "Namespace"))
	checktest.Green(t, admin, "setup")
	expectEqual(t, "uninstalled", nil, described(t, admin.Linkerd(t, "uninstall", "setup").OK(), "Namespace"))
}

func testTotalLockdown(t *testing.T, c *harness.Cluster) {
	printed := c.Admin.LinkerdApply(t, "install", "setup", "--data-plane-namespaces=", "--control-plane-namespaces=",
		"--linkerd-cni-enabled").Stdout
	want := []string{
		"ClusterRole linkerd-serviceprofiles-admin", "ClusterRole linkerd-serviceprofiles-view",
		"ClusterRole linkerd-policy-admin", "ClusterRole linkerd-policy-view", "ClusterRole linkerd-policy-status",
		"ClusterRole linkerd-gateway-routes-view", "ClusterRole linkerd-gateway-routes-status",
		"ConfigMap kube-public/linkerd-setup", "Role kube-public/linkerd-setup", "RoleBinding kube-public/linkerd-setup",
	}
	for _, kind := range kinds.Installed() {
		want = append(want, "CustomResourceDefinition "+string(kind.ID))
	}
	expectEqual(t, "printed", slices.Sorted(slices.Values(want)), described(t, printed, ""))

	p, elsewhere := newPlane(t, c, "alone"), c.Namespace(t, "elsewhere")
	for _, object := range grants.Decode(t, p.owner.LinkerdApply(t, "install", "control-plane").Stdout) {
		if object.Namespace != p.namespace || strings.Contains(object.Name, names.Injector) {
			t.Errorf("the owner installs %s %s/%s", object.Kind, object.Namespace, object.Name)
		}
	}
	report := checktest.Run(t, p.owner, "control-plane", "--wait", "0")
	report.Expect(t, "control-plane-drift", "success")
	report.Expect(t, "webhook-injects", "skipped", "inject --manual",
		"install setup -l alone --data-plane-namespaces '' --no-namespace --linkerd-cni-enabled")
	p.owner.Linkerd(t, "install", "control-plane", "-l", elsewhere).Fails("needs the admin role")
	c.Admin.Linkerd(t, "install", "setup", "-l", p.namespace, "--skip-checks").Fails("--data-plane-namespaces")

	// The owner can edit their copy of the record. That gains them nothing, and no admin command believes it.
	p.owner.Shell(t, `kubectl -n alone get configmap linkerd-setup -o yaml | sed 's/"self-service"/"cluster"/' | kubectl replace -f -`).OK()
	p.identity = p.run(t, names.Identity)
	if _, err := p.certify(t, elsewhere, podToken(t, c, newPod(elsewhere, nil))); err == nil {
		t.Error("identity could look up a pod in another namespace")
	}
	c.Admin.Linkerd(t, "upgrade", "setup", "-l", p.namespace).Fails("no usable record")
}

func TestFlags(t *testing.T) {
	t.Parallel()
	nobody := harness.NoCluster(t)
	setup := func(flags ...string) string {
		return nobody.Linkerd(t, append([]string{"install", "setup"}, flags...)...).OK()
	}
	const keyless = "--webhook-ca=cert-manager"
	scoped := setup(keyless, "-l", "x", "--data-plane-namespaces", "a,b")
	expectEqual(t, "scoped bindings", bindings("x", "a", "b"), described(t, scoped, "Binding"))
	expectEqual(t, "with a repeated name", scoped, setup(keyless, "--control-plane-namespaces", "x", "--data-plane-namespaces", "b,a,b"))
	expectEqual(t, "with the scope beside the name", scoped, setup(keyless, "--control-plane-namespaces", "x=a+b+a"))
	expectEqual(t, "lockdown's bindings", nil, described(t, setup("--data-plane-namespaces="), "Binding"))
	nobody.Linkerd(t, "install", "setup", "--data-plane-namespaces=", "--webhook-ca=controller").Fails("ClusterRoleBinding")

	var keys []string
	for _, object := range grants.Decode(t, setup("--control-plane-namespaces", "x=a+b,y=c")) {
		if object.Kind == "Secret" {
			keys = append(keys, object.Data["tls.key"])
		}
	}
	if len(keys) != 2 || keys[0] == keys[1] || slices.Contains(keys, "") {
		t.Errorf("two control planes have %d CA keys, or one between them", len(keys))
	}
}

func TestExplainListsEveryPermission(t *testing.T) {
	t.Parallel()
	nobody := harness.NoCluster(t)
	install := []string{"install", "-l", "x", "--data-plane-namespaces=a,b", "--webhook-ca=controller"}
	var rows [][]string
	for line := range strings.Lines(nobody.Linkerd(t, append(install, "--explain")...).OK()) {
		if rows = append(rows, regexp.MustCompile(`\s{2,}`).Split(strings.TrimSpace(line), -1)); len(rows[len(rows)-1]) != 5 {
			t.Fatalf("a row lacks who, where, may, what or why: %q", line)
		}
	}
	for _, want := range [][3]string{
		{"holders of view", "get,list,watch", "grpcroutes.gateway.networking.k8s.io"},
		{"holders of admin", "patch", "httproutes/status.gateway.networking.k8s.io"},
		{"x/linkerd-proxy-injector", "see,refuse", "new and changed servers.policy.linkerd.io"},
		{"x/linkerd-proxy-injector", "see,refuse", "new and changed httproutes.gateway.networking.k8s.io"},
	} {
		if !slices.ContainsFunc(rows, func(row []string) bool { return want == [3]string{row[0], row[2], row[3]} }) {
			t.Errorf("the table lacks %q", want)
		}
	}
	for _, g := range grants.In(t, nobody.Linkerd(t, install...).OK()) {
		where := g.Namespace
		if where == "" {
			where = "whole cluster"
		}
		if !slices.ContainsFunc(rows, func(row []string) bool {
			return row[0] == "x/"+g.Account && slices.Contains(strings.Split(row[1], ","), where) &&
				slices.Contains(strings.Split(row[2], ","), g.Verb) &&
				strings.Contains(row[3], g.Resource) && strings.Contains(row[3], g.Group) && strings.Contains(row[3], g.Name)
		}) {
			t.Errorf("the table lacks %+v", g)
		}
	}
}
