// Package latenode_test runs the CNI stage with the stock plugin, on an IPv6-only cluster that gains a node while pods wait for it.
package latenode_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.LayoutMain(m, harness.Layout{Nodes: 2, Late: 1, Families: "ipv6"}, harness.NeedsProxy, harness.NeedsCNI))
}

// patience covers the validator's timeout and the kubelet's growing pauses between its restarts.
const patience = 4 * time.Minute

// workload admits only meshed clients, so an answer from it proves mTLS.
func workload(name, node string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: %[1]s}, spec: {selector: {app: %[1]s}, ports: [{port: 8080}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata:
      labels: {app: %[1]s}
      annotations: {linkerd.io/inject: enabled, config.linkerd.io/default-inbound-policy: all-authenticated}
    spec:
      nodeSelector: {kubernetes.io/hostname: %[2]s}
      containers: [{name: app, image: %[3]s}]
`, name, node, harness.TestAppImage)
}

func step(t *testing.T, name string, run func(*testing.T)) {
	t.Helper()
	if !t.Run(name, run) {
		t.FailNow()
	}
}

// heldBack waits until the validator of a pod of web has failed, and returns the pod.
func heldBack(t *testing.T, c *harness.Cluster) (pod corev1.Pod) {
	t.Helper()
	harness.EventuallyWithin(t, patience, "the validator to fail", func() error {
		list, err := c.Admin.Client.CoreV1().Pods("shop").List(t.Context(), metav1.ListOptions{LabelSelector: "app=web"})
		if err != nil || len(list.Items) != 1 {
			return errors.Join(err, errors.New("there is not one pod"))
		}
		pod = list.Items[0]
		if !slices.ContainsFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.Name == names.ValidatorContainer && c.LastTerminationState.Terminated != nil
		}) {
			return fmt.Errorf("the pod is %s: %+v", pod.Status.Phase, pod.Status.InitContainerStatuses)
		}
		return nil
	})
	return pod
}

func TestNodeJoinsLate(t *testing.T) {
	harness.SkipWithout(t, harness.NeedsProxy)
	harness.SkipWithout(t, harness.NeedsCNI)
	c := harness.Node(t)
	c.ProxyImage(t)
	c.CNIImage(t)
	admin, first, late := c.Admin, c.Nodes()[0], c.Nodes()[1]
	// The installer waits for this label. That stands for the time its image takes to arrive, and decides the race every time.
	admin.Kubectl(t, "label", "node", first, "installer=pulled").OK()
	admin.LinkerdApply(t, append([]string{"install", "cni", "--set=nodeSelector.installer=pulled"}, harness.RedirectionFlags()...)...)
	checktest.Green(t, admin, "cni")

	step(t, "pods start on a node that has the plugin", func(t *testing.T) {
		admin.LinkerdApply(t, append([]string{"install", "--linkerd-cni-enabled"}, harness.NetworkFlags()...)...)
		admin.Kubectl(t, "-n", "linkerd", "rollout", "status", "deployment", "--timeout=3m").OK()
		c.Namespace(t, "shop")
		admin.Apply(t, workload("client", first)+workload("web", late))
		c.ReadyPods(t, "shop", "app=client", 1)
	})
	var stuck corev1.Pod
	step(t, "a pod that beats the installer does not start, even once the plugin is there", func(t *testing.T) {
		c.Join(t, late)
		stuck = heldBack(t, c)
		admin.Kubectl(t, "label", "node", late, "installer=pulled").OK()
		c.ReadyPods(t, names.DefaultCNINamespace, names.LabelCNI+"=true", 2)
		if now := heldBack(t, c); now.UID != stuck.UID || now.Status.Phase != corev1.PodPending {
			t.Fatalf("want %s to stay pending, got %s, which is %s", stuck.Name, now.Name, now.Status.Phase)
		}
		checktest.Run(t, admin, "data-plane", "--wait=0").Expect(t, "data-plane-ready", "error", stuck.Name)
	})
	step(t, "the repair controller replaces it", func(t *testing.T) {
		shown := console.Steps(harness.ReadFile(t, "docs/cni.md"))[0]
		if output := admin.Shell(t, shown.Command).OK(); !console.Shows(shown.Shown, output) {
			t.Fatalf("the page shows:\n%s\nbut the output is:\n%s", shown.Shown, output)
		}
		checktest.Green(t, admin, "cni")
		harness.EventuallyWithin(t, patience, "the deletion's Event", func() error {
			events := admin.Kubectl(t, "-n", "shop", "get", "events", "--field-selector=reason=LinkerdCNINotConfigured").OK()
			if !strings.Contains(events, stuck.Name) {
				return fmt.Errorf("got %q", events)
			}
			return nil
		})
		c.ReadyPods(t, "shop", "app=web", 1)
		harness.Eventually(t, "a call between the nodes", func() error {
			return c.Exec(t, "shop", "deploy/client", "app", "/testapp", "load", "http://web:8080/").Err()
		})
		if _, err := harness.Get(t.Context(), "http://web.shop.svc.cluster.local:8080/"); err == nil || !strings.Contains(err.Error(), "403") {
			t.Errorf("want a client with no proxy refused, got %v", err)
		}
		checktest.Run(t, admin, "--wait=0").Expect(t, "data-plane-ip-families", "success")
	})
}
