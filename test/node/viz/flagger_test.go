package viz_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

const (
	flaggerImage = "localhost/linkerd/flagger:test"
	// flaggerDeployment is what Flagger's chart renders from the values in the manual, with this test's image.
	flaggerDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: flagger-system, name: flagger}
spec:
  selector: {matchLabels: {app: flagger}}
  template:
    metadata:
      labels: {app: flagger}
      annotations: {linkerd.io/inject: enabled}
    spec:
      serviceAccountName: flagger
      containers:
      - name: flagger
        image: ` + flaggerImage + `
        args: [-log-level=info, -mesh-provider=linkerd, "-metrics-server=http://linkerd-prometheus.linkerd:9091", -control-loop-interval=2s]
`
)

// flagger replays docs/flagger.md.
func (in install) flagger(t *testing.T) {
	checkout := harness.FlaggerCheckout(t)
	root := t.TempDir()
	in.Admin.Run(t, "install", filepath.Join(checkout, "flagger"), root).OK()
	in.Admin.Run(t, "chmod", "a+rx", root).OK()
	in.PackImage(t, flaggerImage, root, "/flagger")
	in.Admin.Run(t, "ctr", "--namespace", "k8s.io", "images", "tag", "--force", harness.BusyboxImage, "docker.io/library/busybox:1.37").OK()
	in.Namespace(t, "flagger-system")
	for _, file := range []string{"crd.yaml", "account.yaml", "rbac.yaml"} {
		in.Admin.Kubectl(t, "apply", "--server-side", "-f", filepath.Join(checkout, "kustomize", "base", "flagger", file)).OK()
	}
	in.AwaitCRDs(t)
	in.Admin.Apply(t, flaggerDeployment)
	pod := in.ReadyPods(t, "flagger-system", "app=flagger", 1)[0]
	defer func() {
		t.Logf("Flagger's log:\n%s", in.Logs(t, pod.Namespace, pod.Name, "flagger"))
		in.owner.LinkerdApply(t, "upgrade", "control-plane", "--unset", "prometheus.clients")
		for _, namespace := range []string{"flagger-system", "releases"} {
			in.Admin.Kubectl(t, "delete", "deployments", "-n", namespace, "--all", "--wait=false").OK()
		}
	}()

	page, example := harness.ReadFile(t, "docs/flagger.md"), harness.ReadFile(t, "examples/flagger-canary.yaml")
	replay(t, in.Admin, page)
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page, -1) {
		if !strings.Contains(example, block[1]) {
			t.Errorf("the page shows YAML that the example does not have:\n%s", block[1])
		}
	}
}
