package bench_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/pkg/inject"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

const (
	// Two runs of one proxy differ a little, so each mesh has several pairs of a client and a server. The meshes take short turns.
	pairsPerMesh, turnsPerPair = 3, 4
	turnLength                 = 750 * time.Millisecond
)

// guardedRoute takes a server's name. It admits only one ServiceAccount there, and sends its clients through a route with a timeout.
const guardedRoute = `
apiVersion: policy.linkerd.io/v1beta3
kind: Server
metadata: {name: %[1]s}
spec: {podSelector: {matchLabels: {app: %[1]s}}, port: http, proxyProtocol: HTTP/1}
---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata: {name: %[1]s}
spec:
  targetRef: {group: policy.linkerd.io, kind: Server, name: %[1]s}
  requiredAuthenticationRefs: [{kind: ServiceAccount, name: default}]
---
apiVersion: policy.linkerd.io/v1beta3
kind: HTTPRoute
metadata: {name: %[1]s}
spec:
  parentRefs: [{group: core, kind: Service, name: %[1]s, port: 80}]
  rules:
  - matches: [{path: {type: PathPrefix, value: /}}]
    timeouts: {request: 5s}
`

// A pair is a client, and the server that only it calls.
type pair struct {
	client, server *corev1.Pod
	// proxies are the process ids of their proxies, if they have any.
	proxies []int
}

// traffic is what some turns of the pairs of one namespace came to.
type traffic struct {
	requests, proxies int
	elapsed, cpu      time.Duration
	ownMiB            float64
}

func BenchmarkProxy(b *testing.B) {
	c, namespaces := twoMeshes(b)
	var pairs []pair
	for i := range pairsPerMesh {
		client, server := fmt.Sprint("client-", i), fmt.Sprint("server-", i)
		for _, namespace := range namespaces {
			createServer(b, c, namespace, server)
			createPod(b, c, appPod(namespace, client))
		}
		for _, namespace := range namespaces {
			p := pair{client: c.ReadyPod(b, namespace, client), server: c.ReadyPod(b, namespace, server)}
			if namespace != unmeshedApps {
				p.proxies = []int{proxyPID(b, p.client), proxyPID(b, p.server)}
			}
			pairs = append(pairs, p)
		}
	}

	for _, p := range pairs {
		p.awaitMetrics(b, c, `tls="true",server_id=`, `tls="true",client_id=`)
	}
	compareProxies(b, c, pairs, "no policy")

	for _, p := range pairs {
		if p.proxies != nil {
			c.Admin.Apply(b, fmt.Sprintf(guardedRoute, p.server.Name), "--namespace", p.server.Namespace)
		}
	}
	for _, p := range pairs {
		p.awaitMetrics(b, c, `route_name="`+p.server.Name+`"`, `authz_name="`+p.server.Name+`"`)
	}
	compareProxies(b, c, pairs, "a policy and a route")
}

func compareProxies(b *testing.B, c *harness.Cluster, pairs []pair, with string) {
	b.Helper()
	totals := map[string]*traffic{unmeshedApps: {}, ourApps: {}, upstreamApps: {}}
	for turn := range turnsPerPair {
		for i := range pairs {
			// Every second round runs backwards, so that neither mesh always follows the other.
			if turn%2 == 1 {
				i = len(pairs) - 1 - i
			}
			pairs[i].takeTurn(b, c, totals[pairs[i].client.Namespace])
		}
	}
	for _, p := range pairs {
		for _, pid := range p.proxies {
			totals[p.client.Namespace].proxies++
			totals[p.client.Namespace].ownMiB += anonymousMiB(pid)
		}
	}
	bare, ours, peer := totals[unmeshedApps], totals[ourApps], totals[upstreamApps]
	figure{what: "a request's mean latency, with " + with, unit: "µs",
		value: ours.latency(), target: peer.latency(), floor: bare.latency(), peer: peer.latency()}.show()
	figure{what: "  CPU of the two proxies for it", unit: "µs", value: ours.cpuEach(), target: peer.cpuEach(), peer: peer.cpuEach()}.show()
	figure{what: "  a proxy's own memory", unit: "MiB", value: ours.memory(), target: peer.memory(), peer: peer.memory()}.show()
}

func (t *traffic) latency() float64 { return 1000 * ms(t.elapsed) / float64(max(t.requests, 1)) }
func (t *traffic) cpuEach() float64 { return 1000 * ms(t.cpu) / float64(max(t.requests, 1)) }
func (t *traffic) memory() float64  { return t.ownMiB / float64(max(t.proxies, 1)) }

// takeTurn sends one request after another on one connection, so that the time for each is its latency. A failed request fails the row.
func (p pair) takeTurn(b *testing.B, c *harness.Cluster, total *traffic) {
	b.Helper()
	before := p.cpu()
	var report load.Report
	must(0, json.Unmarshal([]byte(p.call(b, c, "--requests", "0", "--interval", "0", "--duration", turnLength.String()).OK()), &report))
	total.requests, total.elapsed, total.cpu = total.requests+report.Sent, total.elapsed+turnLength, total.cpu+p.cpu()-before
}

func (p pair) call(b *testing.B, c *harness.Cluster, flags ...string) harness.Result {
	b.Helper()
	command := append(append([]string{"/testapp", "load"}, flags...), "http://"+p.server.Name)
	return c.Exec(b, p.client.Namespace, p.client.Name, "app", command...)
}

func (p pair) cpu() (sum time.Duration) {
	for _, pid := range p.proxies {
		sum += cpuTime(pid)
	}
	return sum
}

// awaitMetrics calls the server until the proxies' metrics show that the request took the path that is to be measured.
func (p pair) awaitMetrics(b *testing.B, c *harness.Cluster, ofClient, ofServer string) {
	b.Helper()
	harness.Eventually(b, "a request from "+p.client.Namespace+"/"+p.client.Name, func() error {
		if err := p.call(b, c).Err(); err != nil || p.proxies == nil {
			return err
		}
		for pod, text := range map[*corev1.Pod]string{p.client: ofClient, p.server: ofServer} {
			page, err := harness.Get(b.Context(), "http://"+net.JoinHostPort(pod.Status.PodIP, "4191")+"/metrics")
			if err != nil {
				return err
			}
			if !strings.Contains(page, text) {
				return fmt.Errorf("the metrics of %s lack %s", pod.Name, text)
			}
		}
		return nil
	})
}

// proxyPID finds the one process in the cgroup of a pod's native sidecar.
func proxyPID(b *testing.B, pod *corev1.Pod) int {
	b.Helper()
	for _, status := range pod.Status.InitContainerStatuses {
		if status.Name != inject.ProxyContainerName {
			continue
		}
		_, id, _ := strings.Cut(status.ContainerID, "://")
		for _, path := range must(filepath.Glob("/proc/[0-9]*/cgroup")) {
			if groups, err := os.ReadFile(path); err == nil && strings.Contains(string(groups), id) {
				return must(strconv.Atoi(filepath.Base(filepath.Dir(path))))
			}
		}
	}
	b.Fatalf("no process is the proxy of %s/%s", pod.Namespace, pod.Name)
	return 0
}

// anonymousMiB is the resident memory of a process without the pages of its program, which all the proxies of a node share.
func anonymousMiB(pid int) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "RssAnon:")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}
