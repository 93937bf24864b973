package policy_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/localplane"
)

const (
	onWeb       = "parentRefs: [" + webServer + "]"
	badPath     = `rules: [{matches: [{path: {type: RegularExpression, value: "("}}]}]`
	routeIsFine = "web: Accepted ResolvedRefs"
)

// The steps share a cluster, and each has a namespace. They run in order, as some take away what earlier ones need.
func TestPolicy(t *testing.T) {
	t.Parallel()
	p := localplane.Install(t, harness.Start(t), nil)
	first := start(t, p)
	steps := []struct {
		name string
		run  func(*testing.T, space, replica)
	}{
		{"accounts", testAccounts},
		{"late-crds", testLateCRDs},
		{"webhook", testWebhook},
		{"injector-down", testInjectorDown},
		{"reasons", testReasons},
		{"too-large", testTooLarge},
		{"upkeep", testUpkeep},
		{"other-controllers", testOtherControllers},
		{"bad-objects", testBadObjects},
		{"other-crds", testOtherCRDs},
		{"failover", testFailover},
	}
	for _, step := range steps {
		addPod(t, p, step.name)
	}
	addPod(t, p, "quiet")
	quiet := space{p, t, "quiet"}.watch(first).reaches(open)
	for _, step := range steps {
		t.Run(step.name, func(t *testing.T) { step.run(t, space{p, t, step.name}, first) })
	}
	quiet.wasOnly(open)
}

func testLateCRDs(t *testing.T, s space, r replica) {
	s.put(kinds.Server, "web", webPort)
	s.put(kinds.AuthorizationPolicy, "friend", forFriend)
	s.awaitStatus(kinds.AuthorizationPolicy, "friend", "Accepted")
	web := s.watch(r).reaches(friendOnly)

	s.ApplyGatewayCRDs(t)
	s.awaitStatus(kinds.Server, "web", "Accepted")
	web.wasOnly(friendOnly)
	s.put(kinds.GatewayHTTPRoute, "authors", onWeb+", rules: [{matches: [{path: {value: /authors}}]}]")
	web.reaches(closed)
	s.awaitStatus(kinds.GatewayHTTPRoute, "authors", routeIsFine)
}

// A badObject passes its schema, so that only the webhook can refuse it.
type badObject struct {
	kind       kinds.ID
	spec, path string
}

func badObjects() []badObject {
	return []badObject{
		{kinds.Server, "podSelector: {matchLabels: {app: other}}, port: http, accessPolicy: allow", "spec.accessPolicy"},
		{
			kinds.ServerAuthorization, "server: {name: web}, client: {unauthenticated: true, networks: [{cidr: ten}]}",
			"spec.client.networks[0].cidr",
		},
		{kinds.AuthorizationPolicy, "targetRef: {kind: Pod, name: web}, requiredAuthenticationRefs: []", "spec.targetRef.kind"},
		{kinds.MeshTLSAuthentication, `identities: ["a.*.b"]`, "spec.identities[0]"},
		{kinds.NetworkAuthentication, "networks: [{cidr: 10.0.0.0/8, except: [11.0.0.0/16]}]", "spec.networks[0].except[0]"},
		{kinds.RateLimit, "targetRef: " + webServer + ", total: {requestsPerSecond: 0}", "spec.total.requestsPerSecond"},
		{kinds.HTTPRoute, onWeb + ", " + badPath, "spec.rules[0].matches[0].path.value"},
		{kinds.GatewayHTTPRoute, onWeb + ", " + badPath, "spec.rules[0].matches[0].path.value"},
		{
			kinds.GRPCRoute, onWeb + `, rules: [{matches: [{headers: [{type: RegularExpression, name: a, value: "("}]}]}]`,
			"spec.rules[0].matches[0].headers[0].value",
		},
	}
}

func testWebhook(t *testing.T, s space, _ replica) {
	for _, bad := range badObjects() {
		err := s.try(bad.kind, "bad", bad.spec)
		if err == nil || !strings.Contains(err.Error(), "denied the request") || !strings.Contains(err.Error(), bad.path+": ") {
			t.Errorf("%s: want the webhook to refuse %s, got: %v", bad.kind, bad.path, err)
		}
	}
}

// testInjectorDown leaves the cluster with no validating webhook.
func testInjectorDown(t *testing.T, s space, _ replica) {
	s.Injector.Kill()
	for _, kind := range []kinds.ID{kinds.GatewayHTTPRoute, kinds.GRPCRoute} {
		if err := s.try(kind, "ingress", "parentRefs: [{name: gateway}]"); err != nil {
			t.Errorf("an ingress's %s depends on the injector: %v", kind, err)
		}
		if err := s.try(kind, "mesh", onWeb); err == nil || !strings.Contains(err.Error(), "failed calling webhook") {
			t.Errorf("want a Server's %s to wait for the webhook, got: %v", kind, err)
		}
	}
	s.Admin.Kubectl(t, "delete", "validatingwebhookconfiguration", names.ValidatingWebhook(home)).OK()
	eventually(t, "the webhook to go", func() error { return s.try(kinds.Server, "web", webPort) })
}

func testBadObjects(t *testing.T, s space, r replica) {
	const viaRef = "targetRef: " + webServer +
		", requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: MeshTLSAuthentication, name: who}]"
	const friend = "identityRefs: [{kind: ServiceAccount, name: friend}]"
	s.put(kinds.Server, "web", webPort)
	s.awaitStatus(kinds.Server, "web", "Accepted Warning=True/NobodyMayCall")
	web := s.watch(r).reaches(closed)

	t.Log("a reference that is missing, invalid or deleted admits no one")
	s.put(kinds.AuthorizationPolicy, "friend", viaRef)
	s.awaitStatus(kinds.AuthorizationPolicy, "friend", "Accepted=False/UnresolvedRef")
	web.wasOnly(closed)
	for _, spoil := range []func(){
		func() { s.put(kinds.MeshTLSAuthentication, "who", `identities: ["*", "a.*.b"]`) },
		func() { s.delete(kinds.MeshTLSAuthentication, "who") },
		func() { s.put(kinds.AuthorizationPolicy, "friend", strings.Replace(viaRef, "MeshTLS", "Other", 1)) },
	} {
		s.put(kinds.MeshTLSAuthentication, "who", friend)
		web.reaches(friendOnly)
		spoil()
		web.reaches(closed)
	}
	s.put(kinds.AuthorizationPolicy, "friend", viaRef)
	web.reaches(friendOnly)

	t.Log("an invalid Server goes on guarding, and its accessPolicy is ignored")
	for _, c := range []struct{ spec, want string }{
		{"podSelector: {matchExpressions: [{key: app, operator: In}]}, port: http", closed},
		{webPort + ", proxyProtocol: smtp", friendOnly},
	} {
		s.put(kinds.Server, "web", c.spec+", accessPolicy: all-unauthenticated")
		s.awaitStatus(kinds.Server, "web", "Accepted=False/UnsupportedValue")
		web.reaches(c.want)
	}

	t.Log("the requests of an invalid route fail")
	s.put(kinds.HTTPRoute, "bad", onWeb+", "+badPath)
	web.reaches(closed).wasOnly(closed, friendOnly)
}

func holder(s space) string {
	s.t.Helper()
	return s.Admin.Kubectl(s.t, "-n", home, "get", "lease", "linkerd-destination", "-o", "jsonpath={.spec.holderIdentity}").OK()
}

func testFailover(t *testing.T, s space, first replica) {
	second := start(t, s.Plane)
	leads := func(r replica) bool { return strings.HasSuffix(holder(s), "_"+r.Addr) }

	t.Log("both replicas serve, and one writes")
	s.put(kinds.Server, "web", webPort)
	s.put(kinds.AuthorizationPolicy, "friend", forFriend)
	s.watch(first).reaches(friendOnly)
	web := s.watch(second).reaches(friendOnly)
	s.awaitStatus(kinds.AuthorizationPolicy, "friend", "Accepted")
	if !leads(first) {
		t.Fatalf("the Lease went to %q while its holder was well", holder(s))
	}

	t.Log("the other replica writes nothing until the Lease of a frozen leader has expired")
	first.Signal(t, syscall.SIGSTOP)
	s.delete(kinds.AuthorizationPolicy, "friend")
	s.put(kinds.NetworkAuthentication, "office", "networks: [{cidr: 192.0.2.0/24}]")
	web.reaches(closed)
	eventually(t, "the second replica to lead", func() error {
		written := s.get(kinds.NetworkAuthentication, "office").summary()
		if leads(second) {
			return nil
		}
		if written != "" {
			t.Errorf("a replica without the Lease wrote %q", written)
		}
		return fmt.Errorf("the holder is %q", holder(s))
	})
	first.Signal(t, syscall.SIGCONT)
	s.awaitStatus(kinds.NetworkAuthentication, "office", "Accepted")

	t.Log("the old leader steps down and serves on, and a leader that stops gives the Lease up")
	first.awaitLog(t, "no longer holds the Lease")
	s.watch(first).reaches(closed)
	second.Signal(t, syscall.SIGTERM)
	if code := second.Wait(t); code != 0 || leads(second) {
		t.Errorf("the exit code is %d, and the holder is %q", code, holder(s))
	}
	s.put(kinds.AuthorizationPolicy, "friend", forFriend)
	s.awaitStatus(kinds.AuthorizationPolicy, "friend", "Accepted")
}
