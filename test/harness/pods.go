package harness

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Namespace creates a namespace unless it exists, waits until pods can be made in it, and returns its name.
func (c *Cluster) Namespace(t testing.TB, name string) string {
	t.Helper()
	core := c.own.Client.CoreV1()
	_, err := core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		must(t, err)
	}
	Eventually(t, "the default ServiceAccount of "+name, func() error {
		_, err := core.ServiceAccounts(name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	return name
}

// ReadyPods waits until exactly count pods match a label selector and all are ready, and returns
// them. Pods that have completed or are being deleted do not count.
func (c *Cluster) ReadyPods(t testing.TB, namespace, selector string, count int) []corev1.Pod {
	t.Helper()
	var pods []corev1.Pod
	Eventually(t, fmt.Sprintf("%d ready pods %q in %s", count, selector, namespace), func() error {
		list, err := c.own.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		pods = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded
		})
		if len(pods) != count {
			return fmt.Errorf("there are %d", len(pods))
		}
		for _, pod := range pods {
			if err := podReady(&pod); err != nil {
				return err
			}
		}
		return nil
	})
	return pods
}

// ReadyPod waits until the named pod is ready, and returns it.
func (c *Cluster) ReadyPod(t testing.TB, namespace, name string) *corev1.Pod {
	t.Helper()
	var pod *corev1.Pod
	Eventually(t, "pod "+namespace+"/"+name, func() (err error) {
		if pod, err = c.own.Client.CoreV1().Pods(namespace).Get(t.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		return podReady(pod)
	})
	return pod
}

func podReady(pod *corev1.Pod) error {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	return fmt.Errorf("pod %s is %s and not ready", pod.Name, pod.Status.Phase)
}

// Exec runs a command in a container. The pod may also be named as kubectl allows: "deploy/web".
func (c *Cluster) Exec(t testing.TB, namespace, pod, container string, command ...string) Result {
	t.Helper()
	return c.own.Kubectl(t, append([]string{"exec", "--namespace", namespace, pod, "--container", container, "--"}, command...)...)
}

// Logs returns a container's log.
func (c *Cluster) Logs(t testing.TB, namespace, pod, container string) string {
	t.Helper()
	text, err := c.logs(t.Context(), namespace, pod, container)
	must(t, err)
	return text
}

func (c *Cluster) logs(ctx context.Context, namespace, pod, container string) (string, error) {
	text, err := c.own.Client.CoreV1().Pods(namespace).GetLogs(pod, &corev1.PodLogOptions{Container: container}).DoRaw(ctx)
	return string(text), err
}
