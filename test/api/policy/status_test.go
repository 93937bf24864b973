package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/localplane"
)

func testReasons(t *testing.T, s space, _ replica) {
	const (
		all       = "podSelector: {}, accessPolicy: all-authenticated, port: "
		grpc      = "parentRefs: [{group: policy.linkerd.io, kind: Server, name: grpc}]"
		gone      = "{group: policy.linkerd.io, kind: Server, name: gone}"
		onService = `parentRefs: [{group: core, kind: Service, name: web, port: 80}]`
		egress    = "{group: policy.linkerd.io, kind: EgressNetwork, name: out, port: 443}"
		limit     = ", total: {requestsPerSecond: 5}"
		invalid   = "Accepted=False/UnsupportedValue"
	)
	cases := []struct {
		kind             kinds.ID
		name, spec, want string
	}{
		// Objects of the same age take precedence in order of name.
		{kinds.Server, "web", all + "http", "Accepted"},
		{kinds.Server, "web-too", all + "8080", "Accepted Warning=True/Overlap"},
		{kinds.Server, "grpc", "podSelector: {}, port: grpc, proxyProtocol: gRPC", "Accepted Warning=True/NobodyMayCall"},
		{kinds.Server, "db", all + "db, proxyProtocol: opaque", "Accepted Warning=True/ProbeRefused"},
		{kinds.Server, "undeclared", all + "9999", "Accepted Warning=True/UndeclaredPort"},
		{kinds.Server, "nothing", all + "other", "Accepted Warning=True/SelectsNothing"},
		{kinds.Server, "external", "externalWorkloadSelector: {}, port: 80", invalid},
		{kinds.ServerAuthorization, "fine", "server: {name: web}, client: {unauthenticated: true}", "Accepted"},
		{kinds.ServerAuthorization, "gone", "server: {name: gone}, client: {unauthenticated: true}", "Accepted=False/NoMatchingTarget"},
		{kinds.AuthorizationPolicy, "fine", forFriend, "Accepted"},
		{kinds.AuthorizationPolicy, "gone", "targetRef: " + gone + ", requiredAuthenticationRefs: []", "Accepted=False/NoMatchingTarget"},
		{
			kinds.AuthorizationPolicy, "unresolved",
			"targetRef: " + webServer + ", requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: NetworkAuthentication, name: gone}]",
			"Accepted=False/UnresolvedRef",
		},
		{kinds.MeshTLSAuthentication, "fine", `identities: ["*"]`, "Accepted"},
		{kinds.MeshTLSAuthentication, "outside", "identityRefs: [{kind: Namespace, name: kube-system}]", "Accepted Warning=True/OutsideScope"},
		{kinds.NetworkAuthentication, "fine", "networks: [{cidr: 10.0.0.0/8}]", "Accepted"},
		{kinds.RateLimit, "fine", "targetRef: " + webServer + limit, "Accepted"},
		{kinds.RateLimit, "second", "targetRef: " + webServer + limit, "Accepted=False/RateLimitReasonAlreadyExists"},
		{kinds.RateLimit, "gone", "targetRef: " + gone + limit, "Accepted=False/NoMatchingTarget"},
		{kinds.RateLimit, "idle", "targetRef: {group: policy.linkerd.io, kind: Server, name: nothing}", "Accepted Warning=True/NoEffect"},
		{
			kinds.HTTPRoute, "several", "parentRefs: [" + webServer + ", {group: example.com, kind: Gateway, name: edge}, " + gone + "]",
			routeIsFine + "; gone: Accepted=False/NoMatchingParent ResolvedRefs",
		},
		{kinds.HTTPRoute, "protocol", grpc, "grpc: " + invalid + " ResolvedRefs"},
		{kinds.GatewayHTTPRoute, "fine", onWeb, routeIsFine},
		{kinds.GatewayHTTPRoute, "timeout", onWeb + ", rules: [{timeouts: {request: 1s}}]", "web: Accepted Warning=True/NoEffect ResolvedRefs"},
		{
			kinds.GatewayHTTPRoute, "service", onService + ", rules: [{backendRefs: [{name: gone, port: 80}]}]",
			"web: Accepted=False/RouteReasonConflicted ResolvedRefs=False/BackendNotFound",
		},
		{
			kinds.GRPCRoute, "service", onService + ", rules: [{backendRefs: [{kind: Bucket, name: b}]}]",
			"web: Accepted ResolvedRefs=False/InvalidKind",
		},
		{kinds.EgressNetwork, "out", "trafficPolicy: Deny", "Accepted"},
		{kinds.EgressNetwork, "all", "trafficPolicy: Allow, networks: [{cidr: 0.0.0.0/0}]", "Accepted Warning=True/EgressReasonNetworkOverlap"},
		{
			kinds.TLSRoute, "fine", "parentRefs: [" + egress + "], hostnames: [a.example], rules: [{backendRefs: [" + egress + "]}]",
			"out: Accepted ResolvedRefs",
		},
		{
			kinds.TCPRoute, "gone", "parentRefs: [{group: '', kind: Service, name: gone}], rules: [{backendRefs: [{name: web, port: 80}]}]",
			"gone: Accepted=False/NoMatchingParent ResolvedRefs",
		},
		{kinds.GRPCRoute, "fine", grpc + ", rules: [{matches: [{method: {service: shop.Voting}}]}]", "grpc: Accepted ResolvedRefs"},
	}
	s.Admin.Kubectl(t, "-n", s.name, "create", "service", "clusterip", "web", "--tcp=80").OK()
	for _, c := range cases {
		s.put(c.kind, c.name, c.spec)
	}
	for _, bad := range badObjects() {
		s.put(bad.kind, "bad", bad.spec)
	}
	s.put(kinds.NetworkAuthentication, "long", "networks: [{cidr: "+strings.Repeat("é", 40000)+"}]")

	for _, c := range cases {
		s.awaitStatus(c.kind, c.name, c.want)
	}
	for _, bad := range badObjects() {
		want := invalid
		if strings.Contains(bad.spec, "parentRefs") {
			want = "web: " + invalid + " ResolvedRefs"
		}
		if status := fmt.Sprint(s.awaitStatus(bad.kind, "bad", want).Status); !strings.Contains(status, bad.path) {
			t.Errorf("the status of a bad %s does not name %s: %s", bad.kind, bad.path, status)
		}
	}
	if message := s.awaitStatus(kinds.NetworkAuthentication, "long", invalid).Status.Conditions[0].Message; len(message) > 2048 {
		t.Errorf("a message has %d bytes", len(message))
	}
	if target := fmt.Sprint(s.get(kinds.RateLimit, "gone").Status.TargetRef); target != "{policy.linkerd.io Server gone}" {
		t.Errorf("the rate limit's status has the target %s", target)
	}
}

func testTooLarge(_ *testing.T, s space, r replica) {
	var identities []string
	for i := range 1000 {
		identities = append(identities, fmt.Sprintf("c%d%s", i, strings.Repeat("."+strings.Repeat("a", 59), 4)))
	}
	s.put(kinds.Server, "web", webPort+", accessPolicy: audit")
	s.put(kinds.MeshTLSAuthentication, "many", "identities: ["+strings.Join(identities, ", ")+"]")
	for i := range 18 {
		s.put(kinds.AuthorizationPolicy, fmt.Sprint("many-", i),
			"targetRef: "+webServer+", requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: MeshTLSAuthentication, name: many}]")
	}
	s.awaitStatus(kinds.Server, "web", "Accepted=False/TooLarge")
	s.watch(r).reaches(authz.TooLarge + ":")
}

func testUpkeep(t *testing.T, s space, _ replica) {
	const spec = webPort + ", accessPolicy: audit"
	s.put(kinds.Server, "web", spec)
	s.awaitStatus(kinds.Server, "web", "Accepted")

	t.Log("a change that makes no difference is not followed by a write")
	s.Admin.Kubectl(t, "-n", s.name, "label", "pod", "web", "colour=blue").OK()
	s.Admin.Kubectl(t, "-n", s.name, "label", "server", "web", "colour=blue").OK()
	s.awaitReview()
	if writes := s.statusWrites(kinds.Server, "web"); writes != 1 {
		t.Errorf("the status was written %d times", writes)
	}

	t.Log("a condition keeps its time until its status changes, through a new generation and a change of pods")
	s.patchStatus(kinds.Server, "web", types.JSONPatchType, `[
{op: replace, path: /status/conditions/0/lastTransitionTime, value: "2020-01-01T00:00:00Z"},
{op: replace, path: /status/conditions/1/lastTransitionTime, value: "2020-01-01T00:00:00Z"}]`)
	s.put(kinds.Server, "web", spec+", proxyProtocol: HTTP/1")
	s.awaitStatus(kinds.Server, "web", "Accepted")
	s.Admin.Kubectl(t, "-n", s.name, "label", "pod", "web", "app-").OK()
	conditions := s.awaitStatus(kinds.Server, "web", "Accepted Warning=True/SelectsNothing").Status.Conditions
	if conditions[0].LastTransitionTime.UTC().Year() != 2020 || conditions[1].LastTransitionTime.UTC().Year() <= 2020 {
		t.Errorf("want only the Warning to have a new time: %+v", conditions)
	}

	t.Log("a status that is removed comes back, and someone else's condition stays")
	s.patchStatus(kinds.Server, "web", types.MergePatchType, "{status: null}")
	s.awaitStatus(kinds.Server, "web", "Accepted Warning=True/SelectsNothing")
	s.patchStatus(kinds.Server, "web", types.MergePatchType, `{status: {conditions: [
{type: Audited, status: "True", reason: Audited, message: "", observedGeneration: 2, lastTransitionTime: "2020-01-01T00:00:00Z"}]}}`)
	s.awaitStatus(kinds.Server, "web", "Audited Accepted Warning=True/SelectsNothing")
}

func testOtherControllers(t *testing.T, s space, _ replica) {
	const route, both = kinds.GatewayHTTPRoute, "parentRefs: [{name: edge}, " + webServer + "]"
	s.put(kinds.Server, "web", webPort)
	s.put(route, "ingress", "parentRefs: [{name: edge}]")
	s.put(route, "shared", both)
	s.awaitStatus(route, "shared", routeIsFine)

	t.Log("another controller keeps writing its entry, and finds each write intact, until one of ours has collided with it")
	s.patchStatus(route, "shared", types.JSONPatchType, `[{op: add, path: /status/parents/0, value: {
parentRef: {name: edge}, controllerName: example.com/edge,
conditions: [{type: Accepted, status: "True", reason: Accepted, message: "0", lastTransitionTime: "2020-01-01T00:00:00Z"}]}}]`)
	const theirs, message = "edge by example.com/edge: Accepted@0", "path: /status/parents/0/conditions/0/message"
	count := 0
	eventually(t, "a conflict", func() error {
		s.put(route, "shared", fmt.Sprintf("%s, hostnames: [v%d.example.com]", both, count))
		for range 100 {
			s.patchStatus(route, "shared", types.JSONPatchType,
				fmt.Sprintf(`[{op: test, %s, value: "%d"}, {op: replace, %[1]s, value: "%[3]d"}]`, message, count, count+1))
			count++
		}
		if len(s.Audit(t, harness.Request{User: localplane.DestinationUser, Namespace: s.name, Name: "shared", Code: 409})) == 0 {
			return fmt.Errorf("none in %d writes", count)
		}
		return nil
	})
	s.awaitStatus(route, "shared", theirs+"; "+routeIsFine)

	t.Log("our entry goes with its parent, and a route that was never ours is never written")
	s.put(route, "shared", "parentRefs: [{name: edge}]")
	s.awaitStatus(route, "shared", theirs)
	s.awaitReview()
	if writes := s.statusWrites(route, "ingress"); writes != 0 {
		t.Errorf("the status of an ingress's route was written %d times", writes)
	}
}

// testOtherCRDs gives two CRDs the shape of upstream Linkerd's: one has no status, and the other drops observedGeneration.
func testOtherCRDs(t *testing.T, s space, r replica) {
	const condition = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/conditions/items/properties/"
	for crd, path := range map[kinds.ID]string{
		kinds.RateLimit: condition + "observedGeneration", kinds.ServerAuthorization: "/spec/versions/1/subresources",
	} {
		s.Admin.Kubectl(t, "patch", "crd", string(crd), "--type=json", "-p", fmt.Sprintf(`[{"op": "remove", "path": %q}]`, path)).OK()
	}
	s.put(kinds.Server, "web", webPort)
	// The API server takes a moment to apply the new schema.
	attempts := 0
	eventually(t, "observedGeneration to be dropped", func() error {
		attempts++
		s.put(kinds.RateLimit, "limit", fmt.Sprintf("targetRef: %s, total: {requestsPerSecond: %d}", webServer, attempts))
		s.awaitReview()
		if got := s.get(kinds.RateLimit, "limit").summary(); got != "Accepted@0" {
			return fmt.Errorf("the status is %q", got)
		}
		return nil
	})
	s.put(kinds.ServerAuthorization, "friend", "server: {name: web}, client: {meshTLS: {serviceAccounts: [{name: friend}]}}")
	s.watch(r).reaches(friendOnly)
	r.awaitLog(t, "no status subresource", string(kinds.ServerAuthorization))

	count := func() int {
		return s.statusWrites(kinds.RateLimit, "limit") + s.statusWrites(kinds.ServerAuthorization, "friend")
	}
	s.awaitReview()
	before := count()
	s.awaitReview()
	if after := count(); after != before || r.logged("no status subresource") != 1 {
		t.Errorf("the writes went from %d to %d with no change, or the log repeats itself:\n%s", before, after, r.Output())
	}
}
