package install_test

import (
	"cmp"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/test/harness"
)

// A Node with no kubelet, which takes only the pods that ask for its pool.
const standIn = `{apiVersion: v1, kind: Node, metadata: {name: %[1]s, labels: {kubernetes.io/hostname: %[1]s, kubernetes.io/os: linux, pool: %[2]s, %[3]s}},
 spec: {taints: [{key: pool, effect: NoSchedule}]}, status: {allocatable: {cpu: "2", memory: 8Gi, pods: "110"}}}`

// The scheduler and the Deployment controller are real; the test plays the kubelets.
func TestReplicasSpreadThroughARollout(t *testing.T) {
	c := harness.Node(t)
	server, err := c.Admin.Client.Discovery().ServerVersion()
	if err != nil {
		t.Fatal(err)
	}
	for pool, zones := range map[string][]string{"three-nodes": {"", "", ""}, "three-zones": {"a", "a", "a", "b", "c"}} {
		t.Run(pool, func(t *testing.T) {
			t.Parallel()
			domain := map[string]string{}
			for i, zone := range zones {
				node, label := fmt.Sprintf("%s-%d", pool, i), ""
				if zone != "" {
					label = corev1.LabelTopologyZone + ": " + zone
				}
				c.Admin.Apply(t, fmt.Sprintf(standIn, node, pool, label))
				domain[node] = cmp.Or(zone, node)
			}
			pods := c.Admin.Client.CoreV1().Pods(c.Namespace(t, pool))
			levels := []string{"info", "debug"}
			if zones[0] != "" && server.Minor == "30" {
				levels = levels[:1] // there an affinity cannot tell old replicas from new
			}
			for _, level := range levels {
				c.Admin.Apply(t, harness.NoCluster(t).Linkerd(t, "install", "-l", pool, "--ha", "--controller-log-level", level,
					"--set", "controller.podLabels.level="+level,
					"--set", "controller.nodeSelector.pool="+pool, "--set", "controller.tolerations[0].operator=Exists").OK(),
					"--selector", "linkerd.io/control-plane-component=identity")
				harness.Eventually(t, "three replicas apart, at level "+level, func() error {
					list, err := pods.List(t.Context(), metav1.ListOptions{})
					if err != nil {
						return err
					}
					used := map[string]int{}
					for _, pod := range list.Items {
						switch {
						case pod.DeletionTimestamp != nil:
							err = pods.Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(0))
						case pod.Spec.NodeName != "":
							// The pod has been ready for long enough to count as available.
							const ready = `{"status": {"phase": "Running",
								"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}`
							_, err = pods.Patch(t.Context(), pod.Name, types.MergePatchType, []byte(ready), metav1.PatchOptions{}, "status")
							if pod.Labels["level"] == level {
								used[domain[pod.Spec.NodeName]]++
							}
						}
						if err != nil {
							return err
						}
					}
					if len(list.Items) != 3 || len(used) != 3 {
						return fmt.Errorf("of %d pods, the new ones are in %v", len(list.Items), used)
					}
					return nil
				})
			}
			c.Admin.Kubectl(t, "delete", "deployment", "-n", pool, "--all").OK()
			c.Admin.Kubectl(t, "delete", "node", "-l", "pool="+pool).OK()
		})
	}
}
