package explain_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/randompolicy"
)

const (
	peerImage = "localhost/linkerd/peer:test"
	// controlPort is where a caller takes its orders.
	controlPort = 7000
	injected    = "linkerd.io/inject: enabled"
)

// A mesh is an install with its callers running.
type mesh struct {
	*harness.Cluster

	callers []*corev1.Pod
}

// peerPod returns a pod with a ServiceAccount of its name. annotations, spec and container are entries of YAML flow mappings.
func peerPod(namespace, name, annotations, spec, container string, ports ...int) string {
	var args, declared []string
	for _, port := range ports {
		args, declared = append(args, fmt.Sprintf(`"%d"`, port)), append(declared, fmt.Sprintf("{name: p%d, containerPort: %[1]d}", port))
	}
	return fmt.Sprintf(`---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]s, name: %[2]s}}
---
apiVersion: v1
kind: Pod
metadata: {namespace: %[1]s, name: %[2]s, labels: {app: %[2]s}, annotations: {%[3]s}}
spec: {serviceAccountName: %[2]s, containers: [{name: app, image: "%[6]s", args: [%[7]s], ports: [%[8]s], %[5]s}], %[4]s}
`, namespace, name, annotations, spec, container, peerImage, strings.Join(args, ", "), strings.Join(declared, ", "))
}

func install(t *testing.T) mesh {
	harness.SkipWithout(t, harness.NeedsProxy)
	m := mesh{Cluster: harness.Node(t)}
	m.ProxyImage(t)
	m.Admin.LinkerdApply(t, "install", "setup")
	// The node's address is left out of the cluster's networks, to stand for the world outside.
	m.Admin.LinkerdApply(t, "install", "control-plane", "--set", "clusterNetworks="+harness.PodCIDR+`\,10.96.0.0/16`)

	program, err := os.ReadFile(harness.Build(t, "./test/node/explain/peer", ""))
	must(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "peer"), program, 0o755))
	m.PackImage(t, peerImage, dir, "/peer")

	home, away := m.Namespace(t, randompolicy.Home), m.Namespace(t, randompolicy.Away)
	m.ReadyPods(t, names.DefaultNamespace, names.LabelComponent, 3)
	harness.Eventually(t, "the injector", func() error {
		return m.Admin.Kubectl(t, "-n", home, "run", "trial", "--image", peerImage, "--annotations", "linkerd.io/inject=enabled",
			"--dry-run=server").Err()
	})
	callers := []struct{ namespace, name, annotations, spec string }{
		{home, "web", injected, ""},
		{home, "admin", injected + fmt.Sprintf(", config.linkerd.io/skip-outbound-ports: %d-%d", firstPort+4, firstPort+9), ""},
		{away, "web", injected, ""},
		{away, "plain", "", ""},
		{away, "host", "", "hostNetwork: true"},
	}
	var manifest strings.Builder
	for _, caller := range callers {
		ready := fmt.Sprintf("readinessProbe: {httpGet: {port: %d}, periodSeconds: 1}", controlPort)
		manifest.WriteString(peerPod(caller.namespace, caller.name, caller.annotations, caller.spec, ready, controlPort))
	}
	m.Admin.Apply(t, manifest.String())
	for _, caller := range callers {
		m.callers = append(m.callers, m.ReadyPod(t, caller.namespace, caller.name))
	}
	return m
}

func address(pod *corev1.Pod, port int) string {
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))
}

// A trial is one call between two pods.
type trial struct {
	randompolicy.Call

	from, to *corev1.Pod
	port     int
}

func (c trial) args() []string {
	return append([]string{
		"authz", "explain", "--from", "pod/" + c.from.Name, "--from-namespace", c.from.Namespace,
		"-n", c.to.Namespace, "--to", "pod/" + c.to.Name, "--port", strconv.Itoa(c.port),
	}, c.Flags()...)
}

// make has the caller make the call, and returns what became of it.
func (c trial) make(t *testing.T) string {
	t.Helper()
	body, err := json.Marshal(c.Call)
	must(t, err)
	query := url.Values{"from": {c.from.Status.PodIP}, "to": {address(c.to, c.port)}}
	response, err := http.Post("http://"+address(c.from, controlPort)+"/call?"+query.Encode(), "application/json", bytes.NewReader(body))
	must(t, err)
	defer response.Body.Close()
	outcome, err := io.ReadAll(response.Body)
	must(t, err)
	return strings.TrimSpace(string(outcome))
}

// awaitDestination returns once destination knows of every object that has been applied. It watches each kind in order,
// so it does when a later object of each kind shows in the policy of a caller's unused ports.
func (m mesh) awaitDestination(t *testing.T) {
	t.Helper()
	var manifest strings.Builder
	add := func(apiVersion, kind, name, spec string) {
		fmt.Fprintf(&manifest, "---\n{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}}\n", apiVersion, kind, name, spec)
	}
	const alpha, beta, gateway = "policy.linkerd.io/v1alpha1", "policy.linkerd.io/v1beta3", "gateway.networking.k8s.io/v1"
	ref := func(kind, name string) string {
		return fmt.Sprintf("{group: policy.linkerd.io, kind: %s, name: %s}", kind, name)
	}
	add(beta, "Server", "http", "podSelector: {}, port: 9001")
	add(beta, "Server", "grpc", "podSelector: {}, port: 9002, proxyProtocol: gRPC")
	add(alpha, "MeshTLSAuthentication", "last", `identities: ["*"]`)
	add(alpha, "NetworkAuthentication", "last", "networks: [{cidr: 10.0.0.0/8}]")
	add(alpha, "AuthorizationPolicy", "last-policy", fmt.Sprintf("targetRef: %s, requiredAuthenticationRefs: [%s, %s]",
		ref("Server", "http"), ref("MeshTLSAuthentication", "last"), ref("NetworkAuthentication", "last")))
	add("policy.linkerd.io/v1beta1", "ServerAuthorization", "last-authorization", "server: {name: http}, client: {unauthenticated: true}")
	add(alpha, "HTTPLocalRateLimitPolicy", "last-limit", "total: {requestsPerSecond: 1}, targetRef: "+ref("Server", "http"))
	add(beta, "HTTPRoute", "last-route", "parentRefs: ["+ref("Server", "http")+"]")
	add(gateway, "HTTPRoute", "last-gateway-route", "parentRefs: ["+ref("Server", "http")+"]")
	add(gateway, "GRPCRoute", "last-grpc-route", "parentRefs: ["+ref("Server", "grpc")+"]")
	m.Admin.Apply(t, manifest.String(), "-n", randompolicy.Away)
	for port, wanted := range map[string][]string{
		"9001": {"last-policy", "last-authorization", "last-limit", "last-route", "last-gateway-route"}, "9002": {"last-grpc-route"},
	} {
		harness.Eventually(t, "destination to catch up", func() error {
			return holds(m.Admin.Linkerd(t, "diagnostics", "policy", "-n", randompolicy.Away, "pod/web", port).Stdout, wanted...)
		})
	}
}

func holds(text string, wanted ...string) error {
	for _, part := range wanted {
		if !strings.Contains(text, part) {
			return fmt.Errorf("there is no %q in:\n%.2000s", part, text)
		}
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
