package inspect

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/cluster"
)

// ProxyMetrics returns the Prometheus text of each pod's proxy.
func ProxyMetrics(ctx context.Context, client *cluster.Client, pods []corev1.Pod) []Answer[[]byte] {
	return askEach(pods, func(pod *corev1.Pod) ([]byte, error) {
		port, err := adminPort(pod)
		if err != nil {
			return nil, err
		}
		return client.GetFromPod(ctx, pod.Namespace, pod.Name, port, "/metrics")
	})
}

// ControllerMetrics returns the Prometheus text of each control-plane pod.
func ControllerMetrics(ctx context.Context, client *cluster.Client, pods []corev1.Pod) []Answer[[]byte] {
	return askEach(pods, func(pod *corev1.Pod) ([]byte, error) {
		return client.GetFromPod(ctx, pod.Namespace, pod.Name, cluster.ControllerAdminPort(pod), "/metrics")
	})
}
