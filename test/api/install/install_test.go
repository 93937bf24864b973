// Package install_test runs the install stages, and their upgrade and removal, against a real API server.
package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

// scoped installs both stages for a control plane that meshes only NAME-apps, so that several can share a cluster.
func scoped(t *testing.T, c *harness.Cluster, name string, setupFlags ...string) (owner *harness.User) {
	t.Helper()
	c.Admin.LinkerdApply(t,
		append([]string{"install", "setup", "-l", name, "--data-plane-namespaces", c.Namespace(t, name+"-apps")}, setupFlags...)...)
	owner = c.User(t, name+"-owner", harness.AdminOf(name)).WithEnv("LINKERD_NAMESPACE=" + name)
	harness.Eventually(t, "the owner's pre-checks", func() error { return owner.Linkerd(t, "install", "control-plane").Err() })
	owner.LinkerdApply(t, "install", "control-plane")
	return owner
}

func pod(namespace, name, metadata string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, %s}, spec: {containers: [{name: app, "+
		"image: app}]}}", name, namespace, metadata)
}

func TestStagesAndTheirPrivileges(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	c.Namespace(t, "linkerd")
	owner := c.User(t, "owner", harness.AdminOf("linkerd"))
	owner.Linkerd(t, "install", "control-plane").Fails("linkerd install setup -l linkerd | kubectl apply -f -", "--from-setup setup.yaml")
	owner.Linkerd(t, "install", "setup").Fails("cluster admin")
	c.Admin.Linkerd(t, "install", "setup", "--as", "owner").Fails("cluster admin")

	setup := c.Admin.LinkerdApply(t, "install", "setup", "--set", "webhookTimeoutSeconds=3").Stdout
	harness.Eventually(t, "the owner's pre-checks", func() error { return owner.Linkerd(t, "install", "control-plane").Err() })
	plane := owner.LinkerdApply(t, "install", "control-plane", "--set", "resources.identity.cpu.limit=1000m").Stdout

	t.Run("running a stage again changes nothing", func(t *testing.T) {
		for _, verb := range []string{"install", "upgrade"} {
			if c.Admin.Linkerd(t, verb, "setup").OK() != setup || owner.Linkerd(t, verb, "control-plane").OK() != plane {
				t.Errorf("%s differs from the first install", verb)
			}
		}
		if diff := c.Admin.Linkerd(t, "upgrade", "setup", "--diff").OK() +
			owner.Linkerd(t, "upgrade", "control-plane", "--diff").OK(); diff != "" {
			t.Errorf("--diff shows:\n%s", diff)
		}
		if surplus := c.Admin.Linkerd(t, "prune").OK(); surplus != "" {
			t.Errorf("prune shows:\n%s", surplus)
		}
	})
	t.Run("the webhooks have the chosen timeout", func(t *testing.T) {
		got := c.Admin.Kubectl(t, "get", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o",
			"jsonpath={..timeoutSeconds}").OK()
		if !slices.Equal(slices.Compact(strings.Fields(got)), []string{"3"}) {
			t.Errorf("the timeouts are %s", got)
		}
	})

	t.Run("kubectl prunes one stage and not the other", func(t *testing.T) {
		stages := map[string]string{"setup": setup, "control-plane": plane}
		for stage := range stages {
			c.Admin.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: old-%s, namespace: linkerd, "+
				"labels: {%s: linkerd, %s: %[1]s}}}",
				stage, names.LabelNamespace, names.LabelStage))
		}
		for stage, manifests := range stages {
			got := c.Admin.Apply(t, manifests, "--prune", "-l", names.LabelNamespace+"=linkerd,"+names.LabelStage+"="+stage)
			if strings.Count(got, " pruned\n") != 1 || !strings.Contains(got, "configmap/old-"+stage+" pruned") {
				t.Errorf("applying %s gave:\n%s", stage, got)
			}
		}
	})

	t.Run("the CLI writes nothing but dry runs", func(t *testing.T) {
		before := len(c.Audit(t, harness.Request{User: owner.Name}))
		for _, verb := range []string{"install", "upgrade", "prune", "uninstall"} {
			owner.Linkerd(t, verb, "control-plane").OK()
		}
		for _, request := range c.Audit(t, harness.Request{User: owner.Name})[before:] {
			if request.Verb != "get" && request.Verb != "list" && !strings.Contains(request.URI, "dryRun=All") &&
				!strings.HasSuffix(request.Resource, "reviews") {
				t.Errorf("%+v", request)
			}
		}
	})
	t.Run("a saved setup with another CA is refused", func(t *testing.T) {
		stale := harness.NoCluster(t).Linkerd(t, "install", "setup").OK()
		owner.WithStdin(stale).Linkerd(t, "install", "control-plane", "--from-setup", "-").Fails("another webhook CA")
		if owner.WithStdin(setup).Linkerd(t, "install", "control-plane", "--from-setup", "-").OK() != plane {
			t.Error("the saved setup gives another control plane than the live one")
		}
	})
	t.Run("diff and upgrade see an altered object", func(t *testing.T) {
		owner.Kubectl(t, "-n", "linkerd", "scale", "deploy/linkerd-identity", "--replicas", "0").OK()
		if diff := owner.Linkerd(t, "upgrade", "control-plane", "--diff").OK(); !strings.Contains(diff, "-  replicas: 0\n+  replicas: 1") {
			t.Errorf("--diff shows:\n%s", diff)
		}
		owner.LinkerdApply(t, "upgrade", "control-plane", "--ha")
		if diff := owner.Linkerd(t, "upgrade", "control-plane", "--ha=false", "--diff").OK(); !strings.Contains(diff,
			"-      topologySpreadConstraints:") {
			t.Errorf("--diff misses a removal:\n%s", diff)
		}
		owner.LinkerdApply(t, "upgrade", "control-plane", "--unset", "highAvailability")
		if pruned := owner.Shell(t, "linkerd prune control-plane | kubectl delete -f -").OK(); strings.Count(pruned,
			"poddisruptionbudget") != 3 || strings.Count(pruned, "\n") != 3 {
			t.Errorf("prune deleted:\n%s", pruned)
		}
	})
	t.Run("with the record gone, install keeps the CA in use", func(t *testing.T) {
		c.Admin.Kubectl(t, "delete", "clusterrole", "linkerd-linkerd-setup").OK()
		for _, verb := range []string{"upgrade", "prune", "uninstall"} {
			c.Admin.Linkerd(t, verb, "setup").Fails("no usable record")
		}
		if c.Admin.LinkerdApply(t, "install", "setup", "--set", "webhookTimeoutSeconds=3").Stdout != setup {
			t.Error("the setup stage changed")
		}
	})
	t.Run("while the injector is down", func(t *testing.T) { testInjectorDown(t, c) })
}

func testInjectorDown(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, name := range []string{"plain", "labelled", "cert-manager", "spared", "kube-system"} {
		c.Namespace(t, name)
	}
	c.Admin.Kubectl(t, "label", "namespace", "labelled", "linkerd.io/inject=enabled").OK()
	const asks = "annotations: {linkerd.io/inject: enabled}"
	expect := func(refused bool, namespace, metadata string) {
		t.Helper()
		harness.Eventually(t, fmt.Sprintf("refused=%t for {%s} in %s", refused, metadata, namespace), func() error {
			got := c.Admin.WithStdin(pod(namespace, "p", metadata)).Kubectl(t, "create", "--dry-run=server", "-f", "-")
			if refused && strings.Contains(got.Stderr, "failed calling webhook") || !refused && got.Code == 0 {
				return nil
			}
			return fmt.Errorf("%s", got)
		})
	}
	expect(true, "plain", asks)
	expect(true, "plain", "labels: {linkerd.io/inject: ingress}")
	expect(true, "labelled", "")
	expect(false, "plain", "")
	expect(false, "labelled", "annotations: {linkerd.io/inject: disabled}")

	c.Admin.Linkerd(t, "upgrade", "setup", "--fail-closed").Fails("no injector is running")
	c.Admin.LinkerdApply(t, "upgrade", "setup", "--fail-closed", "--exclude-namespaces", "spared", "--skip-checks")
	expect(true, "plain", "")
	for _, namespace := range []string{"kube-system", "cert-manager", "spared"} {
		expect(false, namespace, asks)
	}
	injector, err := c.Admin.Client.AppsV1().Deployments("linkerd").Get(t.Context(), names.Workload(names.Injector), metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	// The namespace enforces Pod Security restricted, so this also shows that the injector complies.
	createReplica := func(labels map[string]string) error {
		replica := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", Labels: labels}, Spec: injector.Spec.Template.Spec}
		_, err := c.Admin.Client.CoreV1().Pods("linkerd").Create(t.Context(), replica,
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	if err := createReplica(injector.Spec.Template.Labels); err != nil {
		t.Errorf("the injector cannot start: %v", err)
	}

	c.Admin.LinkerdApply(t, "upgrade", "setup", "--set", "optInOnly=true")
	expect(false, "plain", "")
	expect(true, "plain", asks)

	// With its own namespace in scope, only its labels let the injector start.
	c.Admin.LinkerdApply(t, "upgrade", "setup", "--unset", "optInOnly", "--data-plane-namespaces=", "--skip-checks")
	expect(true, "linkerd", "")
	if with, without := createReplica(injector.Spec.Template.Labels), createReplica(nil); with != nil ||
		!strings.Contains(fmt.Sprint(without), "failed calling webhook") {
		t.Errorf("the injector's pod got %v, and without its labels %v", with, without)
	}
}

func TestBareInstallIsOneApply(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	first := c.Admin.Linkerd(t, "install", "-o", "json", "--webhook-ca", "controller").OK()
	c.Admin.Apply(t, first, "--server-side")
	if c.Admin.Linkerd(t, "upgrade", "-o", "json").OK() != first {
		t.Error("upgrade differs from the install")
	}
	if surplus := c.Admin.Linkerd(t, "prune").OK(); surplus != "" {
		t.Errorf("prune shows:\n%s", surplus)
	}
	t.Run("a foreign or newer CRD is left alone", func(t *testing.T) {
		for _, edit := range []string{
			`{"annotations":{"linkerd.io/version":"99.0.0"}}`,
			`{"annotations":{"linkerd.io/version":null},"labels":{"linkerd.io/stage":null}}`,
		} {
			c.Admin.Kubectl(t, "patch", "crd", names.ServiceProfileCRD, "-p", `{"metadata":`+edit+"}").OK()
			for _, verb := range []string{"install", "upgrade", "uninstall"} {
				if got := c.Admin.Linkerd(t, verb); strings.Contains(got.OK(), "name: "+names.ServiceProfileCRD) ||
					!strings.Contains(got.Stderr, "left as it is") {
					t.Errorf("after %q, %s says: %s", edit, verb, got.Stderr)
				}
			}
		}
	})
}

// These flags add or replace whole parts of an install.
func TestUpgradeKeepsOptionalParts(t *testing.T) {
	t.Parallel()
	nobody, mutation := harness.NoCluster(t), filepath.Join(t.TempDir(), "mutation.yaml")
	if err := os.WriteFile(mutation,
		[]byte("apiVersion: legion.planet.com/v1alpha1\nkind: PodMutation\nspec: {template: {spec: {hostname: a}}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, flags := range [][]string{
		{"--viz", "--tap", "--proxy-version=edge-1", "--pod-mutation", mutation},
		{"--viz", "--prometheus-url=http://prometheus.example", "--identity-external-issuer", "--identity-external-ca"},
	} {
		installed := nobody.Linkerd(t, append([]string{"install"}, flags...)...).OK()
		if diff := cmp.Diff(installed, nobody.WithStdin(installed).Linkerd(t, "upgrade", "--from-manifests", "-").OK()); diff != "" {
			t.Errorf("%s (-installed +upgraded):\n%s", flags, diff)
		}
	}
	// A saved choice outranks a preset that comes later.
	installed := nobody.Linkerd(t, "install", "--controller-replicas=2").OK()
	if got := nobody.WithStdin(installed).Linkerd(t, "upgrade", "--ha", "--from-manifests", "-").OK(); strings.Count(got,
		"replicas: 2\n") != 3 {
		t.Errorf("--ha changed the replicas:\n%s", got)
	}
}
