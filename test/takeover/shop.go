package takeover

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/traffic"
)

const shop = "shop"

// The pods are bare, so nothing can replace one. It takes a name, an account, the value of the label pool, and an image.
const podManifest = `---
apiVersion: v1
kind: ServiceAccount
metadata: {name: %[2]s}
---
apiVersion: v1
kind: Pod
metadata:
  name: %[1]s
  labels: {app: %[1]s, pool: "%[3]t"}
  annotations: {linkerd.io/inject: enabled, config.linkerd.io/opaque-ports: "7070"}
spec:
  serviceAccountName: %[2]s
  terminationGracePeriodSeconds: 1
  containers:
  - name: app
    image: %[4]s
    args: [serve, --name=%[1]s]
    ports: [{containerPort: 8080}, {containerPort: 9090}, {containerPort: 7070}]
    readinessProbe: {exec: {command: [wget, -qO-, "http://127.0.0.1:8080/healthz"]}, periodSeconds: 5, timeoutSeconds: 20}
`

const serviceManifest = `---
apiVersion: v1
kind: Service
metadata: {name: %s, annotations: {config.linkerd.io/opaque-ports: "7070"}}
spec:
  selector: {%s}
  ports: [{name: http, port: 80, targetPort: 8080}, {name: grpc, port: 9090}, {name: tcp, port: 7070}]
`

// Every version is one that both of upstream's releases serve.
const serverManifest = `---
apiVersion: policy.linkerd.io/v1beta1
kind: Server
metadata: {name: web-%[1]d}
spec: {podSelector: {matchLabels: {pool: "true"}}, port: %[1]d, proxyProtocol: %[2]s}
`

const grantManifest = `---
apiVersion: policy.linkerd.io/v1alpha1
kind: AuthorizationPolicy
metadata: {name: %[1]s}
spec:
  targetRef: {kind: Namespace, name: shop}
  requiredAuthenticationRefs: [{kind: ServiceAccount, name: %[1]s}]
`

const routeManifest = `---
apiVersion: policy.linkerd.io/v1beta3
kind: HTTPRoute
metadata: {name: %[1]s}
spec:
  parentRefs: [{group: core, kind: Service, name: %[1]s, port: 80}]
  rules: [{backendRefs: [{name: %[2]s, port: 80}], timeouts: {request: 6s}}]
`

func urls(host string, httpPort int) []string {
	return []string{"http://" + net.JoinHostPort(host, strconv.Itoa(httpPort)) + "/", "grpc://" + host + ":9090", "tcp://" + host + ":7070"}
}

// A Shop is a meshed application under load. Only the account client may call the pod web. The Service front leads to
// the pod visitor and has a route to web, so that an answer from the wrong pod shows a lapse of the route.
type Shop struct {
	*Upstream

	allowed, refused []*traffic.Steady
	// before has the identity and restart counts of the pods that upstream injected.
	before string
	phases int
}

// OpenShop starts the application and its load.
func (u *Upstream) OpenShop(t *testing.T) *Shop {
	t.Helper()
	s := &Shop{Upstream: u}
	s.Namespace(t, shop)
	manifest := fmt.Appendf(nil, grantManifest, "client")
	for port, protocol := range map[int]string{8080: "HTTP/1", 9090: "gRPC", 7070: "opaque"} {
		manifest = fmt.Appendf(manifest, serverManifest, port, protocol)
	}
	for name, selector := range map[string]string{
		"web": "app: web", "idle": "app: web", "pool": `pool: "true"`, "front": "app: visitor", "canary": "app: visitor",
	} {
		manifest = fmt.Appendf(manifest, serviceManifest, name, selector)
	}
	manifest = fmt.Appendf(manifest, routeManifest, "front", "web")
	// Upstream's validators may be ready a moment before the API server can reach them.
	harness.Eventually(t, "the policy to be admitted", func() error {
		return s.Admin.WithStdin(string(manifest)).Kubectl(t, "-n", shop, "apply", "-f", "-").Err()
	})
	for _, name := range []string{"web", "client", "intruder", "visitor"} {
		s.Admin.Apply(t, fmt.Sprintf(podManifest, name, name, name == "web", harness.TestAppImage), "-n", shop)
	}
	for _, name := range []string{"web", "client", "intruder", "visitor"} {
		s.awaitMeshed(t, name, true)
	}
	busy := slices.Concat(urls("web", 80), urls(s.ReadyPod(t, shop, "web").Status.PodIP, 8080), []string{"http://front/"})
	s.awaitAnswers(t, "client", busy, "web")
	s.awaitRefusal(t, "intruder")
	s.before = s.podStates(t)
	s.allowed = []*traffic.Steady{
		traffic.Start(t, s.Cluster, shop, "client", 200*time.Millisecond, busy...),
		// The proxy forgets a destination that is unused for five seconds, so each of these connections is looked up anew.
		traffic.Start(t, s.Cluster, shop, "client", 12*time.Second, "tcp://idle:7070"),
	}
	s.refused = []*traffic.Steady{traffic.Start(t, s.Cluster, shop, "intruder", 200*time.Millisecond, urls("web", 80)...)}
	return s
}

func (s *Shop) podStates(t *testing.T) string {
	t.Helper()
	return s.Admin.Kubectl(t, "-n", shop, "get", "pods", "web", "client", "intruder", "visitor", "-o",
		`jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} {.status..restartCount}{"\n"}{end}`).OK()
}

func (s *Shop) awaitMeshed(t *testing.T, name string, byUpstream bool) {
	t.Helper()
	creator := s.ReadyPod(t, shop, name).Annotations["linkerd.io/created-by"]
	if creator == "" || strings.Contains(creator, s.version) != byUpstream {
		t.Fatalf("pod %s was injected by %q", name, creator)
	}
}

// awaitAnswers waits until no call fails, and each of the servers has answered.
func (s *Shop) awaitAnswers(t *testing.T, from string, urls []string, servers ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("answers to ", from, " from ", servers), func() error {
		report := traffic.Call(t, s.Cluster, shop, from, urls...)
		if report.Failed > 0 || len(report.Servers) != len(servers) || slices.ContainsFunc(servers, func(name string) bool { return report.Servers[name] == 0 }) {
			return fmt.Errorf("got %+v", report)
		}
		return nil
	})
}

func (s *Shop) awaitRefusal(t *testing.T, from string) {
	t.Helper()
	harness.Eventually(t, "every call from "+from+" to be refused", func() error {
		if report := traffic.Call(t, s.Cluster, shop, from, urls("web", 80)...); report.Failed != report.Sent || report.Errors["HTTP 403"] == 0 {
			return fmt.Errorf("got %+v", report)
		}
		return nil
	})
}

// prove shows that the control plane in charge does all of its work for the proxies that have been running from the start.
func (s *Shop) prove(t *testing.T, upstreamInjects bool) {
	t.Helper()
	certificates := map[string]string{"client": s.certificate(t, "client"), "web": s.certificate(t, "web")}

	s.phases++
	fresh := fmt.Sprint("fresh-", s.phases)
	s.Admin.Apply(t, fmt.Sprintf(podManifest, fresh, "client", true, harness.TestAppImage), "-n", shop)
	s.awaitMeshed(t, fresh, upstreamInjects)
	s.awaitAnswers(t, fresh, urls("web", 80), "web")
	s.awaitAnswers(t, "client", urls("pool", 80), "web", fresh)
	s.Admin.Kubectl(t, "-n", shop, "label", "--overwrite", "pod", fresh, "pool=false").OK()
	s.awaitAnswers(t, "client", urls("pool", 80), "web")

	change := fmt.Sprintf(grantManifest, "visitor") + fmt.Sprintf(routeManifest, "canary", "web")
	s.Admin.Apply(t, change, "-n", shop)
	s.awaitAnswers(t, "visitor", urls("web", 80), "web")
	s.awaitAnswers(t, "client", []string{"http://canary/"}, "web")
	s.Admin.WithStdin(change).Kubectl(t, "-n", shop, "delete", "-f", "-").OK()
	s.awaitRefusal(t, "visitor")
	s.awaitAnswers(t, "client", []string{"http://canary/"}, "visitor")
	if slow := s.Exec(t, shop, "client", "app", "wget", "-qO-", "http://front/?delay=20s"); !strings.Contains(slow.Stderr, "504") {
		t.Errorf("the route's timeout is not in force: %s", slow)
	}

	for name, before := range certificates {
		harness.EventuallyWithin(t, 3*time.Minute, "a new certificate in "+name, func() error {
			if s.certificate(t, name) == before {
				return errors.New("it has the one that it had when the phase began")
			}
			return nil
		})
	}
}

func (s *Shop) certificate(t *testing.T, pod string) string {
	t.Helper()
	return s.Admin.Linkerd(t, "identity", "-n", shop, pod, "--pem").OK()
}

// close stops the load, and judges all of it. Web admits only a mesh identity, so a call in plaintext would have failed.
func (s *Shop) close(t *testing.T) {
	t.Helper()
	for _, load := range s.allowed {
		report := load.Stop(t)
		t.Logf("allowed: %+v", report)
		if report.Sent == 0 || report.Servers["web"] != report.Sent {
			t.Error("not every allowed request was answered by web")
		}
	}
	for _, load := range s.refused {
		report := load.Stop(t)
		t.Logf("refused: %d of %d", report.Failed, report.Sent)
		if report.Sent == 0 || report.Failed != report.Sent {
			t.Errorf("the intruder got through: %+v", report)
		}
	}
	if after := s.podStates(t); after != s.before {
		t.Errorf("the pods were\n%s\nand are\n%s", s.before, after)
	}
}
