package authz_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/testapp/load"
)

const (
	shop, other = "shop", "other"
	// hello is the namespace of the manual's application.
	hello = "hello"
	// The meshed clients alice and bob are in shop, and carol is in other. The client unmeshed is this process.
	alice, bob, carol, unmeshed = "alice", "bob", "carol", "unmeshed"

	// What a client sees of a call. Any other outcome is the text of its error.
	allowed, refused, noRoute = "allowed", "refused", "no route"

	// patience is shorter than the harness's, so that many wrong expectations cannot outlast the suite.
	patience = 45 * time.Second
)

// pod is a bare pod of testapp with an account and a Service of its name. fields are more fields of its container.
func pod(namespace, name, fields string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]s, name: %[2]s}}
---
apiVersion: v1
kind: Service
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  selector: {app: %[2]s}
  ports: [{name: http, port: 8080}, {name: grpc, port: 9090}, {name: tcp, port: 7070}]
---
apiVersion: v1
kind: Pod
metadata: {namespace: %[1]s, name: %[2]s, labels: {app: %[2]s}, annotations: {linkerd.io/inject: enabled}}
spec:
  serviceAccountName: %[2]s
  terminationGracePeriodSeconds: 1
  containers:
  - {name: app, image: "%[3]s", args: [serve, --name=%[2]s], %[4]s
     ports: [{name: http, containerPort: 8080}, {name: grpc, containerPort: 9090}, {name: tcp, containerPort: 7070}]}
`, namespace, name, harness.TestAppImage, fields)
}

// A kind is an apiVersion with a kind.
type kind struct{ version, name string }

const (
	policyGroup  = "policy.linkerd.io"
	gatewayGroup = "gateway.networking.k8s.io"
)

var (
	server              = kind{policyGroup + "/v1beta3", "Server"}
	serverAuthorization = kind{policyGroup + "/v1beta1", "ServerAuthorization"}
	authorizationPolicy = kind{policyGroup + "/v1alpha1", "AuthorizationPolicy"}
	identities          = kind{policyGroup + "/v1alpha1", "MeshTLSAuthentication"}
	networks            = kind{policyGroup + "/v1alpha1", "NetworkAuthentication"}
	rateLimit           = kind{policyGroup + "/v1alpha1", "HTTPLocalRateLimitPolicy"}
	httpRoute           = kind{policyGroup + "/v1beta3", "HTTPRoute"}
	gatewayRoute        = kind{gatewayGroup + "/v1", "HTTPRoute"}
	grpcRoute           = kind{gatewayGroup + "/v1", "GRPCRoute"}
)

// object returns a resource in shop. Its spec is the inside of a YAML flow mapping.
func (k kind) object(name, spec string) string {
	app, _, _ := strings.Cut(name, "-")
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {namespace: shop, name: %s, labels: {app: %s}}, spec: {%s}}\n",
		k.version, k.name, name, app, spec)
}

func (k kind) ref(name string) string {
	group, _, _ := strings.Cut(k.version, "/")
	return fmt.Sprintf("{group: %s, kind: %s, name: %s}", group, k.name, name)
}

func account(name string) string { return "{kind: ServiceAccount, name: " + name + "}" }

// guard returns the Server APP-PORT.
func guard(app, port, fields string) string {
	return server.object(app+"-"+port, fmt.Sprintf("podSelector: {matchLabels: {app: %s}}, port: %s, %s", app, port, fields))
}

// guardAll returns a Server for each of the app's three protocols.
func guardAll(app string) string {
	return guard(app, "http", "proxyProtocol: HTTP/1") + guard(app, "grpc", "proxyProtocol: gRPC") + guard(app, "tcp", "proxyProtocol: opaque")
}

func allow(name, target string, required ...string) string {
	return authorizationPolicy.object(name, "targetRef: "+target+", requiredAuthenticationRefs: ["+strings.Join(required, ", ")+"]")
}

func allowAll(app string, required ...string) (manifest string) {
	for _, port := range []string{"http", "grpc", "tcp"} {
		manifest += allow(app+"-"+port, server.ref(app+"-"+port), required...)
	}
	return manifest
}

func (k kind) route(name, parent, rules string) string {
	return k.object(name, "parentRefs: ["+server.ref(parent)+"], rules: ["+rules+"]")
}

// A mesh is an install with its pods running.
type mesh struct {
	*harness.Cluster

	pods map[string]*corev1.Pod
}

func (m mesh) url(scheme, app, path string) string {
	port := map[string]string{"http": "8080", "grpc": "9090", "tcp": "7070"}[scheme]
	return scheme + "://" + app + ".shop.svc.cluster.local:" + port + path
}

func (m mesh) call(t *testing.T, client string, requests int, url string) (report load.Report) {
	t.Helper()
	if client == unmeshed {
		got, err := load.Run(t.Context(), []string{url}, requests, 0)
		if err != nil {
			t.Fatal(err)
		}
		return *got
	}
	result := m.Exec(t, m.pods[client].Namespace, client, "app", "/testapp", "load", "--interval=0", "--requests", strconv.Itoa(requests), url)
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("the load generator printed no report: %s", result)
	}
	return report
}

func (m mesh) outcome(t *testing.T, client, url string) string {
	t.Helper()
	report := m.call(t, client, 1, url)
	text := strings.Join(slices.Collect(maps.Keys(report.Errors)), "")
	closed := strings.HasSuffix(text, "greeting: EOF") || strings.HasPrefix(url, "tcp:") && strings.HasSuffix(text, "reset by peer")
	switch {
	case report.Failed == 0:
		return allowed
	case text == "HTTP 403" || strings.Contains(text, "code = PermissionDenied") || closed:
		return refused
	case text == "HTTP 404" || strings.Contains(text, "code = NotFound"):
		return noRoute
	}
	return text
}

// expect waits until every client has its outcome in one round of calls.
func (m mesh) expect(t *testing.T, url string, want map[string]string) {
	t.Helper()
	harness.EventuallyWithin(t, patience, "the outcomes of "+url, func() error {
		for client, outcome := range want {
			if got := m.outcome(t, client, url); got != outcome {
				return fmt.Errorf("%s: got %q, want %q", client, got, outcome)
			}
		}
		return nil
	})
}

func (m mesh) expectOnAll(t *testing.T, app string, want map[string]string) {
	t.Helper()
	for _, scheme := range []string{"http", "grpc", "tcp"} {
		m.expect(t, m.url(scheme, app, "/"), want)
	}
}

// An answer is an HTTP response that has been read.
type answer struct {
	status         int
	location, body string
}

// get calls a pod with no proxy in between, from an address of the node if one is given. It follows no redirect.
func get(t *testing.T, from, url string, header http.Header) answer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, http.NoBody)
	if err != nil {
		t.Fatal(err)
	}
	maps.Copy(request.Header, header)
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	response, err := (&http.Transport{DisableKeepAlives: true, DialContext: dialer.DialContext}).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header.Get("Location"), string(body)}
}

func awaitStatus(t *testing.T, from, url string, status int) (got answer) {
	t.Helper()
	harness.EventuallyWithin(t, patience, fmt.Sprint(status, " from ", url), func() error {
		if got = get(t, from, url, nil); got.status != status {
			return fmt.Errorf("got %d", got.status)
		}
		return nil
	})
	return got
}

func (m mesh) adminURL(app, path string) string {
	return "http://" + net.JoinHostPort(m.pods[app].Status.PodIP, "4191") + path
}

// awaitCounted waits until a proxy's metric has a series with all of the labels. It scrapes as Prometheus would.
func (m mesh) awaitCounted(t *testing.T, app, metric string, labels ...string) {
	t.Helper()
	harness.EventuallyWithin(t, patience, fmt.Sprint(metric, labels), func() error {
		var others []error
		for line := range strings.Lines(get(t, harness.Primary().NodeIP, m.adminURL(app, "/metrics"), nil).body) {
			if !strings.HasPrefix(line, metric+"{") {
				continue
			}
			if !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
				return nil
			}
			others = append(others, errors.New(line))
		}
		return errors.Join(append(others, errors.New("no series has the labels"))...)
	})
}
