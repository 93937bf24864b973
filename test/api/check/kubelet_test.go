package check_test

import (
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"example.com/linkerd/test/clientset"
	"example.com/linkerd/test/harness"
)

const (
	// nodeName has no address, so nothing can be forwarded to its pods.
	nodeName = "imaginary"
	// labelStuck marks a pod whose status a test sets itself.
	labelStuck = "stuck"
)

// start returns an API server with the stock controllers, whose pods become ready without running.
func start(t testing.TB) *harness.Cluster {
	t.Helper()
	c := harness.Start(t, harness.WithControllerManager())
	startKubelet(t, c.Admin.Client)
	return c
}

// The pod's change is not the cluster's last, which is when a watch with no resource version fails.
func TestKubeletFindsAPodThatWaits(t *testing.T) {
	t.Parallel()
	c := harness.Start(t)
	c.Admin.Shell(t, "kubectl run early --image app\nkubectl create configmap later").OK()
	startKubelet(t, c.Admin.Client)
	c.Admin.Kubectl(t, "wait", "--for", "condition=ready", "pod/early", "--timeout", "1m").OK()
}

// startKubelet plays the scheduler and the kubelet of one node, until the test ends.
func startKubelet(t testing.TB, client *clientset.Groups) {
	t.Helper()
	if _, err := client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	go wait.UntilWithContext(t.Context(), func(ctx context.Context) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}}
		_, _ = client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	}, 10*time.Second)
	go wait.UntilWithContext(t.Context(), func(ctx context.Context) {
		// With no version, an API server on an old etcd cannot prove its cache fresh, and fails the watch until some pod changes.
		watcher, err := client.CoreV1().Pods("").Watch(ctx, metav1.ListOptions{ResourceVersion: "0", LabelSelector: "!" + labelStuck, TimeoutSeconds: new(int64(5))})
		if err != nil {
			return
		}
		for event := range watcher.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok && event.Type != watch.Deleted {
				advance(ctx, client, pod)
			}
		}
	}, 10*time.Millisecond)
}

// advance takes a pod one step on. A step that fails is tried again when the watch restarts.
func advance(ctx context.Context, client *clientset.Groups, pod *corev1.Pod) {
	pods := client.CoreV1().Pods(pod.Namespace)
	switch {
	case pod.DeletionTimestamp != nil:
		_ = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
	case pod.Spec.NodeName == "":
		_ = pods.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: nodeName}}, metav1.CreateOptions{})
	case pod.Status.Phase == corev1.PodPending:
		_, _ = pods.UpdateStatus(ctx, ready(pod), metav1.UpdateOptions{})
	}
}

func ready(pod *corev1.Pod) *corev1.Pod {
	statuses := func(containers []corev1.Container) (list []corev1.ContainerStatus) {
		for _, container := range containers {
			status := corev1.ContainerStatus{Name: container.Name, Ready: true, Started: new(true),
				State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
			if container.RestartPolicy == nil && slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == container.Name }) {
				status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
			}
			list = append(list, status)
		}
		return list
	}
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, PodIP: "10.244.0.2", QOSClass: pod.Status.QOSClass,
		Conditions: []corev1.PodCondition{
			// A Deployment with minReadySeconds counts a pod only once it has been ready for that long.
			{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(time.Now().Add(-time.Hour))},
			{Type: corev1.PodInitialized, Status: corev1.ConditionTrue},
		},
		InitContainerStatuses: statuses(pod.Spec.InitContainers), ContainerStatuses: statuses(pod.Spec.Containers),
	}
	return pod
}
