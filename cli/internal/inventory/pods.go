package inventory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
)

// listedWorkloads is the most commands that one message lists.
const listedWorkloads = 50

// MeshedPods returns the pods of a mesh that have not finished. Where some lists are forbidden, it returns the rest with that error.
func MeshedPods(ctx context.Context, client *cluster.Client, setup *config.Setup) ([]corev1.Pod, error) {
	var pods []corev1.Pod
	var refusals []error
	for _, namespace := range setup.Watched() {
		list, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{
			LabelSelector: names.LabelNamespace + "=" + setup.Namespace + ",!" + names.LabelComponent,
			FieldSelector: workload.Unfinished,
		})
		if apierrors.IsForbidden(err) {
			refusals = append(refusals, err)
			continue
		} else if err != nil {
			return nil, fmt.Errorf("listing the meshed pods: %w", err)
		}
		pods = append(pods, slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return cluster.Finished(&pod) })...)
	}
	return pods, errors.Join(refusals...)
}

// RenewCommand returns the command that gives a pod the current proxy. A manually injected sidecar needs more than a restart.
func RenewCommand(pod *metav1.ObjectMeta) string { return cluster.RenewCommand(pod, nil) }

// RestartCommands returns one line for each workload of the pods.
func RestartCommands(pods []corev1.Pod, command func(*metav1.ObjectMeta) string) string {
	commands := map[string]bool{}
	for i := range pods {
		commands["  "+command(&pods[i].ObjectMeta)] = true
	}
	lines := slices.Sorted(maps.Keys(commands))
	if len(lines) > listedWorkloads {
		lines = append(lines[:listedWorkloads], fmt.Sprintf("  # and %d more", len(lines)-listedWorkloads))
	}
	return strings.Join(lines, "\n")
}
