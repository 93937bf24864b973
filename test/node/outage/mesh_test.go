package outage_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

const (
	replicas    = 3
	webhookPort = 8443
)

// A mesh is the install with its applications running.
type mesh struct {
	*harness.Cluster
	clients []corev1.Pod
	// monitor is that of the row being run.
	monitor *monitor
}

func install(t *testing.T) mesh {
	harness.SkipWithout(t, harness.NeedsProxy)
	m := mesh{Cluster: harness.Node(t)}
	m.ProxyImage(t)
	m.Admin.LinkerdApply(t, "install", "setup", "--ha")
	m.Admin.LinkerdApply(t, "install", "control-plane", "--ha")
	m.Admin.Apply(t, fmt.Sprintf(askingNamespace, shop, "annotations"))
	m.awaitControlPlane(t)
	harness.Eventually(t, "the injector", func() error {
		meshed, err := m.admit(shop)(t.Context())
		if err == nil && !meshed {
			return errors.New("a pod got no proxy")
		}
		return err
	})
	m.Admin.Apply(t, shopManifest())
	m.clients = m.ReadyPods(t, shop, "role=client", clientsPerNode*len(m.Nodes()))
	return m
}

func (m mesh) replicas(t *testing.T, component string) []corev1.Pod {
	t.Helper()
	return m.ReadyPods(t, names.DefaultNamespace, names.LabelComponent+"="+component, replicas)
}

func (m mesh) awaitControlPlane(t *testing.T) {
	t.Helper()
	for _, component := range []string{names.Destination, names.Identity, names.Injector} {
		m.replicas(t, component)
	}
}

// busiest returns the replica whose failure would be felt most, so that no row passes by breaking an idle one.
func (m mesh) busiest(t *testing.T, component string) *corev1.Pod {
	t.Helper()
	metric := map[string]string{
		names.Destination: "linkerd_destination_streams",
		names.Identity:    "linkerd_identity_requests_total",
		names.Injector:    "linkerd_admission_reviews_total",
	}[component]
	pods := m.replicas(t, component)
	// The API server stays with the replica that it has a connection to, so only the reviews from here on count.
	baseline := make([]float64, len(pods))
	if component == names.Injector {
		baseline = readMetric(t, pods, metric)
	}
	var victim int
	harness.Eventually(t, "a busy replica of "+component, func() error {
		work := readMetric(t, pods, metric)
		for i := range work {
			work[i] -= baseline[i]
		}
		if slices.Max(work) == 0 {
			return fmt.Errorf("%s is zero on all of them", metric)
		}
		victim = slices.Index(work, slices.Max(work))
		t.Logf("%s is %v, so the victim is %s on %s", metric, work, pods[victim].Name, pods[victim].Spec.NodeName)
		return nil
	})
	return &pods[victim]
}

// readMetric returns, for each pod, the sum of a metric's series.
func readMetric(t *testing.T, pods []corev1.Pod, metric string) []float64 {
	t.Helper()
	sums := make([]float64, len(pods))
	for i, pod := range pods {
		text, err := harness.Get(t.Context(), "http://"+net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(names.AdminPort))+"/metrics")
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(text) {
			if !strings.HasPrefix(line, metric+"{") && !strings.HasPrefix(line, metric+" ") {
				continue
			}
			fields := strings.Fields(line)
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			if err != nil {
				t.Fatal(err)
			}
			sums[i] += value
		}
	}
	return sums
}

func (m mesh) requireNoRestart(t *testing.T, frozen *corev1.Pod) {
	t.Helper()
	if frozen == nil {
		return
	}
	running := m.Admin.Kubectl(t, "-n", frozen.Namespace, "get", "pod", frozen.Name,
		"-o", "jsonpath={.status.containerStatuses[0].containerID}")
	if running.OK() != frozen.Status.ContainerStatuses[0].ContainerID {
		t.Errorf("service recovered only after the kubelet had restarted %s", frozen.Name)
	}
}

// awaitCheck waits until `linkerd check` fails with an error that names one of the culprits, or passes if there is none.
func (m mesh) awaitCheck(t *testing.T, culprits []string) {
	t.Helper()
	if len(culprits) == 0 {
		harness.EventuallyWithin(t, recoveryLimit, "check to pass", func() error {
			return m.Admin.Linkerd(t, "check", "--wait=20s", "-o", "short").Err()
		})
		return
	}
	harness.EventuallyWithin(t, recoveryLimit, fmt.Sprint("check to fail and name one of ", culprits), func() error {
		run := m.Admin.Linkerd(t, "check", "--wait=0s", "-o", "json")
		var report struct {
			Categories []struct {
				Checks []struct{ ID, Result, Error string }
			}
		}
		if err := json.Unmarshal([]byte(run.Stdout), &report); err != nil {
			return fmt.Errorf("%w: %s", err, run)
		}
		var findings []string
		for _, category := range report.Categories {
			for _, check := range category.Checks {
				named := slices.ContainsFunc(culprits, func(culprit string) bool { return strings.Contains(check.Error, culprit) })
				if named && check.Result == "error" && run.Code != 0 {
					t.Logf("%s: %s", check.ID, check.Error)
					return nil
				}
				if check.Error != "" {
					findings = append(findings, fmt.Sprintf("%s %s: %s", check.Result, check.ID, check.Error))
				}
			}
		}
		return fmt.Errorf("it exited with %d and found %q", run.Code, findings)
	})
}
