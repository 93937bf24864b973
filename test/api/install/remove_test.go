package install_test

import (
	"strings"
	"testing"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

const uninstall = " | kubectl delete --ignore-not-found --wait=false -f -"

func TestTheOwnerCannotSteerTheAdminsCommands(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	owner := scoped(t, c, "team")
	admin := c.Admin.WithEnv("LINKERD_NAMESPACE=team")
	setup, plane := admin.Linkerd(t, "upgrade", "setup").OK(), owner.Linkerd(t, "upgrade", "control-plane").OK()
	want := map[string]string{"upgrade": setup, "prune": admin.Linkerd(t, "prune", "setup").OK(),
		"uninstall": admin.Linkerd(t, "uninstall", "setup").OK()}

	const labelled = " --dry-run=client -o yaml | kubectl label --local -f - -o yaml linkerd.io/stage=setup " +
		"linkerd.io/control-plane-ns=team | kubectl apply -f -"
	const wider = "linkerd install --ignore-cluster --exclude-namespaces x | kubectl apply -l linkerd.io/control-plane-ns=team -f - || true"
	for _, tc := range []struct {
		name, edit string
		stops      bool
	}{
		{"a forged hand-off chain", `kubectl -n team patch secret linkerd-setup-ca -p "{\"stringData\":{\"tls.crt\":\"junk\"}}"`, false},
		{"deleted copies", "kubectl -n team delete cm/linkerd-setup secret/linkerd-setup-ca", false},
		{"a corrupt copy", `kubectl -n team patch cm linkerd-setup -p '{"data":{"setup.json":"{"}}'`, false},
		{"decoys with the admin's labels", "kubectl -n team create cm decoy" + labelled +
			"; kubectl -n team create rolebinding linkerd-team-decoy --clusterrole view --serviceaccount team:x" + labelled, false},
		{"a wider scope and another CA", wider, true},
	} {
		owner.Shell(t, tc.edit).OK()
		for verb, output := range want {
			got := admin.Linkerd(t, verb, "setup")
			if stopped := got.Code != 0 && got.Stdout == ""; stopped != (tc.stops && verb == "upgrade") ||
				!stopped && got.Stdout != output {
				t.Errorf("after %s, %s setup gave %s", tc.name, verb, got)
			}
		}
		admin.Apply(t, setup+plane)
	}
}

func TestUninstall(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.WithControllerManager())
	owner := scoped(t, c, "one")
	scoped(t, c, "two")
	scoped(t, c, "three")
	// A pod that already has its proxy needs no injector.
	meshed := c.Admin.WithStdin(pod("one-apps", "meshed", "")).Linkerd(t, "inject", "--manual", "-l", "one", "-").OK()
	c.Admin.Apply(t, meshed)

	t.Run("each stage by its own user", func(t *testing.T) {
		c.Admin.Linkerd(t, "uninstall", "-l", "one").Fails("1 meshed pods", "pod/meshed -o yaml | linkerd uninject", "--force")
		c.Admin.Kubectl(t, "-n", "one-apps", "delete", "pod", "meshed").OK()
		owner.Linkerd(t, "uninstall").Fails("uninstall control-plane")
		owner.Shell(t, "linkerd uninstall control-plane"+uninstall+"; kubectl -n one create secret generic mine").OK()
		got := c.Admin.Shell(t, "linkerd uninstall setup -l one"+uninstall)
		if !strings.HasPrefix(got.OK(), "mutatingwebhookconfiguration") || !strings.Contains(got.Stderr, `Namespace "one" is kept`) ||
			!strings.Contains(got.Stderr, "CRDs are kept") {
			t.Errorf("got %s", got)
		}
		owner.Kubectl(t, "-n", "one", "get", "secret", "mine").OK()
		const kinds = "deploy,svc,sa,cm,secret,lease,role,rolebinding,serviceprofile,clusterrole,clusterrolebinding," +
			"mutatingwebhookconfiguration,validatingwebhookconfiguration"
		if left := c.Admin.Kubectl(t, "get", kinds, "-A", "-l", "linkerd.io/control-plane-ns=one", "-o", "name").OK(); left != "" {
			t.Errorf("left behind:\n%s", left)
		}
	})
	t.Run("half removed", func(t *testing.T) {
		c.Admin.Apply(t, c.Admin.WithStdin(pod("two-apps", "left", "")).Linkerd(t, "inject", "--manual", "-l", "two", "-").OK())
		c.Admin.LinkerdApply(t, "upgrade", "setup", "-l", "two", "--fail-closed", "--skip-checks")
		c.Admin.Kubectl(t, "delete", "namespace", "two").OK()
		checktest.Run(t, c.Admin, "setup", "-l", "two", "--wait", "0").Expect(t, "setup-orphans", "error", "linkerd-two-proxy-injector")
		c.Admin.Linkerd(t, "uninstall", "-l", "two").Fails("pod/left -o yaml | linkerd uninject", "--force")
		if got := c.Admin.Shell(t, "linkerd uninstall -l two --force | kubectl delete -f -"); !strings.HasPrefix(got.OK(),
			"mutatingwebhookconfiguration") {
			t.Errorf("want the webhook to go first, but %s", got)
		}
		c.Admin.Linkerd(t, "uninstall", "-l", "two").Fails("no usable record", "--force")
		if left := c.Admin.Linkerd(t, "uninstall", "-l", "two", "--force").OK(); left != "" {
			t.Errorf("left behind:\n%s", left)
		}
	})
	t.Run("the last one takes the CRDs, unless a user needs them", func(t *testing.T) {
		c.Admin.Apply(t, "{apiVersion: linkerd.io/v1alpha2, kind: ServiceProfile, metadata: {name: web.default.svc.cluster.local, "+
			"namespace: default}, spec: {}}")
		if got := c.Admin.Linkerd(t, "uninstall", "-l", "three"); strings.Contains(got.OK(), "CustomResourceDefinition") ||
			!strings.Contains(got.Stderr, "default/web") {
			t.Errorf("got %s", got)
		}
		c.Admin.Kubectl(t, "delete", "serviceprofile", "--all").OK()
		c.Admin.Kubectl(t, "-n", "three", "delete", "rolebinding", "-l", "!linkerd.io/stage").OK()
		c.Admin.Shell(t, "linkerd uninstall -l three | kubectl delete -f -").OK()
		c.Admin.Kubectl(t, "get", "namespace", "three").Fails("not found")
		c.Admin.Kubectl(t, "get", "crd", "serviceprofiles.linkerd.io").Fails("not found")
	})
}
