// Package install_test installs the control plane on a real node in each way that the manual offers.
package install_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m)) }

// removeAtEnd uninstalls, since the next test wants the whole cluster too.
func removeAtEnd(t *testing.T, c *harness.Cluster, namespace string) {
	t.Helper()
	c.Admin.Shell(t, "linkerd uninstall -l "+namespace+" | kubectl delete --ignore-not-found --wait=false -f -").OK()
	c.Admin.Kubectl(t, "wait", "--for=delete", "crd", "--all").OK()
}

func TestStagedInstall(t *testing.T) {
	c := harness.Node(t)
	checktest.Green(t, c.Admin, "pre", "-l", "mesh")
	c.Admin.Shell(t, "linkerd install setup -l mesh | kubectl apply -f -").OK()
	checktest.Green(t, c.Admin, "setup", "-l", "mesh")
	owner := c.OwnerOf(t, "mesh")
	owner.Shell(t, "linkerd install control-plane -l mesh | kubectl apply -f -").OK()
	for _, user := range []*harness.User{owner, c.Admin} {
		checktest.Green(t, user, "-l", "mesh").Expect(t, "webhook-injects", "success")
	}
	injector := c.ReadyPods(t, "mesh", names.LabelComponent+"="+names.Injector, 1)[0]
	if image := injector.Spec.Containers[0].Image; image != harness.ControllerImage() {
		t.Errorf("the injector runs %s", image)
	}

	pods := c.Admin.Client.CoreV1().Pods(c.Namespace(t, "apps"))
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{names.Inject: "enabled"}},
		// Only its spec matters here, so it is kept off the node.
		Spec: corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "app", Image: harness.BusyboxImage}}},
	}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if len(pod.Spec.InitContainers) != 2 || pod.Spec.InitContainers[0].Name != "linkerd-init" || pod.Labels[names.LabelNamespace] != "mesh" {
		t.Fatalf("the pod came back as %+v", pod)
	}
	proxy := pod.Spec.InitContainers[1]
	anchors := owner.Kubectl(t, "-n", "mesh", "get", "cm", names.TrustRootsConfigMap, "-o", `jsonpath={.data.ca-bundle\.crt}`).OK()
	if proxy.Image != string(harness.NeedsProxy) || proxy.RestartPolicy == nil ||
		!slices.Contains(proxy.Env, corev1.EnvVar{Name: "LINKERD2_PROXY_IDENTITY_TRUST_ANCHORS", Value: anchors}) {
		t.Errorf("the proxy is %+v", proxy)
	}
	c.Admin.Kubectl(t, "-n", "apps", "delete", "pod", "web").OK()
	t.Run("bundle", func(t *testing.T) { testBundle(t, c, owner, "mesh") })
	removeAtEnd(t, c, "mesh")
}

func TestBareInstall(t *testing.T) {
	c := harness.Node(t)
	c.Admin.Shell(t, "linkerd install --fail-closed | kubectl apply -f -").OK()
	checktest.Green(t, c.Admin)
	if profiles := strings.Fields(c.Admin.Kubectl(t, "-n", "linkerd", "get", "serviceprofiles", "-o", "name").OK()); len(profiles) != 3 {
		t.Errorf("the Job made %v", profiles)
	}
	if staged := c.Admin.Shell(t, "linkerd upgrade control-plane | kubectl apply -f -"); staged.OK() == "" || staged.Stderr != "" {
		t.Errorf("a staged upgrade gave %s", staged)
	}
	removeAtEnd(t, c, "linkerd")
}

func TestPlainHelm(t *testing.T) {
	c := harness.Node(t)
	chart := func(name string) string { return filepath.Join(harness.Root(t), "charts", name) }
	releases := [][]string{
		{"linkerd-crds", chart("crds"), "-n", "kube-system"},
		{"linkerd-setup", chart("setup"), "-n", "kube-system", "--set", "namespace=helmed"},
	}
	for _, release := range releases {
		c.Admin.Helm(t, append([]string{"install"}, release...)...).OK()
	}
	owner := c.OwnerOf(t, "helmed")
	owner.Helm(t, "install", "linkerd", chart("control-plane"), "-n", "helmed", "--set", "proxy.logLevl=debug").Fails("logLevl")
	owner.Helm(t, "install", "linkerd", chart("control-plane"), "-n", "helmed").OK()
	checktest.Green(t, c.Admin, "-l", "helmed")

	keys := func() string {
		return owner.Kubectl(t, "-n", "helmed", "get", "secret", names.WebhookCASecret, names.IssuerSecret, "-o", `jsonpath={.items[*].data.tls\.key}`).OK()
	}
	before := keys()
	for _, release := range releases {
		c.Admin.Helm(t, append([]string{"upgrade"}, release...)...).OK()
	}
	owner.Helm(t, "upgrade", "linkerd", chart("control-plane"), "-n", "helmed", "--set", "controller.logLevel=debug,proxy.uid=2000000000").OK()
	for _, user := range []*harness.User{owner, c.Admin} {
		checktest.Green(t, user, "-l", "helmed")
	}
	if keys() != before {
		t.Error("helm upgrade changed a key")
	}
	c.Admin.Linkerd(t, "upgrade", "-l", "helmed").Fails("helm upgrade")
	c.Admin.Linkerd(t, "install", "-l", "helmed", "--explain").OK()
	t.Run("bundle", func(t *testing.T) { testBundle(t, c, owner, "helmed") })
}
