package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/kinds"
)

// A row is a spec, with the path at which its one fault or warning must be. An empty path means that there is none.
type row struct{ spec, path string }

func decode(t *testing.T, id kinds.ID, spec string) *kinds.Object {
	t.Helper()
	kind := kinds.Get(id)
	text, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {namespace: shop, name: x}, spec: {%s}}",
		kind.GroupVersionKind().GroupVersion(), kind.Name, spec))
	if err != nil {
		t.Fatalf("%s: %v", spec, err)
	}
	return kind.Decode(text)
}

func expectOne(t *testing.T, r row, got []string) {
	t.Helper()
	if r.path == "" && len(got) > 0 || r.path != "" && (len(got) != 1 || !strings.HasPrefix(got[0], r.path+": ")) {
		t.Errorf("%.300s\nwant one at %q, got %.500q", r.spec, r.path, got)
	}
}

func expectFaults(t *testing.T, kind kinds.ID, rows []row) {
	t.Helper()
	for _, r := range rows {
		object := decode(t, kind, r.spec)
		expectOne(t, r, object.Faults)
		if len(object.UnknownFields) > 0 {
			t.Errorf("%.300s has the unknown fields %v", r.spec, object.UnknownFields)
		}
	}
}

func items(item string, count int) string {
	return "[" + strings.Repeat(item+", ", count-1) + item + "]"
}

const (
	server   = "{group: policy.linkerd.io, kind: Server, name: web}"
	meshTLS  = "{group: policy.linkerd.io, kind: MeshTLSAuthentication, name: a}"
	networks = "{group: policy.linkerd.io, kind: NetworkAuthentication, name: a, namespace: other}"
	account  = "{kind: ServiceAccount, name: web}"
)

func TestServer(t *testing.T) {
	expectFaults(t, kinds.Server, []row{
		{"podSelector: {}, port: 80", ""},
		{"podSelector: {matchExpressions: [{key: a, operator: Exists}]}, port: http, proxyProtocol: gRPC, accessPolicy: audit", ""},
		{"externalWorkloadSelector: {}, port: 80", ""},
		{"port: 80", "spec.podSelector"},
		{"podSelector: {}, externalWorkloadSelector: {}, port: 80", "spec.podSelector"},
		{"podSelector: {matchExpressions: [{key: a, operator: In}]}, port: 80", "spec.podSelector"},
		{"podSelector: {matchLabels: {a: 'b c'}}, port: 80", "spec.podSelector"},
		{"podSelector: {}", "spec.port"},
		{"podSelector: {}, port: 65536", "spec.port"},
		{"podSelector: {}, port: '80'", "spec.port"},
		{"podSelector: {}, port: HTTP", "spec.port"},
		{"podSelector: {}, port: 80, proxyProtocol: grpc", "spec.proxyProtocol"},
		{"podSelector: {}, port: 80, accessPolicy: allow", "spec.accessPolicy"},
		{"podSelector: {}, port: 80, accessPolicy: 1", "spec.accessPolicy"},
	})
}

func TestAuthorizationPolicy(t *testing.T) {
	target := func(ref string) string { return "requiredAuthenticationRefs: [], targetRef: " + ref }
	requires := func(refs ...string) string {
		return "targetRef: " + server + ", requiredAuthenticationRefs: [" + strings.Join(refs, ", ") + "]"
	}
	expectFaults(t, kinds.AuthorizationPolicy, []row{
		{requires(), ""},
		{requires(meshTLS, networks), ""},
		{requires(networks, "{group: core, kind: serviceaccount, name: web, namespace: other}"), ""},
		{target("{kind: Namespace, name: shop}"), ""},
		{target("{group: policy.linkerd.io, kind: HttpRoute, name: a}"), ""},
		{target("{group: gateway.networking.k8s.io, kind: HTTPRoute, name: a}"), ""},
		{target("{group: gateway.networking.k8s.io, kind: GRPCRoute, name: a}"), ""},
		{target("{kind: Namespace, name: other}"), "spec.targetRef.name"},
		{target("{group: apps, kind: Deployment, name: a}"), "spec.targetRef.kind"},
		{target("{kind: Server, name: a}"), "spec.targetRef.kind"},
		{target("{group: policy.linkerd.io, kind: Server}"), "spec.targetRef.name"},
		{target("{group: policy.linkerd.io, kind: Server, name: a, namespace: other}"), "spec.targetRef.namespace"},
		{"targetRef: " + server, "spec.requiredAuthenticationRefs"},
		{requires("null"), "spec.requiredAuthenticationRefs[0].kind"},
		{requires("{kind: Namespace, name: a}"), "spec.requiredAuthenticationRefs[0].kind"},
		{requires("{kind: ServiceAccount, name: '*'}"), "spec.requiredAuthenticationRefs[0].name"},
		{requires("{kind: ServiceAccount, name: a, namespace: b.c}"), "spec.requiredAuthenticationRefs[0].namespace"},
		{requires(meshTLS, meshTLS), "spec.requiredAuthenticationRefs[1]"},
		{requires(account, meshTLS), "spec.requiredAuthenticationRefs[1]"},
		{requires(account, account), "spec.requiredAuthenticationRefs[1]"},
		{requires(networks, account, networks), "spec.requiredAuthenticationRefs[2]"},
	})
}

func TestMeshTLSAuthentication(t *testing.T) {
	expectFaults(t, kinds.MeshTLSAuthentication, []row{
		{"identities: ['*', '*.shop.serviceaccount.identity.linkerd.cluster.local', web.example, 'spiffe://example/vm']", ""},
		{"identityRefs: [" + account + ", {kind: Namespace, name: other}]", ""},
		{"identities: " + items("a", 1024), ""},
		{"identities: " + items("a", 1025), "spec.identities"},
		{"identities: []", "spec"},
		{"identities: [a], identityRefs: [" + account + "]", "spec"},
		{"identities: [a, 'a.*.b']", "spec.identities[1]"},
		{"identities: ['*.']", "spec.identities[0]"},
		{"identities: ['']", "spec.identities[0]"},
		{"identities: ['https://example/vm']", "spec.identities[0]"},
		{"identityRefs: [{kind: Pod, name: a}]", "spec.identityRefs[0].kind"},
		{"identityRefs: [{kind: Namespace, name: a, namespace: a}]", "spec.identityRefs[0].namespace"},
	})
}

func TestNetworks(t *testing.T) {
	for _, r := range []row{
		{"[{cidr: 10.0.0.1}, {cidr: 10.1.2.3/16, except: [10.1.0.0/24, 10.1.9.9]}, {cidr: '::/0', except: ['fd00::1']}]", ""},
		{"[{cidr: ten}]", "[0].cidr"},
		{"[{cidr: 10.0.0.0/33}]", "[0].cidr"},
		{"[{cidr: 'fe80::1%eth0'}]", "[0].cidr"},
		{"[{cidr: '::ffff:10.0.0.0/104'}]", "[0].cidr"},
		{"[{cidr: 10.0.0.0/8, except: [ten]}]", "[0].except[0]"},
		{"[{cidr: 10.0.0.0/8, except: [11.0.0.0/16]}]", "[0].except[0]"},
		{"[{cidr: 10.0.0.0/8, except: [10.0.0.0/8]}]", "[0].except[0]"},
		{"[{cidr: 10.0.0.0/8, except: [10.0.0.0/7]}]", "[0].except[0]"},
		{"[{cidr: '::/0', except: [10.0.0.1]}]", "[0].except[0]"},
	} {
		at := func(list string) string {
			if r.path == "" {
				return ""
			}
			return list + r.path
		}
		expectFaults(t, kinds.NetworkAuthentication, []row{{"networks: " + r.spec, at("spec.networks")}})
		expectFaults(t, kinds.ServerAuthorization, []row{
			{"server: {name: a}, client: {unauthenticated: true, networks: " + r.spec + "}", at("spec.client.networks")},
		})
	}
	expectFaults(t, kinds.NetworkAuthentication, []row{{"networks: []", "spec.networks"}})
}

func TestServerAuthorization(t *testing.T) {
	client := func(fields string) string { return "server: {name: a}, client: {" + fields + "}" }
	expectFaults(t, kinds.ServerAuthorization, []row{
		{client("unauthenticated: true, networks: []"), ""},
		{client("unauthenticated: false, meshTLS: {unauthenticatedTLS: true}"), ""},
		{"server: {selector: {}}, client: {meshTLS: {identities: ['*'], serviceAccounts: [{name: a, namespace: b}]}}", ""},
		{"server: {}, client: {unauthenticated: true}", "spec.server"},
		{"server: {name: a, selector: {}}, client: {unauthenticated: true}", "spec.server"},
		{"server: {selector: {matchExpressions: [{key: a, operator: Is}]}}, client: {unauthenticated: true}", "spec.server.selector"},
		{client(""), "spec.client"},
		{client("unauthenticated: true, meshTLS: {identities: ['*']}"), "spec.client"},
		{client("meshTLS: {}"), "spec.client.meshTLS"},
		{client("meshTLS: {unauthenticatedTLS: true, identities: ['*']}"), "spec.client.meshTLS"},
		{client("meshTLS: {unauthenticatedTLS: true, serviceAccounts: [{name: a}]}"), "spec.client.meshTLS"},
		{client("meshTLS: {identities: ['a b']}"), "spec.client.meshTLS.identities[0]"},
		{client("meshTLS: {serviceAccounts: [{name: '*'}]}"), "spec.client.meshTLS.serviceAccounts[0].name"},
		{client("meshTLS: {serviceAccounts: " + items("{name: a}", 1025) + "}"), "spec.client.meshTLS.serviceAccounts"},
	})
}

func TestRateLimit(t *testing.T) {
	const ten = "targetRef: " + server + ", total: {requestsPerSecond: 10}, "
	expectFaults(t, kinds.RateLimit, []row{
		{ten + "identity: {requestsPerSecond: 10}, overrides: [{requestsPerSecond: 1, clientRefs: [" + account + "]}]", ""},
		{"targetRef: {kind: Service, name: a}", "spec.targetRef.kind"},
		{"targetRef: " + server + ", total: {requestsPerSecond: 0}", "spec.total.requestsPerSecond"},
		{"targetRef: " + server + ", total: {requestsPerSecond: 4294967296}", "spec.total.requestsPerSecond"},
		{ten + "identity: {requestsPerSecond: 0}", "spec.identity.requestsPerSecond"},
		{ten + "identity: {requestsPerSecond: 11}", "spec.identity.requestsPerSecond"},
		{ten + "overrides: [{requestsPerSecond: -1, clientRefs: []}]", "spec.overrides[0].requestsPerSecond"},
		{ten + "overrides: [{requestsPerSecond: 11, clientRefs: []}]", "spec.overrides[0].requestsPerSecond"},
		{ten + "overrides: [{requestsPerSecond: 1, clientRefs: [{kind: Namespace, name: a}]}]", "spec.overrides[0].clientRefs[0].kind"},
	})
}
