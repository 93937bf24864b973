package bench_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/checktest"
	"example.com/linkerd/test/harness"
)

func BenchmarkApply(b *testing.B) {
	c := harness.Node(b)
	manifests := c.Admin.Linkerd(b, "install").OK()
	began := time.Now()
	c.Admin.Apply(b, manifests)
	applied := time.Since(began)
	checktest.Green(b, c.Admin)
	took := time.Since(began)
	// Whatever is installed, kubectl must apply it and the kubelet must start a pod.
	floor := applied + medianTime(1, func() { awaitReady(b, c, createPod(b, c, appPod(c.Namespace(b, unmeshedApps), "floor"))) })
	figure{what: "kubectl apply to a green check", unit: "s", value: took.Seconds(), target: 4 * floor.Seconds(), floor: floor.Seconds()}.show()
	figure{what: "  kubectl's part", unit: "s", value: applied.Seconds()}.show()
}

func BenchmarkCheck(b *testing.B) {
	c := harness.Node(b)
	c.ProxyImage(b)
	install(b, c)
	checktest.Green(b, c.Admin)
	c.Admin.Apply(b, c.Admin.WithStdin(deployment("web", podsPerService)).Linkerd(b, "inject", "-").OK())
	m := model{pod: &c.ReadyPods(b, apps, names.LabelNamespace, podsPerService)[0]}
	m.deployment = must(c.Admin.Client.AppsV1().Deployments(apps).Get(b.Context(), "web", metav1.GetOptions{}))
	checktest.Green(b, c.Admin)

	measure := func(what, seen string, timesFloor float64) {
		const runs = 9
		floor := (timeCommand(b, c.Admin, runs, "linkerd", "version").wall + medianTime(runs, func() { listPodMetadata(b, c) })).Seconds()
		before := apiServerCPU(b, c)
		run := timeCommand(b, c.Admin, runs, "linkerd", "check", "--wait", "0").holding(b, 1, seen+" pods with a proxy")
		figure{what: what, unit: "s", value: run.wall.Seconds(), target: timesFloor * floor, floor: floor}.show()
		figure{what: "  its CPU time", unit: "s", value: run.cpu.Seconds()}.show()
		figure{what: "  the API server's CPU time", unit: "s", value: (apiServerCPU(b, c) - before) / runs}.show()
	}
	measure("check, 10 meshed pods", "10", 10)

	c.StopControllers()
	c.Store(b, copies(bigPods-podsPerService, m.podCopy)...)
	c.Store(b, copies(bigServices, m.deploymentCopy)...)
	c.Store(b, copies(bigServices, service)...)
	measure("check, 10,000 meshed pods", "10000", 4)
}

// listPodMetadata is the cheapest way to see every pod: from the API server's cache, and without decoding the answer.
func listPodMetadata(b *testing.B, c *harness.Cluster) {
	const metadataOnly = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	must(c.Admin.Client.CoreV1().RESTClient().Get().Resource("pods").Param("resourceVersion", "0").
		SetHeader("Accept", metadataOnly).DoRaw(b.Context()))
}

func apiServerCPU(b *testing.B, c *harness.Cluster) float64 {
	return metric(c.Admin.Kubectl(b, "get", "--raw", "/metrics").OK(), "process_cpu_seconds_total")
}
