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
	figure{what: "kubectl apply to a green check", unit: "s", value: time.Since(began).Seconds(), target: 10}.show()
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

	measure := func(what, seen string, target float64) {
		const runs = 9
		before := apiServerCPU(b, c)
		run := timeCommand(b, c.Admin, runs, "linkerd", "check", "--wait", "0").holding(b, 1, seen+" pods with a proxy")
		figure{what: what, unit: "s", value: run.wall.Seconds(), target: target}.show()
		figure{what: "  its CPU time", unit: "s", value: run.cpu.Seconds()}.show()
		figure{what: "  the API server's CPU time", unit: "s", value: (apiServerCPU(b, c) - before) / runs}.show()
	}
	measure("check, 10 meshed pods", "10", 0.5)

	c.StopControllers()
	c.Store(b, copies(bigPods-podsPerService, m.podCopy)...)
	c.Store(b, copies(bigServices, m.deploymentCopy)...)
	c.Store(b, copies(bigServices, service)...)
	measure("check, 10,000 meshed pods", "10000", 2)
}

func apiServerCPU(b *testing.B, c *harness.Cluster) float64 {
	return metric(c.Admin.Kubectl(b, "get", "--raw", "/metrics").OK(), "process_cpu_seconds_total")
}
