package cmd

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

const shopManifests = "../authzreport/testdata/shop.yaml"

func explainArgs(more ...string) []string {
	call := "authz explain -n shop --from deploy/web --to deploy/api --port 8080 -f - -f " + shopManifests
	return append(strings.Fields(call), more...)
}

func TestAuthzListsObjectsAndDefaults(t *testing.T) {
	older := "{apiVersion: policy.linkerd.io/v1beta1, kind: ServerAuthorization, metadata: {name: office}, " +
		"spec: {server: {name: api}, client: {unauthenticated: true, networks: [{cidr: 10.0.0.0/8, except: [10.1.0.0/16]}]}}}"
	args := []string{"authz", "-n", "shop", "deploy/api", "-f", shopManifests, "-f", "-"}
	table := mustPipe(t, older, args...)
	var rows []string
	for line := range strings.Lines(table) {
		rows = append(rows, strings.Join(strings.Fields(line), " "))
	}
	want := []string{
		"ROUTE SERVER AUTHORIZATION_POLICY SERVER_AUTHORIZATION PORT CLIENTS",
		"* default:cluster-authenticated default:cluster-authenticated - 4191 any meshed client in the cluster's networks",
		"default:probe default:cluster-authenticated default:probe - 4191 anyone",
		"* default:cluster-authenticated default:cluster-authenticated - 6060 any meshed client in the cluster's networks",
		"* api - office 8080 anyone in 10.0.0.0/8 (except 10.1.0.0/16)",
		"default:probe api default:probe - 8080 anyone",
		"read-orders api web-reads-orders - 8080 ServiceAccount shop/web",
	}
	if !slices.Equal(rows, want) {
		t.Errorf("got:\n%s", table)
	}
	if underViz := mustPipe(t, older, append([]string{"viz"}, args...)...); underViz != table {
		t.Errorf("under viz, got:\n%s", underViz)
	}
	var listed []struct {
		Route   struct{ Group, Kind, Name string }
		Clients struct{ Identities []string }
	}
	text := mustPipe(t, older, append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(text), &listed); err != nil || len(listed) != len(want)-1 ||
		listed[5].Route.Group != "policy.linkerd.io" ||
		!slices.Equal(listed[5].Clients.Identities, []string{"web.shop.serviceaccount.identity.linkerd.cluster.local"}) {
		t.Errorf("%v:\n%s", err, text)
	}
}

func TestAuthzExplainPrintsOnlyPolicyOnStdout(t *testing.T) {
	args := explainArgs("--method", "POST", "--path", "/orders")
	policy, verdict, code := pipeThrough(t, "", args...)
	if code != 1 || !strings.HasPrefix(verdict, "Refused: POST /orders") {
		t.Fatalf("exit %d: %s", code, verdict)
	}
	if stdout, verdict, code := pipeThrough(t, policy, args...); code != 0 || stdout != "" || !strings.HasPrefix(verdict, "Allowed") {
		t.Errorf("exit %d: %s%s", code, stdout, verdict)
	}
}

func TestAuthzExplainTakesTheMeshsSettingsFromTheFiles(t *testing.T) {
	setup := mustPipe(t, "", "install", "setup", "--ignore-cluster")
	plane := mustPipe(t, setup, "install", "control-plane", "--from-setup", "-", "--ignore-cluster", "--set",
		"identityTrustDomain=example.org")
	args := explainArgs("--path", "/orders", "--from", "web.shop.serviceaccount.identity.linkerd.example.org")
	mustPipe(t, plane, args...)
	if _, verdict, code := pipeThrough(t, "", args...); code != 1 || !strings.Contains(verdict, "default settings") {
		t.Errorf("exit %d: %s", code, verdict)
	}
}

func TestAuthzExplainRefusesBadInput(t *testing.T) {
	server := func(apiVersion, kind, spec string) string {
		return "# A comment.\n{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: x}, spec: {" + spec + "}}"
	}
	const current, valid = "policy.linkerd.io/v1beta3", "podSelector: {}, port: 80"
	for _, test := range []struct{ stdin, flags, want string }{
		{server(current, "Server", "podSelector: {}, port: 0"), "", "stdin: line 2: Server shop/x: spec.port"},
		{server(current, "Server", valid+", acessPolicy: audit"), "", "spec.acessPolicy: unknown field"},
		{server("policy.linkerd.io/v1beta1", "Server", valid+", accessPolicy: audit"), "", "needs the version v1beta3"},
		{server("policy.linkerd.io/v2", "Server", valid), "", `no version "v2"`},
		{server(current, "Sever", valid), "", "the nearest is Server"},
		{server("polcy.linkerd.io/v1beta3", "Server", valid), "", "has no such kind"},
		{server("gateway.networking.k8s.io/v1", "HTTPRoute",
			"parentRefs: [{group: policy.linkerd.io, kind: Server, name: api}], rule: []"), "", "no field spec.rule"},
		{server("gateway.networking.k8s.io/v1", "HttpRoute", ""), "", "the nearest is HTTPRoute"},
		{server("gateway.networking.k8s.io/v1", "HTTPRoute", "parentRefs: [{kind: Server, name: api}]"), "", "write group: policy.linkerd.io"},
		{"{apiVersion: v1, kind: Service, metadata: {name: x, namespace: 1}}", "", "in quotes"},
		{"{apiVersion: v1, kind: Pod, metadata: {name: x, labels: {linkerd.io/control-plane-ns: team}}, " +
			"spec: {containers: [{name: linkerd-proxy}]}}", "--to pod/x", `control plane in the namespace "team"`},
		{"{apiVersion: v1, kind: Namespace, metadata: {name: Shop}}", "", "Namespace Shop: metadata.name"},
		{strings.Replace(server(current, "Server", valid), "name: x", "name: x, namespace: Shop", 1), "", "metadata.namespace must be"},
		{strings.Replace(server(current, "Server", valid), "name: x", "name: x, namespace: bare", 1) +
			"\n---\n{apiVersion: v1, kind: Pod, metadata: {name: x, namespace: bare}, spec: {containers: [{name: app}]}}",
			"--to pod/x --to-namespace bare", "add the Namespace bare"},
		{"a: [", "", "stdin: line"},
		{"", "--to deploy/apii", "the nearest is deployment shop/api"},
		{"", "--to svc/api", "one of its own: 80"},
		{"{apiVersion: v1, kind: Service, metadata: {name: debug}, spec: {selector: {app: api}, ports: [{port: 80, targetPort: 6060}]}}",
			"--port 80", "--to svc/debug --port 80"},
		{"{apiVersion: v1, kind: Service, metadata: {name: back}, spec: {selector: {app: api}, ports: [{port: 81, targetPort: 80}]}}",
			"--port 80", "--to svc/back --port 81"},
		{"{apiVersion: v1, kind: Service, metadata: {name: old}, spec: {selector: {app: api}, ports: [{port: 81, targetPort: gone}]}}",
			"--port 81", "port 81 of service shop/old leads to the port gone"},
		{"", "--port=", "Error: --port is missing"},
		{"", "--from= --to=", "Error: --from and --to are missing"},
		{"", "--port 65536", "--port"},
		{"", "--port htp", "no TCP port named htp"},
		{"", "--port 4143", "the proxy's own"},
		{"", "--from 10.0.0.0/8", "one address"},
		{"", "--from 10.0.0.256", "neither an IP address nor an identity"},
		{"", "--protocol tcp --path /", "no method, path"},
		{"", "--protocol udp", "--protocol"},
		{"", "--protocol grpc --method Vote", "/SERVICE/METHOD"},
		{"", "--path orders", "starting with /"},
		{"", "--header secret", "--header number 1"},
		{"", "-o yaml", "--output"},
	} {
		stdout, stderr, code := pipeThrough(t, test.stdin, explainArgs(strings.Fields(test.flags)...)...)
		if code != 1 || stdout != "" || !strings.HasPrefix(stderr, "Error: ") || !strings.Contains(stderr, test.want) {
			t.Errorf("%s %s: want an error with %q, got exit %d: %s%s", test.stdin, test.flags, test.want, code, stdout, stderr)
		}
	}
}
