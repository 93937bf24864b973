package check_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

const asks = "linkerd.io/inject: enabled"

// inOrder runs steps that share a cluster, and stops at the first that fails.
func inOrder(t *testing.T) func(name string, run func(t *testing.T)) {
	return func(name string, run func(t *testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}
}

// manual returns the script that deploys a workload with its sidecar in the manifest.
func manual(namespace, name, flags string) string {
	inject := fmt.Sprintf("linkerd inject --manual %s - <<'END' | kubectl create -f -", flags)
	return strings.Replace(deployment(namespace, name, "", "", ""), "kubectl apply -f - <<'END'", inject, 1) + rolledOut(namespace, name)
}

func TestMeshedWorkloads(t *testing.T) {
	t.Parallel()
	c := start(t)
	install(t, c, "linkerd")
	checktest.Green(t, c.Admin)
	c.Namespace(t, "shop")
	c.Namespace(t, "left")
	c.Admin.Shell(t, deployment("shop", "web", "", asks, "")+manual("shop", "strict", "--default-inbound-policy deny --ingress")+
		"kubectl run -n shop bare --image app --annotations linkerd.io/inject=enabled\n"+rolledOut("shop", "web")).OK()

	// A pod cannot be created with an ephemeral container, so the fixes that replace this one must leave it out.
	c.Admin.Kubectl(t, "debug", "-n", "shop", "bare", "--image", "app").OK()

	step := inOrder(t)
	step("a meshed cluster has no next step", func(t *testing.T) {
		report := checktest.Green(t, c.Admin)
		report.Expect(t, "data-plane-settings", "success")
		if len(report.Next) > 0 {
			t.Errorf("next is %q", report.Next)
		}
	})
	step("a profile or a Service does not do what it says", func(t *testing.T) { profilesAndServices(t, c) })
	step("authorization policy", func(t *testing.T) { authorizationPolicy(t, c) })
	step("a run that proves nothing fails", func(t *testing.T) { nothingProved(t, c) })
	step("a missing range, and the proxies that then have old settings", func(t *testing.T) { networksAndSettings(t, c) })
	step("a finished Job holds up no rotation", func(t *testing.T) { finishedJob(t, c) })
	step("a pod's spec does not suit a proxy", func(t *testing.T) { unsuitablePods(t, c) })
	step("proxies are left outside the scope", func(t *testing.T) { strandedProxies(t, c) })
}

func nothingProved(t *testing.T, c *harness.Cluster) {
	user, owner := c.OwnerOf(t, "shop"), c.OwnerOf(t, "linkerd")
	viewer := c.User(t, "viewer", harness.ViewerOf("linkerd"))
	const gate = "--min-cert-lifetime 720h --fail-on-warning"
	for _, test := range []struct {
		user           *harness.User
		args, id, text string
	}{
		{user, "-l no-such-mesh --fail-on-warning", "setup-record", "shows a mesh in namespace no-such-mesh"},
		{user, "data-plane -l no-such-mesh -n shop", "setup-record", "shows a mesh in namespace no-such-mesh"},
		{user, "control-plane", "setup-record", "shows a mesh"},
		{user, gate, "setup-record", "shows a mesh"},
		{user, gate + " -n shop", "identity-anchors", "--min-cert-lifetime needs"},
		{user, "data-plane -n shop " + gate, "identity-anchors", "--min-cert-lifetime needs"},
		{user, "-n shop --expected-version 9.0.0", "setup-version", "--expected-version needs"},
		{viewer, gate, "identity-issuer", "--min-cert-lifetime needs"},
		{owner, "-n shop", "data-plane-scope", "no pod in namespace shop"},
		{owner, "data-plane", "data-plane-scope", "no pod could be checked"},
		{owner, "cni", "cni-pods", "may not read the CNI stage"},
	} {
		if err := checktest.Run(t, test.user, strings.Fields(test.args)...).Has(test.id, "error", test.text); err != nil {
			t.Errorf("%s runs check %s: %v", test.user.Name, test.args, err)
		}
	}
	advice := checktest.Run(t, user).Find("setup-record")
	checktest.Follow(t, user, advice.With("YOUR_NAMESPACE", "shop"))
	checktest.Green(t, user, "-n", "shop").Expect(t, "data-plane-ready", "success")
	checktest.Green(t, owner, strings.Fields(gate)...).Expect(t, "identity-issuer", "success")
}

func networksAndSettings(t *testing.T, c *harness.Cluster) {
	admin := c.Admin
	admin.Linkerd(t, "upgrade", "control-plane", "--set", "clusterNetworks=192.168.0.0/16").Fails("pre-networks", "leaves out 10.96.0.0/16")
	admin.LinkerdApply(t, "upgrade", "control-plane", "--skip-checks", "--set", "clusterNetworks=192.168.0.0/16")
	checktest.Run(t, c.OwnerOf(t, "linkerd")).Expect(t, "data-plane-networks", "error", "Service linkerd/", "is estimated")
	gap := checktest.Run(t, admin).Expect(t, "data-plane-networks", "error", "leaves out 10.96.0.0/16", "leaves out 10.244.0.0/24")
	checktest.Follow(t, admin, gap)

	report := checktest.Run(t, admin)
	report.Expect(t, "data-plane-networks", "success")
	stale := report.Expect(t, "data-plane-settings", "warning",
		"Deployment shop/web runs with old", "Deployment shop/strict runs with old", "Pod shop/bare runs with old",
		"DESTINATION_PROFILE_NETWORKS")
	harness.Eventually(t, "the injector to have the new networks", func() error {
		return admin.Shell(t, "kubectl run -n shop p --image app --annotations linkerd.io/inject=enabled --dry-run=server -o yaml | "+
			"grep 10.96.0.0/16").Err()
	})
	checktest.Follow(t, admin, stale)
	admin.Shell(t, rolledOut("shop", "web")+rolledOut("shop", "strict")+"kubectl wait -n shop --for condition=ready pod/bare").OK()
	checktest.Green(t, admin).Expect(t, "data-plane-scope", "success", "3 pods with a proxy")
	manifest := admin.Kubectl(t, "get", "-n", "shop", "deployment/strict", "-o", "yaml").OK()
	for _, kept := range []string{"value: deny", "LINKERD2_PROXY_INGRESS_MODE", "10.96.0.0/16"} {
		if !strings.Contains(manifest, kept) {
			t.Errorf("the renewed sidecar lacks %s:\n%s", kept, manifest)
		}
	}
}

func finishedJob(t *testing.T, c *harness.Cluster) {
	admin := c.Admin
	admin.Apply(t, `{apiVersion: batch/v1, kind: Job, metadata: {name: report, namespace: shop}, spec: {template: {
		metadata: {annotations: {`+asks+`}}, spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}}}`)
	pod := c.ReadyPods(t, "shop", "job-name=report", 1)[0]
	admin.LinkerdApply(t, "upgrade", "control-plane", "--rotate-anchor")
	checktest.Run(t, admin).Expect(t, "anchor-rotation", "warning", "wait --for condition=complete --timeout 1h job/report")

	// The phase stays Running while the proxy drains.
	admin.Kubectl(t, "patch", "-n", "shop", "pod", pod.Name, "--subresource", "status", "--type", "json", "-p",
		`[{"op":"replace","path":"/status/containerStatuses/0/state","value":{"terminated":{"exitCode":0}}}]`).OK()
	if report := checktest.Run(t, admin); strings.Contains(report.String(), "report") {
		t.Errorf("the finished Job is still in the way:\n%s", report)
	}
	admin.Kubectl(t, "delete", "-n", "shop", "deployment/strict", "deployment/web", "pod/bare", "job/report").OK()
	admin.LinkerdApply(t, "upgrade", "control-plane", "--switch-anchor", "--force")
	admin.LinkerdApply(t, "upgrade", "control-plane", "--retire-anchor", "--force")
	checktest.Await(t, admin, "data-plane-scope", "success", "0 pods with a proxy", "data-plane")
	// New pods must have only the new anchor, or they would draw a warning of their own.
	harness.Eventually(t, "the injector to have one anchor", func() error {
		return admin.Shell(t, "test $(kubectl run -n shop p --image app --annotations linkerd.io/inject=enabled --dry-run=server -o yaml | "+
			"grep -c 'BEGIN CERT') = 1").Err()
	})
}

func unsuitablePods(t *testing.T, c *harness.Cluster) {
	probed := func(name, annotations, probe string) string {
		return strings.Replace(deployment("shop", name, "", asks+annotations, ""), "image: app,", "image: app, readinessProbe: {"+probe+"},", 1) +
			rolledOut("shop", name)
	}
	const strict = `, config.linkerd.io/default-inbound-policy: all-authenticated, config.linkerd.io/opaque-ports: "8080"`
	// The fix opens an editor, which here does what the cause advises.
	checktest.Breakage{
		Script: probed("tcp", "", "tcpSocket: {port: 8080}"), Settle: rolledOut("shop", "tcp"),
		ID: "data-plane-pod-spec", Cause: "Deployment shop/tcp: the tcpSocket readinessProbe", Warns: true,
	}.Verify(t, c.Admin.WithEnv("KUBE_EDITOR=sed -i s/tcpSocket:/httpGet:/"))
	checktest.Breakage{
		Script: probed("opaque", strict, "httpGet: {port: 8080}"), Settle: rolledOut("shop", "opaque"),
		ID: "data-plane-pod-spec", Cause: "on the opaque port 8080",
	}.Verify(t, c.Admin.WithEnv("KUBE_EDITOR=sed -i /^.*.config.linkerd.io.opaque-ports:/d"))
	checktest.Breakage{
		Script: "kubectl autoscale -n shop deployment tcp --max 3", Settle: rolledOut("shop", "tcp"),
		ID: "data-plane-autoscalers", Cause: "cannot scale Deployment shop/tcp", Warns: true,
	}.Verify(t, c.Admin)
}

func strandedProxies(t *testing.T, c *harness.Cluster) {
	admin := c.Admin
	admin.Shell(t, deployment("left", "web", "", asks, "")+manual("left", "fixed", "")+rolledOut("left", "web")).OK()
	const cause = "Deployment left/web has a proxy of this control plane outside its scope"
	for _, narrow := range []string{
		"--exclude-namespaces left,other", "--exclude-namespaces left", "--data-plane-namespaces shop --unset excludeNamespaces",
	} {
		admin.Shell(t, "linkerd upgrade setup --force "+narrow+" | kubectl apply -f -").OK()
		stranded := checktest.Run(t, admin, "data-plane", "--wait", "0").Expect(t, "data-plane-stranded", "error", cause)
		_, widen, _ := strings.Cut(stranded.Note, "a cluster admin runs: ")
		admin.Shell(t, widen).OK()
		checktest.Green(t, admin, "data-plane").Expect(t, "data-plane-scope", "success", "4 pods with a proxy")
	}
	checktest.Breakage{
		Script: "linkerd upgrade setup --force --data-plane-namespaces shop | kubectl apply -f -",
		ID:     "data-plane-stranded", Cause: cause, Settle: rolledOut("left", "web") + rolledOut("left", "fixed"),
	}.Verify(t, admin, "data-plane")
}
