package authzreport

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/linkerd/cli/internal/input"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/policies"
)

func read(t *testing.T, manifest string) policies.Source {
	t.Helper()
	source, err := policies.ReadFiles(t.Context(), []input.File{{Name: "test", Text: manifest}}, "shop", "linkerd")
	if err != nil {
		t.Fatalf("%v\n%s", err, manifest)
	}
	return source
}

func explain(t *testing.T, source policies.Source, flags Flags) *Answer {
	t.Helper()
	answer, err := Explain(t.Context(), source, flags)
	if err != nil {
		t.Fatalf("%+v: %v", flags, err)
	}
	return answer
}

func yamlOf(t *testing.T, answer *Answer) string {
	t.Helper()
	text, err := answer.Policy.YAML()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func shop(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/shop.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func object(kind, name, spec string) string {
	version := map[string]string{"Server": "v1beta3", "HTTPRoute": "v1beta3"}[kind]
	return fmt.Sprintf("---\n{apiVersion: policy.linkerd.io/%s, kind: %s, metadata: {name: %s}, spec: {%s}}\n",
		cmp.Or(version, "v1alpha1"), kind, name, spec)
}

func pod(name, app, annotations string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %s}, annotations: {%s}}, "+
		"spec: {serviceAccountName: web, containers: [{name: app, image: app, ports: [{containerPort: 8080}]}]}}\n", name, app, annotations)
}

func service(name, port string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {app: %[1]s}, ports: [{%s}]}}\n",
		name, port)
}

const (
	apiServer = "{group: policy.linkerd.io, kind: Server, name: api}"
	apiPods   = "podSelector: {matchLabels: {app: api}}, "
)

func TestExplainTellsTheWholeTruth(t *testing.T) {
	office := object("NetworkAuthentication", "office",
		"networks: [{cidr: 10.0.0.0/8, except: [10.9.0.0/16]}]") + object("AuthorizationPolicy", "office",
		"targetRef: "+apiServer+", requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: NetworkAuthentication, name: office}]")
	for name, test := range map[string]struct {
		// more is added to testdata/shop.yaml, and the flags default to a call from web to port 8080 of api.
		more    string
		flags   Flags
		allowed bool
		says    []string
		// kinds are those of the printed policy.
		kinds string
	}{
		"a route's authorization": {flags: Flags{Path: "/orders/1"}, allowed: true,
			says: []string{"web-reads-orders admits ServiceAccount shop/web"}},
		"a Service's port": {flags: Flags{To: "svc/api", Port: "web", Path: "/orders"}, allowed: true},
		"an identity": {flags: Flags{From: "web.shop.serviceaccount.identity.linkerd.cluster.local", Path: "/orders"},
			allowed: true},
		"no route": {flags: Flags{Method: "post", Path: "/orders"}, says: []string{"404"},
			kinds: "HTTPRoute AuthorizationPolicy"},
		"no path": {says: []string{"only for GET /"}, kinds: "HTTPRoute AuthorizationPolicy"},
		"another caller": {
			flags: Flags{From: "sa/web", FromNamespace: "other", Path: "/orders"}, kinds: "AuthorizationPolicy",
			says: []string{"Tried:         AuthorizationPolicy web-reads-orders", "every request that HTTPRoute read-orders matches"},
		},
		"a probe with a Host header": {
			more: strings.Replace(pod("site", "site", ""), "image: app", "image: app, readinessProbe: "+
				"{httpGet: {path: /up, port: 8080, httpHeaders: [{name: host, value: 'shop.example:80'}]}}", 1) +
				object("Server", "site", "podSelector: {matchLabels: {app: site}}, port: 8080") +
				object("HTTPRoute", "site", "parentRefs: [{kind: Server, name: site}], hostnames: [shop.example]"),
			flags: Flags{From: "192.0.2.1", To: "pod/site", Path: "/up", Host: "shop.example"}, allowed: true, says: []string{"kubelet's probe"},
		},
		"a Server that misses the port": {
			flags: Flags{Port: "debug"}, allowed: true, says: []string{"None of the namespace's Servers (api) selects this port"},
		},
		"a probe": {flags: Flags{From: "192.0.2.1", Path: "/healthz"}, allowed: true, says: []string{"kubelet's probe"}},
		"a new Server keeps the default": {
			flags: Flags{From: "10.0.0.1", Port: "debug"}, kinds: "Server NetworkAuthentication AuthorizationPolicy",
			says: []string{"keeps the default policy cluster-authenticated"},
		},
		"a new Server wakes no dormant policy": {
			more: object("AuthorizationPolicy", "old",
				"targetRef: {group: policy.linkerd.io, kind: Server, name: api-6060}, requiredAuthenticationRefs: []"),
			flags: Flags{From: "10.0.0.1", Port: "6060"}, kinds: "Server NetworkAuthentication AuthorizationPolicy",
			says: []string{"Server api-6060-2 "},
		},
		"an unmeshed caller does not shut out the probe": {
			more:  object("HTTPRoute", "rest", "parentRefs: ["+apiServer+"], rules: [{matches: [{path: {value: /healthz}}]}]"),
			flags: Flags{From: "10.0.0.1", Path: "/healthz/deep"}, says: []string{"would shut out the kubelet's probe of /healthz"},
		},
		"a new route that outranks another": {
			more:  object("HTTPRoute", "canary", "parentRefs: ["+apiServer+"], rules: [{matches: [{headers: [{name: x-canary, value: a}]}]}]"),
			flags: Flags{Path: "/new"}, kinds: "HTTPRoute AuthorizationPolicy",
			says: []string{"may take this method and path from HTTPRoute canary"},
		},
		"an unknown address that matters": {
			more: office, flags: Flags{Protocol: "tcp"}, kinds: "AuthorizationPolicy",
			says: []string{"allowed from 10.0.0.0, but from 10.9.0.0", "--from-ip"},
		},
		"a given address": {more: office, flags: Flags{Protocol: "tcp", FromIP: "10.8.0.1"}, allowed: true},
		"an address that is taken to be in the cluster": {flags: Flags{Port: "6060"}, allowed: true, says: []string{"address is not known"}},
		"a missing reference": {
			more: object("AuthorizationPolicy", "typo", "targetRef: "+apiServer+
				", requiredAuthenticationRefs: [{group: policy.linkerd.io, kind: MeshTLSAuthentication, name: gone}]"),
			flags: Flags{Protocol: "tcp"}, kinds: "AuthorizationPolicy", says: []string{"shop/gone does not exist"},
		},
		"audit": {
			more:  object("Server", "debug", apiPods+"port: 6060, accessPolicy: audit"),
			flags: Flags{Port: "6060"}, allowed: true, says: []string{"Only audit mode allows"},
		},
		"a rate limit": {
			more: object("HTTPLocalRateLimitPolicy", "limit",
				"targetRef: "+apiServer+", total: {requestsPerSecond: 90}, identity: {requestsPerSecond: 5}, "+
					"overrides: [{requestsPerSecond: 20, clientRefs: [{kind: ServiceAccount, name: web}]}]"),
			flags: Flags{Path: "/orders"}, allowed: true, says: []string{"429 above 90 requests a second", "or above 20 requests"},
		},
		"the wrong protocol": {
			more:  object("Server", "debug", apiPods+"port: 6060, proxyProtocol: gRPC"),
			flags: Flags{Port: "6060", Protocol: "tcp"}, says: []string{"proxyProtocol gRPC", "No policy is printed"},
		},
		"a skipped port": {
			more:  pod("db", "api", `config.linkerd.io/skip-inbound-ports: "8080"`) + object("Server", "db", "podSelector: {}, port: 8080"),
			flags: Flags{To: "pod/db"}, allowed: true, says: []string{"never sees the call"},
		},
		"an unmeshed target": {
			more: pod("db", "db", "linkerd.io/inject: disabled"), flags: Flags{To: "pod/db"}, allowed: true,
			says: []string{"no policy is enforced"},
		},
		"a caller that skips its proxy": {
			more:  pod("job", "job", `config.linkerd.io/skip-outbound-ports: "8080"`),
			flags: Flags{From: "pod/job", Path: "/orders"}, kinds: "NetworkAuthentication AuthorizationPolicy",
			says: []string{"skip-outbound-ports keeps", "cluster's whole networks"},
		},
		"a port that requires an identity": {
			more:  pod("db", "db", `config.linkerd.io/proxy-require-identity-inbound-ports: "8080"`),
			flags: Flags{From: "10.0.0.1", To: "pod/db"}, says: []string{"mesh the caller"},
		},
		"one pod of several": {
			more:  pod("a", "db", "") + pod("b", "db", "config.linkerd.io/default-inbound-policy: deny") + service("db", "port: 8080"),
			flags: Flags{To: "svc/db"}, kinds: "Server AuthorizationPolicy",
			says: []string{"To a from web (allowed)", "To b from web (denied)", "also replaces default:cluster-authenticated on these pods: a"},
		},
		"a Service's port, given for its workload": {
			flags: Flags{Port: "80", From: "sa/default", Path: "/orders"}, kinds: "AuthorizationPolicy",
			says: []string{"through port 80 of service shop/api to port 8080 of deployment shop/api", "does not declare port 80"},
		},
		"the name of a Service's port, given for its workload": {
			flags: Flags{Port: "web", Path: "/orders"}, allowed: true, says: []string{"through port web of service shop/api to port 8080"},
		},
		"a Server on the Service's port": {
			more:  object("Server", "wrong", apiPods+"port: 80, accessPolicy: all-unauthenticated"),
			flags: Flags{Port: "80", Protocol: "tcp"}, kinds: "AuthorizationPolicy", says: []string{"No authorization of Server api admits"},
		},
		"a port that both the pod and its Service have": {
			more:  service("api", "port: 6060, targetPort: 8080"),
			flags: Flags{Port: "6060"}, allowed: true, says: []string{"to port 6060 of deployment", "leads to port 8080", "--to svc/api --port 6060"},
		},
		"a headless Service, which maps no port": {
			more:  strings.Replace(service("api", "port: 80, targetPort: 8080"), "spec: {", "spec: {clusterIP: None, ", 1),
			flags: Flags{Port: "80"}, allowed: true, says: []string{"shop/web to port 80 of deployment"},
		},
		"a Service that hides the request": {
			more:  service("api", "port: 3306, targetPort: 8080"),
			flags: Flags{Path: "/orders"}, allowed: true, says: []string{"see --to svc/api --port 3306"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := test.flags
			f.From, f.To, f.Port = cmp.Or(f.From, "deploy/web"), cmp.Or(f.To, "deploy/api"), cmp.Or(f.Port, "8080")
			f.FromNamespace, f.ToNamespace = cmp.Or(f.FromNamespace, "shop"), "shop"
			answer := explain(t, read(t, shop(t)+test.more), f)
			var text strings.Builder
			if err := answer.WriteText(&text); err != nil {
				t.Fatal(err)
			}
			var kinds []string
			for _, object := range answer.Policy {
				kinds = append(kinds, object.GetKind())
			}
			if answer.Allowed != test.allowed || strings.Join(kinds, " ") != test.kinds {
				t.Errorf("want allowed to be %v and the kinds %q, got %q and:\n%s", test.allowed, test.kinds, kinds, &text)
			}
			for _, part := range test.says {
				if !strings.Contains(text.String(), part) {
					t.Errorf("there is no %q in:\n%s", part, &text)
				}
			}
			if len(kinds) > 0 && !explain(t, read(t, shop(t)+test.more+yamlOf(t, answer)), f).Allowed {
				t.Errorf("the call is still refused with:\n%s", yamlOf(t, answer))
			}
		})
	}
}

func TestAPortThatAHeadlessServiceAlsoHasIsAmbiguous(t *testing.T) {
	const direct = "---\n{apiVersion: v1, kind: Service, metadata: {name: direct}, spec: {clusterIP: None, selector: {app: api}, ports: [{port: 80}]}}\n"
	call := Flags{From: "deploy/web", FromNamespace: "shop", To: "deploy/api", ToNamespace: "shop", Port: "80"}
	_, err := Explain(t.Context(), read(t, shop(t)+direct), call)
	for _, choice := range []string{"--to svc/api --port 80", "--to svc/direct --port 80"} {
		if err == nil || !strings.Contains(err.Error(), choice) {
			t.Errorf("want an error that offers %s, got %v", choice, err)
		}
	}
}

func TestFilesAreSearchedForTheCallers(t *testing.T) {
	grant := func(ref string) string {
		return object("AuthorizationPolicy", "grant", "targetRef: "+apiServer+", requiredAuthenticationRefs: [{kind: ServiceAccount, "+ref+"}]")
	}
	const account = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: reports}}\n"
	for _, test := range []struct{ name, namespace, want string }{
		{"reprots", "shop", "the files hold no ServiceAccount shop/reprots (the nearest is reports)"},
		{"wbe", "shop", "the files hold no ServiceAccount shop/wbe (the nearest is web)"},
		{"web", "shpo", "the files hold no namespace shpo (the nearest is shop)"},
		{"reports", "shop", ""}, {"web", "shop", ""}, {"default", "shop", ""}, {"prometheus", "monitoring", ""},
	} {
		source := read(t, shop(t)+account+grant("name: "+test.name+", namespace: "+test.namespace))
		_, listed, err := List(t.Context(), source, inspect.Target{Kind: "deployment", Namespace: "shop", Name: "api"})
		if err != nil {
			t.Fatal(err)
		}
		call := Flags{From: "sa/" + test.name, FromNamespace: test.namespace, To: "deploy/api", ToNamespace: "shop", Port: "6060"}
		for _, notes := range [][]string{listed, explain(t, source, call).Notes} {
			if text := strings.Join(notes, "\n"); !strings.Contains(text, test.want) || strings.Contains(text, "because the files hold no") != (test.want != "") {
				t.Errorf("%+v: the notes are:\n%s", test, text)
			}
		}
	}
}
