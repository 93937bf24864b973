// Package lockdown_test runs confined meshes and the CNI stage on a node, with the stock proxy and plugin.
package lockdown_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy, harness.NeedsCNI)) }

// step runs one part of a scenario, which the later parts build on.
func step(t *testing.T, name string, run func(*testing.T)) {
	t.Helper()
	if !t.Run(name, run) {
		t.FailNow()
	}
}

// A team owns a control plane's namespace and one for its workloads, which may be the same, and nothing else.
type team struct {
	*harness.User

	cluster     *harness.Cluster
	plane, apps string
}

func newTeam(t *testing.T, c *harness.Cluster, plane, apps string) team {
	t.Helper()
	owner := c.User(t, plane+"-owner", harness.AdminOf(c.Namespace(t, plane)), harness.AdminOf(c.Namespace(t, apps)))
	return team{User: owner.WithEnv("LINKERD_NAMESPACE=" + plane), cluster: c, plane: plane, apps: apps}
}

func (m team) install(t *testing.T, flags ...string) {
	t.Helper()
	m.LinkerdApply(t, append([]string{"install", "control-plane"}, flags...)...)
}

// workload is a Service and a Deployment that asks for a proxy, and by itself passes the restricted Pod Security level.
func workload(namespace, name string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Service
metadata: {name: %[2]s, namespace: %[1]s}
spec:
  selector: {app: %[2]s}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[2]s, namespace: %[1]s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata:
      labels: {app: %[2]s}
      annotations: {linkerd.io/inject: enabled}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: app
        image: %[3]s
        args: [serve, --name, %[2]s]
        ports: [{containerPort: 8080}]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`, namespace, name, harness.TestAppImage)
}

func (m team) workloads() string {
	return workload(m.apps, "web") + "---\n" + workload(m.apps, "client")
}

func (m team) pod(t *testing.T, app string) corev1.Pod {
	t.Helper()
	return m.cluster.ReadyPods(t, m.apps, "app="+app, 1)[0]
}

func initContainers(pod corev1.Pod) []string {
	var list []string
	for _, container := range pod.Spec.InitContainers {
		list = append(list, container.Name)
	}
	return list
}

// call has the team's client call a Service, and returns an error unless every request is answered.
func (m team) call(t *testing.T, service, namespace string) error {
	t.Helper()
	result := m.Kubectl(t, "-n", m.apps, "exec", "deploy/client", "-c", "app", "--", "/testapp", "load", "--requests", "3", "http://"+service+"."+namespace)
	var report struct{ Servers map[string]int }
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || report.Servers[service] != 3 {
		return fmt.Errorf("%s", result)
	}
	return nil
}

// expectCall waits until a call is answered, and the proxy in pod has counted a request with all the labels.
func (m team) expectCall(t *testing.T, service, namespace string, pod corev1.Pod, labels ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("a call from %s to %s.%s", m.apps, service, namespace), func() error {
		if err := m.call(t, service, namespace); err != nil {
			return err
		}
		metrics, err := harness.Get(t.Context(), "http://"+pod.Status.PodIP+":4191/metrics")
		if err != nil {
			return err
		}
		var seen []string
		for line := range strings.Lines(metrics) {
			if !strings.HasPrefix(line, "request_total{") || strings.Contains(line, ":4191") {
				continue
			}
			if !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
				return nil
			}
			seen = append(seen, line)
		}
		return fmt.Errorf("no request with %s among:\n%s", labels, strings.Join(seen, ""))
	})
}

// expectMTLS proves that the team's server learns its client's identity, under the team's own control plane.
func (m team) expectMTLS(t *testing.T) {
	t.Helper()
	m.pod(t, "client")
	identity := names.MeshIdentity("default", m.apps, m.plane, "cluster.local")
	m.expectCall(t, "web", m.apps, m.pod(t, "web"), `direction="inbound"`, `tls="true"`, `client_id="`+identity+`"`)
}

// expectNoRefusals fails if one of the control plane's accounts has asked for something that it is not granted.
func (m team) expectNoRefusals(t *testing.T) {
	t.Helper()
	for _, request := range m.cluster.Audit(t, harness.Request{Code: 403}) {
		if strings.HasPrefix(request.User, "system:serviceaccount:"+m.plane+":") {
			t.Errorf("refused: %+v", request)
		}
	}
}

func (m team) uninstall(t *testing.T) {
	t.Helper()
	m.Linkerd(t, "uninstall", "control-plane").Fails("meshed pods")
	m.Shell(t, "kubectl -n "+m.apps+" delete deployment web client --cascade=foreground\n"+
		"linkerd uninstall control-plane | kubectl delete --ignore-not-found -f -").OK()
	if left := m.Kubectl(t, "-n", m.plane, "get", "deploy,svc,sa,role,rolebinding,secret,cm,lease,serviceprofile",
		"-l", "linkerd.io/stage=control-plane", "-o", "name").OK(); left != "" {
		t.Errorf("uninstall left:\n%s", left)
	}
}
