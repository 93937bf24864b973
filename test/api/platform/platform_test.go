// Package platform_test gives a real API server the objects by which each platform is known, and installs with what check then advises.
package platform_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/console"
	"example.com/linkerd/test/harness"
)

func node(name, labels, spec, info string) string {
	return "{apiVersion: v1, kind: Node, metadata: {name: " + name + ", labels: {" + labels + "}}, " +
		"spec: {" + spec + "}, status: {nodeInfo: {" + info + "}}}\n---\n"
}

func daemonSet(name string) string {
	return "{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: kube-system, name: " + name + `}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}
---
`
}

// crd returns a definition that takes any object.
func crd(group, kind string) string {
	plural := strings.ToLower(kind) + "s"
	return "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: " + plural + "." + group + "}, spec: {group: " + group +
		", scope: Namespaced, names: {kind: " + kind + ", plural: " + plural + `},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---
`
}

// warden refuses the capability as Autopilot does.
const warden = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: warden}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
  - expression: "!object.spec.containers.exists(c, 'NET_ADMIN' in c.?securityContext.capabilities.add.orValue([]))"
    message: denied by autogke-default-linux-capabilities
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: warden},
  spec: {policyName: warden, validationActions: [Deny]}}
`

func TestPlatforms(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	admin := c.Admin
	with := func(t *testing.T, manifest string) (remove func()) {
		t.Helper()
		admin.WithStdin(manifest).Kubectl(t, "create", "-f", "-").OK()
		return func() { admin.WithStdin(manifest).Kubectl(t, "delete", "-f", "-").OK() }
	}

	t.Run("AKS needs nothing", func(t *testing.T) {
		defer with(t, node("aks-0", "kubernetes.azure.com/cluster: group", "", "")+
			node("windows", "kubernetes.io/os: windows", "", "containerRuntimeVersion: 'docker://20'"))()
		checktest.Green(t, admin, "pre").Expect(t, "pre-platform", "success", "recognised AKS, IPv4")
	})
	t.Run("the example of the manual", func(t *testing.T) {
		defer with(t, node("minikube", "", "", "containerRuntimeVersion: 'docker://28.1.1'"))()
		steps := console.Steps(harness.ReadFile(t, "docs/platforms.md"))
		if len(steps) == 0 {
			t.Fatal("the page has no steps")
		}
		for _, step := range steps {
			if got := admin.Shell(t, step.Command).OK(); !console.Shows(step.Shown, got) {
				t.Errorf("the page shows:\n%s\nbut the output is:\n%s", step.Shown, got)
			}
		}
		admin.Linkerd(t, "install").Fails("pre-platform", "--set proxyInit.runAsRoot=true")
		admin.Linkerd(t, "install", "--set", "proxyInit.runAsRoot=true").OK()
	})
	t.Run("Autopilot", func(t *testing.T) {
		defer with(t, node("gk3-a", "", "", "kubeletVersion: v1.34.1-gke.100"))()
		checktest.Run(t, admin, "pre").Expect(t, "pre-platform", "warning", "recognised GKE Autopilot", "proxy.resources.cpu.request")
		admin.Linkerd(t, "install", "cni").Fails("the CNI stage cannot run")
		defer with(t, warden)()
		checktest.Await(t, admin, "pre-platform", "error", "--workload-policies=allow-net-admin", "pre")
	})
	t.Run("OpenShift", func(t *testing.T) {
		defer with(t, crd("security.openshift.io", "Constraint"))()
		checktest.Await(t, admin, "pre-platform", "warning", "--set controller.uid=-1,controller.gid=-1", "pre")
	})
	t.Run("EKS with Cilium and IPv6 pods", func(t *testing.T) {
		defer with(t, node("ip-10", "", "podCIDRs: ['2600:1f14:0:a01::/64']", "kubeletVersion: v1.34.1-eks-1a2b3c4")+daemonSet("cilium")+
			`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: cilium-config},
  data: {ipam: cluster-pool, kube-proxy-replacement: "true", cni-exclusive: "true"}}`)()
		// The discovery of the API server forgets the last platform's group a moment after its CRD has gone.
		report := checktest.Await(t, admin, "pre-platform", "warning", "recognised EKS, Cilium, IPv4, IPv6", "pre")
		if got := admin.Linkerd(t, "install", "setup"); !strings.Contains(got.Stderr, "--set webhookHostNetwork=true") ||
			got.OK() == "" || strings.Contains(got.Stdout, "privileged") {
			t.Errorf("install must warn, and print what its flags say: %s", got.Stderr)
		}
		if got := admin.Linkerd(t, "install", "cni", "--set", "proxyInit.ipv6=true"); !strings.Contains(got.Stderr, "cni.exclusive=false") {
			t.Errorf("the CNI stage has no warning: %s", got.Stderr)
		}
		advice := report.Expect(t, "pre-platform", "warning", "webhookHostNetwork=true", "proxyInit.ipv6=true", "2600:1f14:0:a00::/56")
		if !slices.Equal(report.Next, advice.Fix) {
			t.Errorf("the next step is %q, and not %q", report.Next, advice.Fix)
		}
		checktest.Follow(t, admin, report.Expect(t, "pre-cilium", "warning", "socketLB.hostNamespaceOnly=true"))
		admin.Shell(t, advice.Fix[0]).OK()
		c.AwaitCRDs(t)
		admin.Shell(t, advice.Fix[1]).OK()
		checktest.Green(t, admin, "pre", "control-plane").Expect(t, "pre-cilium", "success")
		admin.Kubectl(t, "-n", "kube-system", "patch", "configmap", "cilium-config", "-p", `{"data": {"bpf-lb-sock-hostns-only": "false"}}`).OK()
		checktest.Run(t, admin, "data-plane", "--wait", "0").Expect(t, "data-plane-cilium", "warning", "socketLB.hostNamespaceOnly=true")
		checktest.Run(t, c.OwnerOf(t, "linkerd"), "pre", "control-plane").Expect(t, "pre-platform", "success", "you may not read nodes")
	})
	t.Run("production values", func(t *testing.T) { testProductionValues(t, c) })
}

// testProductionValues has the API server judge the objects of the example, and follows them through check, prune and uninstall.
func testProductionValues(t *testing.T, c *harness.Cluster) {
	admin, file := c.Admin, filepath.Join(harness.Root(t), "examples/production.yaml")
	admin.LinkerdApply(t, "upgrade", "setup", "-f", file)
	admin.Linkerd(t, "upgrade", "control-plane", "-f", file).Fails("does not serve monitoring.coreos.com/v1")
	admin.Apply(t, crd("monitoring.coreos.com", "PodMonitor"))
	c.AwaitCRDs(t)
	harness.Eventually(t, "the PodMonitor API", func() error { return admin.Linkerd(t, "upgrade", "control-plane", "-f", file).Err() })
	admin.LinkerdApply(t, "upgrade", "control-plane", "-f", file)
	report := checktest.Run(t, admin, "--wait", "0")
	report.Expect(t, "setup-drift", "success")
	report.Expect(t, "control-plane-drift", "success")

	expect := func(command string, policies, monitors int) {
		t.Helper()
		got := admin.Linkerd(t, command, "control-plane").OK()
		if strings.Count(got, "kind: NetworkPolicy") < policies || strings.Count(got, "kind: PodMonitor") != monitors {
			t.Errorf("%s printed:\n%s", command, got)
		}
	}
	expect("prune", 0, 0)
	expect("uninstall", 3, 2)
	admin.LinkerdApply(t, "upgrade", "control-plane", "--set", "networkPolicy.enabled=false,podMonitor.enabled=false")
	expect("prune", 3, 2)
}
