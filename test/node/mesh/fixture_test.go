package mesh_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

const (
	// shop is meshed. Nothing in outside is.
	shop    = "shop"
	outside = "outside"

	adminPort = 4191
)

// An app is a Deployment of testapp behind a Service of the same name. It answers with that name.
type app struct {
	namespace, name string
	replicas        int
	// annotations are entries of a YAML flow mapping.
	annotations []string
}

func (a app) manifest() string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: %[1]s, name: %[2]s}
---
apiVersion: v1
kind: Service
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  ipFamilyPolicy: PreferDualStack
  selector: {app: %[2]s}
  ports:
  - {name: http, port: 80, targetPort: http}
  - {name: grpc, port: 9090}
  - {name: tcp, port: 7000, targetPort: tcp}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  replicas: %[3]d
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata:
      labels: {app: %[2]s}
      annotations: {%[4]s}
    spec:
      serviceAccountName: %[2]s
      containers:
      - name: app
        image: %[5]s
        args: [serve, --name=%[2]s, --drain=3s]
        ports:
        - {name: http, containerPort: 8080}
        - {name: grpc, containerPort: 9090}
        - {name: tcp, containerPort: 7070}
        startupProbe: {grpc: {port: 9090}, periodSeconds: 1, failureThreshold: 120}
        readinessProbe: {httpGet: {path: "/healthz?full=1", port: http}, periodSeconds: 2, timeoutSeconds: 5}
`, a.namespace, a.name, max(a.replicas, 1), strings.Join(a.annotations, ", "), harness.TestAppImage)
}

// A mesh is an install with its applications running.
type mesh struct {
	*harness.Cluster
	client *corev1.Pod
}

func (m mesh) pod(t *testing.T, namespace, name string) *corev1.Pod {
	t.Helper()
	return &m.ReadyPods(t, namespace, "app="+name, 1)[0]
}

// call sends requests from the meshed client.
func (m mesh) call(t *testing.T, requests int, urls ...string) load.Report {
	t.Helper()
	result := m.Exec(t, shop, m.client.Name, "app", append([]string{"/testapp", "load", "--requests", strconv.Itoa(requests)}, urls...)...)
	return parseReport(t, result.Stdout, result.Stderr)
}

func parseReport(t *testing.T, stdout, stderr string) (report load.Report) {
	t.Helper()
	if err := json.Unmarshal([]byte(stdout), &report); err != nil {
		t.Fatalf("the load generator printed no report: %v\n%s", err, stderr)
	}
	return report
}

// underLoad runs disturb while the meshed client calls the URLs, and fails the test if any request fails.
func (m mesh) underLoad(t *testing.T, urls []string, disturb func()) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := m.Admin.Command(t, "kubectl", append([]string{
		"-n", shop, "exec", "-i", m.client.Name, "-c", "app", "--",
		"/testapp", "load", "--requests=0", "--interval=20ms", "--until-eof",
	}, urls...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	requests := func() float64 { return scrape(t, m.client).sum("request_total", "direction", "outbound") }
	before := requests()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	harness.Eventually(t, "the load to start", func() error { return atLeast(requests(), before+10) })
	disturb()
	after := requests()
	harness.Eventually(t, "the load to go on", func() error { return atLeast(requests(), after+10) })
	_ = stdin.Close()
	_ = cmd.Wait() // the report says more than the exit code
	report := parseReport(t, stdout.String(), stderr.String())
	if report.Failed > 0 {
		t.Errorf("%d of %d requests failed: %v", report.Failed, report.Sent, report.Errors)
	}
	t.Logf("%d requests", report.Sent)
}

// restart rolls a Deployment, and returns when its old pods are gone.
func (m mesh) restart(t *testing.T, namespace, deployment, selector string) {
	t.Helper()
	old := strings.Fields(m.Admin.Kubectl(t, "-n", namespace, "get", "pods", "-l", selector, "-o", "name").OK())
	m.Admin.Kubectl(t, "-n", namespace, "rollout", "restart", "deployment", deployment).OK()
	m.Admin.Kubectl(t, append([]string{"-n", namespace, "wait", "--for=delete", "--timeout=2m"}, old...)...).OK()
	m.ReadyPods(t, namespace, selector, len(old))
}

func answered(report load.Report, server string) error {
	if report.Sent == 0 || report.Servers[server] != report.Sent {
		return fmt.Errorf("want every answer from %s, got %+v", server, report)
	}
	return nil
}

func atLeast(got, want float64) error {
	if got < want {
		return fmt.Errorf("got %v, want at least %v", got, want)
	}
	return nil
}

func check(t *testing.T, what string, err error) {
	t.Helper()
	if err != nil {
		t.Errorf("%s: %v", what, err)
	}
}

func identity(account string) string {
	return names.MeshIdentity(account, shop, names.DefaultNamespace, "cluster.local")
}

func address(pod *corev1.Pod, port int) string {
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))
}

// metrics are what a proxy reports.
type metrics map[string]*dto.MetricFamily

func scrape(t *testing.T, pod *corev1.Pod) metrics {
	t.Helper()
	text, err := harness.Get(t.Context(), "http://"+address(pod, adminPort)+"/metrics")
	if err != nil {
		t.Fatal(err)
	}
	// The parser knows neither OpenMetrics types nor a family that is declared twice, and the proxy has both.
	var samples strings.Builder
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "#") {
			samples.WriteString(line)
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(samples.String()))
	if err != nil {
		t.Fatalf("the metrics of %s: %v", pod.Name, err)
	}
	return families
}

// sum adds up the series that have all of the labels, given as name and value in turn.
func (m metrics) sum(family string, labels ...string) (total float64) {
	for _, series := range m[family].GetMetric() {
		has := map[string]string{}
		for _, label := range series.GetLabel() {
			has[label.GetName()] = label.GetValue()
		}
		matches := true
		for i := 0; i < len(labels); i += 2 {
			matches = matches && has[labels[i]] == labels[i+1]
		}
		if matches {
			total += series.GetUntyped().GetValue()
		}
	}
	return total
}
