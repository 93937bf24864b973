package inject_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/pkg/inject"
)

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      initContainers: [{name: setup, image: setup}]
      containers: [{name: app, image: app}]
`

// testRefresh follows the advice for a stale manual sidecar, on what the API server returns with all its defaults.
func (m *mesh) testRefresh(t *testing.T) {
	for verb, flags := range map[string]string{"apply": "", "create": "--native-sidecar=false"} {
		namespace := m.Namespace(t, "refresh-"+verb)
		first := "linkerd inject --manual -n " + namespace + " --proxy-version stale " + flags + " -"
		m.Admin.WithStdin(deployment).Shell(t, first+" | kubectl -n "+namespace+" "+verb+" -f -").OK()
		get := "kubectl -n " + namespace + " get deployment web -o yaml"
		report := m.Admin.Shell(t, get+" | linkerd inject --manual -").Stderr
		if !strings.Contains(report, "linkerd uninject - | linkerd inject --manual -") {
			t.Errorf("inject does not say how to refresh the sidecar: %s", report)
		}
		refresh := m.Admin.Shell(t, get+" | linkerd uninject - | linkerd inject --manual "+flags+" - | kubectl apply -f -")
		if refresh.OK(); !strings.Contains(refresh.Stderr, `proxy-version="stale"`) {
			t.Errorf("uninject does not name the setting that it drops: %s", refresh.Stderr)
		}
		spec := must(m.Admin.Client.AppsV1().Deployments(namespace).Get(t.Context(), "web", metav1.GetOptions{})).Spec.Template.Spec
		image := inject.ProxyContainer(&spec).Image
		if strings.HasSuffix(image, ":stale") || len(spec.InitContainers)+len(spec.Containers) != 4 {
			t.Errorf("after %s and a refresh, the pod is %+v", verb, spec)
		}
	}
}

func (m *mesh) testUninjectInAMeshedNamespace(t *testing.T) {
	namespace := m.Namespace(t, "uninject")
	manifest := strings.Replace(deployment, "{name: web}", "{name: web, namespace: uninject}", 1)
	report := func() string {
		return m.Admin.WithStdin(manifest).Shell(t, "linkerd inject - | linkerd uninject -").Stderr
	}
	if got := report(); !strings.HasSuffix(got, "\"web\" uninjected\n") {
		t.Errorf("in a plain namespace, got %q", got)
	}
	m.editNamespace(t, namespace, asks)
	if got := report(); strings.Contains(got, "uninjected") || !strings.Contains(got, "linkerd.io/inject: disabled") {
		t.Errorf("in a meshed namespace, got %q", got)
	}
}
