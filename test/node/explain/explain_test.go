// Package explain_test holds `linkerd authz explain` to what the real proxy does.
package explain_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/randompolicy"
)

const (
	seed = 16
	// Each port gets one policy, before its pod starts, so that no call races with a change.
	firstPort, portsPerPod = 8000, 50
	callsPerPort           = 2
)

func TestMain(m *testing.M) { os.Exit(harness.NodeMain(m, harness.NeedsProxy)) }

// A target is a pod in a namespace of its own, with random policy for each of its ports.
type target struct {
	namespace, defaultPolicy string
	pod                      *corev1.Pod
	ports                    []port
}

type port struct {
	number                     int
	server, protocol, manifest string
}

func TestExplain(t *testing.T) {
	m := install(t)
	m.Admin.Apply(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: no-gateway}, rules: [
  {apiGroups: [""], resources: [pods, services], verbs: [get, list]},
  {apiGroups: [policy.linkerd.io], resources: ["*"], verbs: [get, list]}]}
`)
	reader := m.User(t, "reader", harness.Grant{ClusterRole: "no-gateway", Namespace: randompolicy.Away})
	t.Run("a kind with no CRD has no objects, whether or not the user could list them", func(t *testing.T) {
		m.Admin.Linkerd(t, plainToWeb()...).OK()
		reader.Linkerd(t, plainToWeb()...).OK()
	})
	m.ApplyGatewayCRDs(t)
	// Without the webhook, invalid objects get in, as they do in a self-service install.
	m.Admin.Kubectl(t, "delete", "validatingwebhookconfigurations", "-l", names.LabelNamespace).OK()

	g := &randompolicy.Generator{Rand: rand.New(rand.NewPCG(seed, seed)), Invalid: true}
	for _, caller := range m.callers {
		g.Addresses = append(g.Addresses, caller.Status.PodIP)
	}
	targets := m.startTargets(t, g)
	t.Run("the verdict is the proxy's", func(t *testing.T) { m.testVerdicts(t, g, targets) })
	t.Run("users who may read less", func(t *testing.T) { m.testUsers(t, reader, targets[0]) })
	t.Run("the printed policy allows the call", func(t *testing.T) { m.testRemedy(t, targets[0]) })
	t.Run("a kind that is served only at an older version", m.testOlderVersion)
}

func (m mesh) startTargets(t *testing.T, g *randompolicy.Generator) (targets []*target) {
	var policies, pods strings.Builder
	for i, defaultPolicy := range []string{"deny", "cluster-authenticated", "cluster-unauthenticated", "all-authenticated", "audit",
		"all-unauthenticated"} {
		next := &target{namespace: m.Namespace(t, fmt.Sprint("target-", i)), defaultPolicy: defaultPolicy}
		targets = append(targets, next)
		if i%3 == 1 {
			g.Namespace(next.namespace)
		}
		fmt.Fprintf(&policies, "%s---\n{apiVersion: policy.linkerd.io/v1beta3, kind: Server, metadata: {namespace: %s, name: metrics}, "+
			"spec: {podSelector: {}, port: linkerd-admin, accessPolicy: all-unauthenticated}}\n", g.Manifest(), next.namespace)
		// The last port is left without policy, for testRemedy.
		numbers := []int{firstPort + portsPerPod}
		for number := firstPort; number < firstPort+portsPerPod; number++ {
			server, protocol := g.Port(next.namespace, number)
			next.ports, numbers = append(next.ports, port{number, server, protocol, g.Manifest()}), append(numbers, number)
			policies.WriteString(next.ports[len(next.ports)-1].manifest)
		}
		annotations := fmt.Sprintf(`%s, config.linkerd.io/default-inbound-policy: %s, config.linkerd.io/skip-inbound-ports: "%d", `+
			"config.linkerd.io/opaque-ports: %d-%d, config.linkerd.io/proxy-require-identity-inbound-ports: %d-%d",
			injected, defaultPolicy, firstPort, firstPort+10, firstPort+16, firstPort+16, firstPort+20)
		// The probe never runs, as its port may be opaque. The proxy admits it all the same.
		probe := fmt.Sprintf("livenessProbe: {httpGet: {path: /a, port: %d}, initialDelaySeconds: 3600}", firstPort+1)
		pods.WriteString(peerPod(next.namespace, "api", annotations, "", probe, numbers...))
	}
	m.Admin.WithStdin(policies.String()).Kubectl(t, "create", "--validate=false", "-f", "-").OK()
	m.awaitDestination(t)
	m.Admin.Apply(t, pods.String())
	for _, next := range targets {
		next.pod = m.ReadyPod(t, next.namespace, "api")
		m.awaitProxy(t, next)
	}
	return targets
}

// awaitProxy returns once the proxy has the policy of every port. It names a port's Server in its metrics after a call.
func (m mesh) awaitProxy(t *testing.T, to *target) {
	// The application answers on the skipped port once it has started.
	call := trial{Call: randompolicy.Call{Protocol: "http", Method: "GET", Host: "api", Path: "/"}, from: m.callers[3], to: to.pod,
		port: firstPort}
	harness.Eventually(t, "the application", func() error { return holds(call.make(t), "allowed") })
	harness.Eventually(t, "the proxy's policy", func() error {
		var wanted []string
		for _, port := range to.ports[1:] {
			if call.port = port.number; port.server != "" {
				call.make(t)
				wanted = append(wanted, fmt.Sprintf("srv_name=%q", port.server))
			}
		}
		metrics, err := harness.Get(t.Context(), "http://"+address(to.pod, 4191)+"/metrics")
		if err != nil {
			return err
		}
		return holds(metrics, wanted...)
	})
}

// An answer is what the test reads of the command's JSON.
type answer struct {
	Allowed bool
	Results []struct {
		Outcome              string
		Enforced, Audit      bool
		Route, Authorization struct{ Group, Kind, Name string }
	}
	Policy []json.RawMessage
}

// expected returns what the caller should see.
func (a answer) expected() string {
	switch result := a.Results[0]; {
	case result.Outcome == "wrong-protocol", result.Outcome == "denied" && result.Route.Kind == "":
		return "closed"
	case result.Outcome == "allowed" && result.Route.Group != "":
		return "allowed " + result.Route.Name
	default:
		return result.Outcome
	}
}

// tally names the kinds of case that an answer is an example of.
func (a answer) tally(call trial) []string {
	result, caller := a.Results[0], "meshed"
	if call.from.Labels[names.LabelNamespace] == "" {
		caller = "unmeshed"
	}
	verdict := map[bool]string{true: " allowed", false: " refused"}[a.Allowed]
	cases := []string{result.Outcome, call.Protocol + verdict, caller + verdict}
	if result.Route.Group != "" {
		cases = append(cases, "on "+result.Route.Kind+"."+result.Route.Group)
	}
	switch {
	case !result.Enforced:
		cases = append(cases, "skipped")
	case result.Audit:
		cases = append(cases, "audited")
	case a.Allowed:
		cases = append(cases, "by "+result.Authorization.Kind)
	}
	return cases
}

func (m mesh) testVerdicts(t *testing.T, g *randompolicy.Generator, targets []*target) {
	var (
		mu       sync.Mutex
		counts   = map[string]int{}
		proposed strings.Builder
	)
	t.Run("pods", func(t *testing.T) {
		for _, to := range targets {
			var calls []trial
			for _, port := range to.ports {
				for range callsPerPort {
					calls = append(calls, trial{g.Call(port.protocol), randompolicy.Pick(g, m.callers...), to.pod, port.number})
				}
			}
			t.Run(to.defaultPolicy, func(t *testing.T) {
				t.Parallel()
				for i, call := range calls {
					said := m.compare(t, call, to.ports[call.port-firstPort].manifest)
					mu.Lock()
					for _, name := range said.tally(call) {
						counts[name]++
					}
					for _, object := range said.Policy {
						if i%3 == 0 {
							fmt.Fprintf(&proposed, "%s\n", object)
						}
					}
					mu.Unlock()
				}
			})
		}
	})
	t.Logf("%d calls to %d ports: %v", len(targets)*portsPerPod*callsPerPort, len(targets)*portsPerPod, counts)
	for _, name := range []string{
		"allowed", "denied", "no-route", "invalid-route", "wrong-protocol", "skipped", "audited",
		"http allowed", "http refused", "http2 allowed", "http2 refused", "grpc allowed", "grpc refused", "tcp allowed", "tcp refused",
		"meshed allowed", "meshed refused", "unmeshed allowed", "unmeshed refused", "by AuthorizationPolicy", "by ServerAuthorization",
		"by default",
		"on HTTPRoute.policy.linkerd.io", "on HTTPRoute.gateway.networking.k8s.io", "on GRPCRoute.gateway.networking.k8s.io",
	} {
		if counts[name] < 10 {
			t.Errorf("only %d calls were of the kind %q, which is too few to trust", counts[name], name)
		}
	}
	// The CRDs accept what the command prints.
	m.Admin.WithStdin(proposed.String()).Kubectl(t, "create", "--dry-run=server", "-f", "-").OK()
}

func (m mesh) compare(t *testing.T, call trial, manifest string) (said answer) {
	result := m.Admin.Linkerd(t, append(call.args(), "-o", "json")...)
	if err := json.Unmarshal([]byte(result.Stdout), &said); err != nil || len(said.Results) != 1 {
		t.Fatalf("want one result, got %s", result)
	}
	got := call.make(t)
	if got != said.expected() || (result.Code == 0) != strings.HasPrefix(got, "allowed") {
		t.Errorf("the proxy gave %q where the command foretold %q:\n%s\nThe port's policy is:\n%s", got, said.expected(), result, manifest)
	}
	return said
}

func plainToWeb() []string {
	return strings.Fields("authz explain -n " + randompolicy.Away + " --from pod/plain --to pod/web --port 9001 --protocol tcp")
}

func (m mesh) testOlderVersion(t *testing.T) {
	m.Admin.Kubectl(t, "patch", "crd", "httproutes.gateway.networking.k8s.io", "--type=json", "-p",
		`[{"op": "test", "path": "/spec/versions/0/name", "value": "v1"}, `+
			`{"op": "add", "path": "/spec/versions/0/served", "value": false}]`).OK()
	harness.Eventually(t, "the version to go", func() error {
		return holds(m.Admin.Kubectl(t, "get", "--raw", "/apis/gateway.networking.k8s.io/v1/httproutes?limit=1").Stderr, "NotFound")
	})
	must(t, holds(m.Admin.Linkerd(t, "authz", "-n", randompolicy.Away, "pod/web").OK(), "last-gateway-route"))
}

func (m mesh) testUsers(t *testing.T, reader *harness.User, to *target) {
	reader.Linkerd(t, plainToWeb()...).Fails("you may not read", "grpcroutes.gateway.networking.k8s.io in the namespace other")

	viewer := m.User(t, "viewer", harness.ViewerOf(randompolicy.Away), harness.ViewerOf(to.namespace))
	result := viewer.Linkerd(t, plainToWeb()...)
	result.OK()
	must(t, holds(result.Stderr, "ServerAuthorization last-authorization admits anyone in the cluster's networks",
		"You may not read the ConfigMap"))
	must(t, holds(viewer.Linkerd(t, "viz", "authz", "-n", randompolicy.Away, "pod/web").OK(), "last-gateway-route", "last-policy"))
	viewer.Linkerd(t, "authz", "-n", to.namespace, "pod/api").Fails("you may not read", "authentications.policy.linkerd.io shop/")
}

func (m mesh) testRemedy(t *testing.T, to *target) {
	call := trial{randompolicy.Call{Protocol: "http", Method: "POST", Host: "api", Path: "/orders"}, m.callers[0], to.pod,
		firstPort + portsPerPod}
	must(t, holds(call.make(t), "denied"))
	m.Admin.Apply(t, m.Admin.Linkerd(t, call.args()...).Fails("The default policy deny does not admit the caller").Stdout)
	harness.Eventually(t, "the call to be allowed", func() error { return holds(call.make(t), "allowed") })
	m.Admin.Linkerd(t, call.args()...).OK()

	otherPath, otherCaller := call, call
	otherPath.Path, otherCaller.from = "/orders/1", m.callers[1]
	must(t, holds(otherPath.make(t), "denied"))
	must(t, holds(otherCaller.make(t), "denied"))
}
