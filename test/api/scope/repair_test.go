package scope_test

import (
	"errors"
	"strings"
	"testing"

	"example.com/linkerd/test/harness"
)

// testRepairController turns the controller on and off in the CNI stage of the namespace "nodes".
func testRepairController(t *testing.T, c *harness.Cluster) {
	admin, namespace := c.Admin, c.Namespace(t, "repaired")
	upgrade := []string{"upgrade", "cni", "--cni-namespace=nodes"}
	admin.LinkerdApply(t, append(upgrade, "--set=repairController.enabled=true")...)
	if explained := admin.Linkerd(t, append(upgrade, "--explain")...).OK(); !strings.Contains(explained, "refuses the deletion of any other") {
		t.Errorf("--explain does not name the right to delete pods:\n%s", explained)
	}

	const failed = `"initContainerStatuses": [{"name": "linkerd-network-validator", "lastState": {"terminated": {"exitCode": 95}}}]`
	statuses := map[string]string{
		"held":      `"phase": "Pending", ` + failed,
		"recovered": `"phase": "Running", ` + failed,
		"crashed":   `"phase": "Pending", ` + strings.Replace(failed, "95", "1", 1),
		"other":     `"phase": "Pending", ` + strings.Replace(failed, "linkerd-network-validator", "setup", 1),
		"new":       `"phase": "Pending"`,
	}
	for name, status := range statuses {
		admin.Apply(t, "{apiVersion: v1, kind: Pod, metadata: {namespace: "+namespace+", name: "+name+"}, spec: {containers: [{name: app, image: app}], "+
			"initContainers: [{name: linkerd-network-validator, image: app}, {name: setup, image: app}]}}")
		admin.Kubectl(t, "-n", namespace, "patch", "pod", name, "--subresource=status", "--type=merge", "-p", `{"status": {`+status+`}}`).OK()
	}
	remove := func(user *harness.User, name string) harness.Result {
		return user.Kubectl(t, "-n", namespace, "delete", "pod", name, "--dry-run=server")
	}
	controller := c.ServiceAccount(t, "nodes", "linkerd-cni-repair")
	const refusal = "may delete only a pod that its network validator holds back"
	harness.Eventually(t, "the admission policy", func() error {
		if result := remove(controller, "new"); !strings.Contains(result.Stderr, refusal) {
			return errors.New(result.String())
		}
		return nil
	})
	for _, name := range []string{"recovered", "crashed", "other"} {
		remove(controller, name).Fails(refusal)
	}
	remove(controller, "held").OK()
	remove(admin, "recovered").OK()
	remove(c.ServiceAccount(t, "nodes", "linkerd-cni"), "held").Fails("cannot delete")

	admin.LinkerdApply(t, append(upgrade, "--set=repairController.enabled=false")...)
	admin.Shell(t, "linkerd prune cni --cni-namespace=nodes | kubectl delete -f -").OK()
	left := admin.Kubectl(t, "-n", "nodes", "get", "-l", "linkerd.io/stage=cni", "-o", "name",
		"daemonsets,serviceaccounts,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings").OK()
	if strings.Contains(left, "repair") {
		t.Errorf("prune left:\n%s", left)
	}
}
