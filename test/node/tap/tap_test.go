// Package tap_test runs tap behind the real API server and, where the stock proxy's image is at hand, tap and tracing on real traffic.
package tap_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/grants"
	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

const plane = "linkerd"

type mesh struct {
	*harness.Cluster
	owner *harness.User
}

func TestTapAndTracing(t *testing.T) {
	c := harness.Node(t)
	c.Admin.LinkerdApply(t, "install", "setup", "--webhook-ca=controller")
	m := mesh{c, c.OwnerOf(t, plane)}
	m.owner.Linkerd(t, "tap", "deploy").Fails("tap is off", "linkerd upgrade setup --tap", "linkerd install control-plane --tap")
	c.Admin.LinkerdApply(t, "upgrade", "setup", "--tap")
	// The log level must not hide who taps.
	m.owner.LinkerdApply(t, "install", "control-plane", "--tap", "--set", "controller.drainDelay=0s,controller.logLevel=warn")
	c.ReadyPods(t, plane, names.LabelComponent, 4)
	checktest.Await(t, m.owner, "api-extension", "success", "", "control-plane")
	checktest.Await(t, m.owner, "tap", "success", "", "control-plane")

	t.Run("RBAC", m.testRBAC)
	t.Run("every grant is used", m.testGrantsUsed)
	t.Run("with the proxy", func(t *testing.T) {
		c.ProxyImage(t)
		m.deploy(t)
		t.Run("cluster-wide", func(t *testing.T) {
			for name, test := range map[string]func(*testing.T){
				"manual": m.testManual, "events": m.testEvents, "headers": m.testHeaders, "rollout": m.testRollout,
				"slow reader": m.testSlowReader, "opt-out": m.testOptOut, "tracing": m.testTracing, "terminal": m.testTerminal,
			} {
				t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
			}
		})
		t.Run("check", m.testCheck)
		if t.Run("scoped", m.testScoped) {
			t.Run("self-service", m.testSelfService)
		}
	})
	t.Run("turned off", func(t *testing.T) {
		wantAll(t, c.Admin.Linkerd(t, "uninstall", "--force").OK(), "name: linkerd-tap\n", "name: linkerd-linkerd-tap\n")
		c.Admin.LinkerdApply(t, "upgrade", "--tap=false")
		c.Admin.Shell(t, "linkerd prune | kubectl delete --wait=false -f -").OK()
		left := c.Admin.Kubectl(t, "get", "-A", "-o", "name", "-l", names.LabelNamespace+"="+plane,
			"apiservices,clusterroles,clusterrolebindings,roles,rolebindings,deploy,svc,sa").OK()
		if !strings.Contains(left, "linkerd-identity") || strings.Contains(left, "-tap") || strings.Contains(left, ".tap.") {
			t.Errorf("prune leaves some of tap:\n%s", left)
		}
		harness.Eventually(t, "the API server to forget the extension", func() error { return lacks(c.Admin.Linkerd(t, "top", "deploy").Stderr, "tap is off") })
	})
}

// testRBAC needs no proxy: a tap stays open for a meshed pod that has yet to start.
func (m mesh) testRBAC(t *testing.T) {
	const mine, theirs = "mine", "theirs"
	m.Namespace(t, theirs)
	m.Namespace(t, mine)
	harness.Eventually(t, "the injector", func() error {
		return m.Admin.WithStdin(`{apiVersion: v1, kind: Pod, metadata: {namespace: mine, name: web, annotations: {linkerd.io/inject: enabled}},
  spec: {schedulerName: none, containers: [{name: app, image: app}]}}`).Kubectl(t, "apply", "-f", "-").Err()
	})
	m.User(t, "tenant", harness.AdminOf(mine)).Linkerd(t, "tap", "pod/web", "-n", mine).
		Fails(`User "tenant" cannot watch resource "taps"`, "--clusterrole linkerd-linkerd-tap-requests")

	alice := m.User(t, "alice", harness.Grant{ClusterRole: "linkerd-linkerd-tap-requests", Namespace: mine})
	alice.Linkerd(t, "viz", "top", "ns/"+theirs).Fails("forbidden")
	alice.Linkerd(t, "tap", "pod/web", "-n", mine, "-o", "json", "--show-credentials").Fails("taps/headers", "linkerd-linkerd-tap-credentials")
	alice.Linkerd(t, "tap", "deploy/absent", "-n", mine).Fails("found no pod of deployment mine/absent")

	tap := alice.Start(t, "linkerd", "tap", "pod/web", "-n", mine)
	harness.Eventually(t, "the tap to be logged", func() error {
		// It is refused until linkerd-tap's watch has brought the pod.
		if tap.Exited() {
			tap = alice.Start(t, "linkerd", "tap", "pod/web", "-n", mine)
		}
		return lacks(m.tapLog(t), `msg="tap started" user=alice`)
	})
	alice.Linkerd(t, "tap", "pod/web", "-n", mine, "-l", "a=b").Fails("has the labels a=b")
	m.Admin.Kubectl(t, "delete", "rolebindings", "--all", "-n", mine).OK()
	awaitOutput(t, tap, `user "alice" cannot watch them in namespace "mine"`)
	harness.Eventually(t, "the log", func() error {
		return lacks(m.tapLog(t), `msg="tap refused" user=alice`, `msg="tap ended" user=alice`, "namespace=mine kind=pod name=web detail=requests")
	})

	m.Admin.Kubectl(t, "annotate", "namespace", mine, names.AnnotationDisableTap+"=true").OK()
	m.Admin.Linkerd(t, "tap", "ns/"+mine).Fails(`namespace "mine" has opted out`)
	m.Admin.Kubectl(t, "delete", "pod", "-n", mine, "web").OK()
}

func (m mesh) testGrantsUsed(t *testing.T) {
	all := grants.In(t, harness.NoCluster(t).Linkerd(t, "install", "--tap").OK())
	all = slices.DeleteFunc(all, func(g grants.Grant) bool { return g.Account != names.Workload(names.Tap) || g.Standby(plane) })
	if unused := grants.Unused(all, plane, m.Audit(t, harness.Request{})); len(all) == 0 || len(unused) > 0 {
		t.Errorf("of %d grants, unused: %+v", len(all), unused)
	}
}

func (m mesh) tapLog(t *testing.T) string {
	t.Helper()
	return m.Admin.Kubectl(t, "logs", "-n", plane, "deploy/linkerd-tap").OK()
}

func lacks(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in:\n%s", part, text[max(0, len(text)-4000):])
		}
	}
	return nil
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	if err := lacks(text, parts...); err != nil {
		t.Error(err)
	}
}

func awaitOutput(t *testing.T, process *harness.Process, parts ...string) {
	t.Helper()
	harness.Eventually(t, "the command's output", func() error { return lacks(process.Output(), parts...) })
}
