package scope_test

import (
	"path/filepath"
	"strings"
	"testing"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/grants"
	"example.com/linkerd/test/harness"
)

func testCNI(t *testing.T, c *harness.Cluster) {
	admin := c.Admin
	admin.Linkerd(t, "upgrade", "cni").Fails("linkerd install cni")
	team := newPlane(t, c, "plugged")
	team.owner.Linkerd(t, "install", "cni").Fails("needs a cluster admin")
	admin.LinkerdApply(t, "install", "setup", "-l", team.namespace, "--data-plane-namespaces=", "--linkerd-cni-enabled")
	team.owner.LinkerdApply(t, "install", "control-plane")
	admin.Linkerd(t, "install", "cni", "--cni-namespace", team.namespace).Fails("root on every node")

	admin.Linkerd(t, "install", "cni", "--set=proxyInit.ipv6=true").Fails("the cluster has no IPv6", "--set proxyInit.ipv6=false")
	team.owner.Linkerd(t, "upgrade", "control-plane", "--set=proxyInit.ipv6=true").Fails("the cluster has no IPv6")

	first := admin.LinkerdApply(t, "install-cni", "--cni-namespace=nodes", "--dest-cni-bin-dir=/home/kubernetes/bin",
		"--admin-port=5191").Stdout
	admin.Linkerd(t, "install", "cni").Fails("--cni-namespace nodes")
	expectEqual(t, "an upgrade with no flags", first, admin.Linkerd(t, "upgrade", "cni", "--cni-namespace=nodes").OK())
	checkCNI := func() checktest.Report {
		return checktest.Run(t, admin, "cni", "--cni-namespace=nodes", "-l", team.namespace, "--wait", "0")
	}
	admin.Kubectl(t, "patch", "clusterrole", "linkerd-cni", "--type=json", "-p",
		`[{"op":"add","path":"/rules/0/verbs/-","value":"delete"}]`).OK()
	broken := checkCNI()
	checktest.Follow(t, admin, broken.Expect(t, "cni-drift", "error", "ClusterRole linkerd-cni"))
	checktest.Follow(t, team.owner, broken.Expect(t, "cni-settings", "error", "5191"))
	mended := checkCNI()
	mended.Expect(t, "cni-drift", "success")
	mended.Expect(t, "cni-settings", "success")

	admin.Shell(t, "kubectl -n nodes create configmap old; "+
		"kubectl -n nodes label configmap old linkerd.io/stage=cni linkerd.io/control-plane-ns=nodes; "+
		"kubectl -n nodes create configmap theirs").OK()
	expectEqual(t, "pruned", []string{"ConfigMap nodes/old"},
		described(t, admin.Linkerd(t, "prune", "cni", "--cni-namespace=nodes").OK(), ""))

	testRepairController(t, c)

	pod := newPod(team.namespace, nil)
	pod.Labels, pod.Spec.Containers[0].Name = map[string]string{"linkerd.io/control-plane-ns": team.namespace}, "linkerd-proxy"
	pod.Namespace = c.Namespace(t, "plugged-pods")
	podToken(t, c, pod)
	admin.Linkerd(t, "uninstall", "cni", "--cni-namespace=nodes").Fails("1 meshed pods depend", "--force")
	doomed := admin.Linkerd(t, "uninstall", "cni", "--cni-namespace=nodes", "--force").OK()
	expectEqual(t, "the first to go", "DaemonSet", grants.Decode(t, doomed)[0].Kind)
	expectEqual(t, "a namespace that holds more", nil, described(t, doomed, "Namespace"))
	admin.WithStdin(doomed).Kubectl(t, "delete", "-f", "-").OK()

	admin.Helm(t, "install", "plugin", filepath.Join(harness.Root(t), "charts/cni"), "-n", "kube-system", "--set-string",
		"proxyInit.ignoreInboundPorts=25").OK()
	admin.Linkerd(t, "upgrade", "cni").Fails("helm upgrade")
	admin.Linkerd(t, "upgrade", "cni", "--explain").OK()
	checktest.Run(t, admin, "cni", "--wait", "0").Expect(t, "cni-drift", "success")
	admin.Kubectl(t, "delete", "clusterrolebinding", "linkerd-cni").OK()
	checktest.Run(t, admin, "cni", "--wait", "0").Expect(t, "cni-objects", "error", "helm upgrade plugin charts/cni -n kube-system")
}

func TestCNIRefusesBadValues(t *testing.T) {
	t.Parallel()
	nobody := harness.NoCluster(t)
	for flags, cause := range map[string]string{
		"--dest-cni-net-dir etc/cni":  "give a full path",
		"--dest-cni-bin-dir /":        "give a full path",
		"--redirect-ports 80-90":      "not a single port",
		"--skip-outbound-ports 70000": "proxyInit.ignoreOutboundPorts",
		"--inbound-port 4140":         "share a port",
		"--cni-log-level loud":        "not one of debug, info, warn",
		"--set destCniNetDir=/x":      "the nearest is destCNINetDir",
		"--cni-namespace Nodes":       "is not a namespace",
		"--cni-namespace default":     "root on every node",
	} {
		nobody.Linkerd(t, append([]string{"install", "cni"}, strings.Fields(flags)...)...).Fails(cause)
	}
	expectEqual(t, "rendered for kube-system", nil,
		described(t, nobody.Linkerd(t, "install", "cni", "--cni-namespace=kube-system").OK(), "Namespace"))
}
