// Package gitops_test syncs the install as GitOps tools do: server-side, and with a wait for health between the stages.
package gitops_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
)

func TestSync(t *testing.T) {
	c := harness.Start(t)
	page, err := os.ReadFile(filepath.Join(harness.Root(t), "docs/gitops.md"))
	if err != nil {
		t.Fatal(err)
	}
	repository := t.TempDir()
	run := func(t *testing.T, script string) string {
		t.Helper()
		return c.Admin.WithEnv("DIR="+repository, "ROOT="+harness.Root(t)).Shell(t, `cd "$DIR"`+"\n"+script).OK()
	}
	// Without --force-conflicts, the apply fails on any field that the YAML and a component both write.
	const sync = "kubectl apply --server-side -f "
	run(t, "echo 'viz: true' > values.yaml\n"+console.Blocks(string(page), "GitOps", "sh")[0]+sync+"setup.yaml")
	c.AwaitCRDs(t)

	t.Run("Argo CD is told not to wait for the APIService, nor AKS to edit the webhooks", func(t *testing.T) {
		run(t, `kubectl wait --for condition=Available=False apiservice/`+names.APIService("linkerd"))
		got := run(t, `kubectl get apiservices,mutatingwebhookconfigurations,validatingwebhookconfigurations -l linkerd.io/stage=setup -o jsonpath=`+
			`'{..annotations.argocd\.argoproj\.io/ignore-healthcheck},{..annotations.admissions\.enforcer/disabled}'`)
		if got != "true,true true" {
			t.Errorf("the annotations are %q", got)
		}
	})

	t.Run("a server-side apply stays in sync", func(t *testing.T) {
		harness.Eventually(t, "the control-plane stage", func() error {
			return c.Admin.Kubectl(t, "apply", "--server-side", "-f", filepath.Join(repository, "control-plane.yaml")).Err()
		})
		for _, component := range []string{names.Identity, names.Injector} {
			c.StartController(t, harness.ControllerSpec{Subcommand: component, Namespace: "linkerd",
				ServiceAccount: names.Workload(component), Service: names.Workload(component)})
		}
		checktest.Await(t, c.Admin, "setup-ca-bundle", "success", "", "setup")
		run(t, console.Blocks(string(page), "Server-side apply", "sh")[0])
		run(t, sync+"setup.yaml -f control-plane.yaml")
	})

	t.Run("the advice for helm template names no release", func(t *testing.T) {
		const values = "{namespace: templated, scope: namespaces, dataPlaneNamespaces: [default]}"
		run(t, "echo '"+values+"' > templated.yaml\n"+`helm template "$ROOT/charts/setup" -f templated.yaml | `+sync+"-\n"+
			"kubectl delete clusterrole linkerd-templated-destination")
		lost := checktest.Await(t, c.Admin, "setup-objects", "error", "helm template charts/setup", "setup", "-l", "templated")
		run(t, `cd "$ROOT"; `+strings.Join(lost.Find("setup-objects").With("VALUES_FILE", `"$DIR/templated.yaml"`).Fix, "\n"))
		checktest.Await(t, c.Admin, "setup-objects", "success", "", "setup", "-l", "templated")
	})

	t.Run("Helm does not wait for the APIService", func(t *testing.T) {
		for _, namespace := range []string{"three", "four"} {
			if namespace == "four" {
				c.UseHelm4(t)
			}
			run(t, `helm install `+namespace+` "$ROOT/charts/setup" --wait --timeout 2m --set viz=true,namespace=`+namespace+"\n"+
				"kubectl wait --for condition=Available=False apiservice/"+names.APIService(namespace))
		}
	})
}
