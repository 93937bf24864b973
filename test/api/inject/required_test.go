package inject_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/test/harness"
)

// No injector runs here, so every call to the webhook fails, as one to a frozen replica does.
func TestHighlyAvailableSetupRefusesExactlyThePodsThatWouldBeInjected(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	m := &mesh{Cluster: c}
	c.Admin.LinkerdApply(t, "install", "setup", "--skip-checks", "--ha", "--exclude-namespaces", "excluded")
	for _, name := range []string{"asking", "silent", "excluded"} {
		c.Namespace(t, name)
	}
	m.editNamespace(t, "excluded", asks)
	m.editNamespace(t, "asking", asks)
	refused := func(a *admitted) bool { return strings.Contains(fmt.Sprint(a.err), "no injector added one") }
	harness.Eventually(t, "the policy", func() error { return expect(refused(m.dryRun(t, "asking", "", app)), "a pod started without a proxy") })
	noError(t, m.dryRun(t, "silent", "", app).err)
	noError(t, m.dryRun(t, "excluded", "", app).err)

	beside := func(container string) string { return "containers: [{name: app, image: app}, {" + container + "}]" }
	for _, pod := range [][2]string{
		{"annotations: {linkerd.io/inject: enbled}", app},
		{"annotations: {linkerd.io/inject: disabled}", app},
		{"labels: {linkerd.io/inject: disabled}", app},
		{"labels: {linkerd.io/control-plane-component: x}", app},
		{"labels: {linkerd.io/cni-resource: x}", app},
		{"annotations: {kubernetes.io/config.mirror: x}", app + ", nodeName: a"},
		{"", app + ", hostNetwork: true"},
		{"", app + ", os: {name: windows}"},
		{"", app + ", os: {name: linux}"},
		{"", app + ", nodeSelector: {kubernetes.io/os: windows}"},
		{"", app + ", volumes: [{name: linkerd-identity-token, emptyDir: {}}]"},
		{"", app + ", volumes: [{name: linkerd-identity-end-entity, emptyDir: {}}]"},
		{"", app + ", volumes: [{name: linkerd-proxy-init-xtables-lock, emptyDir: {}}]"},
		{"", app + ", volumes: [{name: data, emptyDir: {}}]"},
		{"", app + ", initContainers: [{name: linkerd-init, image: a}]"},
		{"", beside("name: linkerd-proxy, image: a")},
		{"", beside("name: istio-proxy, image: a")},
		{"", beside("name: other, image: 'docker.io/istio/proxyv2:1'")},
		{"", beside("name: other, image: 'example.com/my/proxy:1'")},
	} {
		// The namespace that asks for nothing gives the pod back as the API server reads it.
		read := m.dryRun(t, "silent", pod[0], pod[1])
		noError(t, read.err)
		asking := metav1.ObjectMeta{Name: "asking", Annotations: map[string]string{"linkerd.io/inject": "enabled"}}
		injected := inject.Decide(&corev1.Pod{ObjectMeta: read.ObjectMeta, Spec: read.Spec}, asking).Skip == inject.NotSkipped
		if got := m.dryRun(t, "asking", pod[0], pod[1]); refused(got) != injected || !injected && got.err != nil {
			t.Errorf("%q would be injected: %v; the API server says: %v", pod, injected, got.err)
		}
	}
}
