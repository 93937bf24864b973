package lockdown_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

// traces returns the files on the node that are the plugin's, or name it.
func traces(t *testing.T) []string {
	t.Helper()
	found, _ := filepath.Glob(harness.CNIBinDir + "/linkerd*")
	configs, _ := filepath.Glob(harness.CNIConfDir + "/*")
	for _, path := range configs {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), "linkerd") {
			found = append(found, path)
		}
	}
	return found
}

// The plugin has a part in starting every pod on the node, so this test runs alone.
func TestCNI(t *testing.T) {
	c := harness.Node(t)
	c.ProxyImage(t)
	c.CNIImage(t)
	strict := newTeam(t, c, "strict", "strict")
	c.Admin.LinkerdApply(t, "install-cni")
	c.Admin.LinkerdApply(t, "install", "setup", "-l", "strict", "--data-plane-namespaces=", "--linkerd-cni-enabled")
	strict.install(t)
	checktest.Green(t, c.Admin, "cni", "-l", "strict").Expect(t, "cni-settings", "success")
	if got := traces(t); len(got) != 3 {
		t.Fatalf("want the program, its kubeconfig and the network's configuration, got %s", got)
	}

	step(t, "a restricted namespace runs meshed pods", func(t *testing.T) {
		checktest.Green(t, strict.User, "control-plane")
		strict.Kubectl(t, "-n", strict.apps, "run", "careless", "--image=none").Fails(`violates PodSecurity "restricted`)
		strict.Apply(t, strict.workloads())
		strict.expectMTLS(t)
		if diff := cmp.Diff([]string{"linkerd-network-validator", "linkerd-proxy"}, initContainers(strict.pod(t, "web"))); diff != "" {
			t.Errorf("init containers (-want +got):\n%s", diff)
		}
		checktest.Green(t, strict.User)
	})
	step(t, "the plugin uses all that it is granted, and asks for no more", func(t *testing.T) {
		var used []string
		for _, request := range c.Audit(t, harness.Request{User: "system:serviceaccount:linkerd-cni:linkerd-cni"}) {
			used = append(used, fmt.Sprintf("[%q] [%q]\n", request.Verb, request.Resource))
		}
		granted := c.Admin.Kubectl(t, "get", "clusterrole", "linkerd-cni", "-o", `jsonpath={range .rules[*]}{.verbs} {.resources}{"\n"}{end}`).OK()
		if diff := cmp.Diff(slices.Sorted(strings.Lines(granted)), slices.Compact(slices.Sorted(slices.Values(used)))); diff != "" {
			t.Errorf("(-granted +used):\n%s", diff)
		}
	})
	step(t, "an upgrade repairs a node on which a crash has left the plugin in the chain", func(t *testing.T) {
		path := traces(t)[1]
		chain, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		c.Admin.Kubectl(t, "-n", "linkerd-cni", "delete", "daemonset", "linkerd-cni", "--cascade=foreground").OK()
		if err := os.WriteFile(path, chain, 0o644); err != nil {
			t.Fatal(err)
		}
		checktest.Run(t, c.Admin, "cni", "--wait", "0").Expect(t, "cni-objects", "error", "DaemonSet", "linkerd upgrade cni")

		c.Admin.LinkerdApply(t, "upgrade", "cni", "--skip-inbound-ports", "7070")
		checktest.Green(t, c.Admin, "cni")
		if chain, err = os.ReadFile(path); err != nil || !strings.Contains(string(chain), `"7070"`) {
			t.Errorf("the node's configuration is %s (%v)", chain, err)
		}
		strict.Kubectl(t, "-n", strict.apps, "delete", "pods", "-l", "app=web").OK()
		strict.expectMTLS(t)
	})
	step(t, "uninstall waits for the pods that depend on it, and leaves a node that starts pods", func(t *testing.T) {
		c.Admin.Linkerd(t, "uninstall", "cni").Fails("2 meshed pods depend", "kubectl -n strict rollout restart deployment/web")
		strict.uninstall(t)
		c.Admin.Shell(t, "linkerd uninstall cni | kubectl delete --wait=false -f -").OK()
		harness.Eventually(t, "the plugin's removal", func() error {
			if left := traces(t); len(left) > 0 {
				return fmt.Errorf("left: %s", left)
			}
			return nil
		})
		c.Admin.Kubectl(t, "-n", c.Namespace(t, "afterwards"), "run", "plain", "--image", harness.BusyboxImage).OK()
		c.ReadyPod(t, "afterwards", "plain")
	})
}
