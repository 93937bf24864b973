package check_test

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

// populate makes ready pods through the real injector, ten to a workload.
func populate(t testing.TB, c *harness.Cluster, namespace string, count int) {
	t.Helper()
	pods := c.Admin.Client.CoreV1().Pods(c.Namespace(t, namespace))
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error {
			pod, err := pods.Create(t.Context(), &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{
					Name: fmt.Sprint("pod-", i), Labels: map[string]string{labelStuck: "true"}, Annotations: map[string]string{"linkerd.io/inject": "enabled"},
					OwnerReferences: []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "App", Name: fmt.Sprint("app-", i/10), UID: "none", Controller: new(true)}},
				},
				Spec: corev1.PodSpec{NodeName: nodeName, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
			}, metav1.CreateOptions{})
			if err == nil {
				_, err = pods.UpdateStatus(t.Context(), ready(pod), metav1.UpdateOptions{})
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

func oneUnreadyProxyAmongMany(t *testing.T, c *harness.Cluster) {
	populate(t, c, "many", 70)
	unready := func(pod, container string) {
		c.Admin.Shell(t, fmt.Sprintf(`kubectl patch -n many pod %s --subresource status --type json -p `+
			`'[{"op":"replace","path":"/status/%s/ready","value":false}]'`, pod, container)).OK()
	}
	unready("pod-13", "containerStatuses/0")
	checktest.Green(t, c.Admin, "data-plane").Expect(t, "data-plane-certificates", "skipped", "examined 8 of")
	unready("pod-37", "initContainerStatuses/1")
	checktest.Run(t, c.Admin, "data-plane").Expect(t, "data-plane-ready", "error", "pod many/pod-37: container linkerd-proxy runs but is not ready")
}
