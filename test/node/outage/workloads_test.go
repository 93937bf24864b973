package outage_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

const (
	// shop asks for proxies by annotation, and holds the clients and the server.
	shop           = "shop"
	clientsPerNode = 2
	serverReplicas = 3
	serverURL      = "http://web"

	askingNamespace = `---
apiVersion: v1
kind: Namespace
metadata: {name: %s, %s: {linkerd.io/inject: enabled}}
`
	// The clients belong to DaemonSets so that a drain leaves them. The test's requests to them bypass their proxies.
	client = `---
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: shop, name: client-%[1]d}
spec:
  selector: {matchLabels: {app: client-%[1]d}}
  template:
    metadata:
      labels: {app: client-%[1]d, role: client}
      annotations: {config.linkerd.io/skip-inbound-ports: "8080"}
    spec:
      containers: [{name: app, image: %[2]s, args: [relay]}]
`
	server = `---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  replicas: %[3]d
  selector: {matchLabels: {app: %[2]s}}
  strategy: {rollingUpdate: {maxSurge: 100%%, maxUnavailable: 0}}
  template:
    metadata: {labels: {app: %[2]s, round: "%[4]d"}}
    spec:
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: {matchLabels: {app: %[2]s, round: "%[4]d"}}
      containers:
      - name: app
        image: %[5]s
        args: [serve, --drain=2s]
        ports: [{name: http, containerPort: 8080}]
        startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 120}
`
	serverService = `---
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: %s}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}
`
	serverBudget = `---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: shop, name: web}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
`
)

func shopManifest() string {
	parts := []string{serverManifest(0), fmt.Sprintf(serverService, "web"), serverBudget}
	for i := range clientsPerNode {
		parts = append(parts, fmt.Sprintf(client, i, harness.TestAppImage))
	}
	return strings.Join(parts, "")
}

func serverManifest(round int) string {
	return fmt.Sprintf(server, shop, "web", serverReplicas, round, harness.TestAppImage)
}

// unusedService names a Service that exists before a round's fault, and that no proxy has asked about.
func unusedService(round int) string { return fmt.Sprint("unused-", round) }

// startSteadyTraffic returns when all is well, with every client calling the server and pods being admitted.
func (m mesh) startSteadyTraffic(t *testing.T, round int) {
	t.Helper()
	m.Admin.Apply(t, fmt.Sprintf(serverService, unusedService(round)))
	m.awaitControlPlane(t)
	// What an earlier row left to mend, such as a server pod with no proxy, must not be counted against this one.
	m.Admin.Kubectl(t, "-n", shop, "delete", "pods", "--selector", "app=web,!"+names.LabelNamespace).OK()
	m.ReadyPods(t, shop, "app=web", serverReplicas)
	for _, pod := range m.clients {
		harness.Eventually(t, pod.Name+" to reach the server", func() error {
			_, err := call(&pod, serverURL)(t.Context())
			return err
		})
	}
	m.callFromAll(serverURL)
	m.monitor.add(probe{kind: admission, target: shop}, m.admit(shop))
	harness.Eventually(t, "steady traffic", func() error { return m.monitor.healthy(time.Time{}, 2) })
}

func (m mesh) callFromAll(target string) {
	for _, pod := range m.clients {
		m.monitor.add(probe{kind: request, from: pod.Name, node: pod.Spec.NodeName, target: target}, call(&pod, target))
	}
}

// call sends a request from a client. The server's answer tells whether its proxy saw a client identity.
func call(from *corev1.Pod, target string) try {
	relay := &url.URL{Scheme: "http", Host: net.JoinHostPort(from.Status.PodIP, "8080")}
	httpClient := &http.Client{Timeout: slow, Transport: &http.Transport{Proxy: http.ProxyURL(relay), IdleConnTimeout: slow}}
	return func(ctx context.Context) (bool, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, http.NoBody)
		if err != nil {
			return false, err
		}
		response, err := httpClient.Do(request)
		if err != nil {
			return false, errors.Unwrap(err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			return false, fmt.Errorf("HTTP %d %s%s", response.StatusCode, response.Header.Get("l5d-proxy-error"), body)
		}
		return response.Header.Get(load.ClientHeader) != "", err
	}
}

// admit creates a pod as a dry run. It waits as long as the API server does, which may admit a pod once a webhook has timed out.
func (m mesh) admit(namespace string) try {
	return func(ctx context.Context) (bool, error) {
		pod, err := m.Admin.Client.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "trial"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: harness.TestAppImage}}},
		}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && hasProxy(pod), err
	}
}

func hasProxy(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return c.Name == names.ProxyContainer
	})
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// newPods follows the pods that are made during a fault, one in each of its namespaces.
type newPods struct {
	namespaces []string

	mu    sync.Mutex
	ready map[string]time.Time
}

// readyAt returns when the last of the pods became ready, or zero if one has not.
func (n *newPods) readyAt() (last time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, namespace := range n.namespaces {
		at, ok := n.ready[namespace]
		if !ok {
			return time.Time{}
		}
		if at.After(last) {
			last = at
		}
	}
	return last
}

// addWorkloads makes what a stale replica cannot know: a Service name, and two namespaces that ask for proxies, each with a pod.
// The clients call the Service by its name, and each pod by its address from the moment that it is ready.
func (m mesh) addWorkloads(t *testing.T, round int) *newPods {
	t.Helper()
	service := fmt.Sprint("new-", round)
	manifest := []string{fmt.Sprintf(serverService, service)}
	added := &newPods{ready: map[string]time.Time{}}
	for _, askedBy := range []string{"annotations", "labels"} {
		namespace := fmt.Sprint(askedBy, "-", round)
		added.namespaces = append(added.namespaces, namespace)
		manifest = append(manifest, fmt.Sprintf(askingNamespace, namespace, askedBy),
			fmt.Sprintf(server, namespace, "new", 1, round, harness.TestAppImage))
	}
	m.Admin.Apply(t, strings.Join(manifest, ""))
	t.Cleanup(func() {
		m.Admin.Kubectl(t, "delete", "deployments", "--all-namespaces", "--field-selector=metadata.name=new").OK()
	})

	for _, namespace := range added.namespaces {
		m.monitor.add(probe{kind: admission, target: m.Namespace(t, namespace)}, m.admit(namespace))
	}
	harness.Eventually(t, "the name "+service, func() error {
		_, err := net.DefaultResolver.LookupHost(t.Context(), service+"."+shop+".svc.cluster.local.")
		return err
	})
	m.callFromAll("http://" + service)
	m.monitor.every(func() { m.callNewPods(added, round) })
	return added
}

func (m mesh) callNewPods(added *newPods, round int) {
	if !added.readyAt().IsZero() {
		return
	}
	list, err := m.Admin.Client.CoreV1().Pods("").List(m.monitor.ctx, metav1.ListOptions{LabelSelector: fmt.Sprint("app=new,round=", round)})
	if err != nil {
		return // The next interval tries again, and awaitRecovery fails if none succeeds.
	}
	added.mu.Lock()
	defer added.mu.Unlock()
	for _, pod := range list.Items {
		if _, seen := added.ready[pod.Namespace]; !seen && isReady(&pod) {
			m.callFromAll("http://" + net.JoinHostPort(pod.Status.PodIP, "8080"))
			added.ready[pod.Namespace] = time.Now()
		}
	}
}

func (m mesh) rollServer(t *testing.T, round int) {
	t.Helper()
	m.Admin.Apply(t, serverManifest(round))
}

// awaitRollout waits until the old server pods are gone, as only then does a client with stale endpoints fail.
func (m mesh) awaitRollout(t *testing.T, round int, lostNode string) {
	t.Helper()
	harness.EventuallyWithin(t, recoveryLimit, "the server's rollout", func() error {
		list, err := m.Admin.Client.CoreV1().Pods(shop).List(t.Context(), metav1.ListOptions{LabelSelector: "app=web"})
		if err != nil {
			return err
		}
		var ready int
		for _, pod := range list.Items {
			old := pod.Labels["round"] != fmt.Sprint(round)
			switch {
			case old && pod.Spec.NodeName != lostNode:
				return fmt.Errorf("the old pod %s is still there", pod.Name)
			case !old && isReady(&pod):
				ready++
			}
		}
		if ready != serverReplicas {
			return fmt.Errorf("%d new pods are ready", ready)
		}
		return nil
	})
}

// awaitRecovery waits until the new pods have started, for which their proxies need certificates, and every probe succeeds.
func (m mesh) awaitRecovery(t *testing.T, added *newPods) {
	t.Helper()
	since := time.Now()
	harness.EventuallyWithin(t, recoveryLimit, "service to recover", func() error {
		if added.readyAt().IsZero() {
			return fmt.Errorf("a new pod in %v is not ready", added.namespaces)
		}
		return m.monitor.healthy(since, recoveredStreak)
	})
}

// testKnownRoutes requires that traffic to the server goes on without a failure.
func (m mesh) testKnownRoutes(t *testing.T, since time.Time) {
	harness.EventuallyWithin(t, recoveryLimit, "traffic to go on", func() error { return m.monitor.healthy(since, lastingStreak, serverURL) })
	if steady := m.monitor.tally(request, serverURL); steady.failed > 0 {
		t.Errorf("%d of %d requests to a known Service failed: %v", steady.failed, steady.total, steady.errors)
	}
}

// testLastKnown requires that the replicas still answer a first look-up of a Service that they knew before the fault.
func (m mesh) testLastKnown(t *testing.T, round int) {
	target := "http://" + unusedService(round)
	m.callFromAll(target)
	harness.EventuallyWithin(t, recoveryLimit, "a first look-up", func() error {
		return m.monitor.healthy(time.Time{}, recoveredStreak, target)
	})
}
