package harness

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	logLines = 40
	// dumpedPods bounds a dump, for suites that run hundreds of pods.
	dumpedPods = 12
)

func (c *Cluster) dumpOnFailure(t testing.TB) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.dump())
		}
	})
}

// dump describes the cluster's pods, warning events and container logs. A test that fails logs it.
func (c *Cluster) dump() string {
	ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
	defer cancel()
	pods, err := c.own.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Sprintf("cannot list pods: %v", err)
	}

	var dump strings.Builder
	section := func(title, text string, err error) {
		if err != nil {
			text = err.Error()
		}
		if text != "" {
			fmt.Fprintf(&dump, "\n--- %s\n%s\n", title, lastLines(text, logLines))
		}
	}
	for _, query := range [][]string{
		{"pods", "--output=wide"},
		{"events", "--field-selector=type=Warning", "--sort-by=.lastTimestamp"},
	} {
		cmd := exec.CommandContext(ctx, c.programs.path("kubectl"), append([]string{"get", "--all-namespaces"}, query...)...)
		cmd.Env = c.own.environment()
		text, err := output(cmd)
		section(query[0], text, err)
	}

	ready, unready := []corev1.Pod{}, []corev1.Pod{}
	for _, pod := range pods.Items {
		if podReady(&pod) == nil {
			ready = append(ready, pod)
		} else {
			unready = append(unready, pod)
		}
	}
	unreadyFirst := slices.Concat(unready, ready)
	for _, pod := range unreadyFirst[:min(len(unreadyFirst), dumpedPods)] {
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if status.ContainerID != "" {
				text, err := c.logs(ctx, pod.Namespace, pod.Name, status.Name)
				section(fmt.Sprintf("log of %s/%s %s", pod.Namespace, pod.Name, status.Name), text, err)
			}
		}
	}
	return dump.String()
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	if len(lines) <= n {
		return strings.Join(lines, "\n")
	}
	return fmt.Sprintf("[%d earlier lines]\n%s", len(lines)-n, strings.Join(lines[len(lines)-n:], "\n"))
}
