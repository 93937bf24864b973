package authz_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/authz"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
	"example.com/linkerd/pkg/inject"
)

// An object is a policy resource, whose spec is the inside of a YAML flow mapping. Its name may start with "NAMESPACE/".
type object struct {
	kind       kinds.ID
	name, spec string
}

func (o object) json(t *testing.T) []byte {
	t.Helper()
	namespace, name, qualified := strings.Cut(o.name, "/")
	if !qualified {
		namespace, name = "shop", o.name
	}
	kind := kinds.Get(o.kind)
	text, err := yaml.YAMLToJSON(fmt.Appendf(nil,
		"{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s, labels: {name: %[4]s}}, spec: {%s}}",
		kind.GroupVersionKind().GroupVersion(), kind.Name, namespace, name, o.spec))
	if err != nil {
		t.Fatalf("%s: %v", o.spec, err)
	}
	return text
}

// decode makes the first object the oldest.
func decode(t *testing.T, objects ...object) (list authz.List) {
	t.Helper()
	for i, o := range objects {
		list = append(list, kinds.Get(o.kind).Decode(o.json(t)))
		list[i].Created = int64(i)
	}
	return list
}

const (
	toServer  = "{group: policy.linkerd.io, kind: Server, name: web}"
	toRoute   = "{group: policy.linkerd.io, kind: HTTPRoute, name: books}"
	toProbes  = "{group: policy.linkerd.io, kind: HTTPRoute, name: probes}"
	toGRPC    = "{group: gateway.networking.k8s.io, kind: GRPCRoute, name: books}"
	toShop    = "{kind: Namespace, name: shop}"
	byAlice   = "{kind: ServiceAccount, name: alice}"
	byNames   = "{group: policy.linkerd.io, kind: MeshTLSAuthentication, name: names}"
	byNetwork = "{group: policy.linkerd.io, kind: NetworkAuthentication, name: nodes}"
)

// web is a Server on the pod's port 8080.
func web(fields string) object {
	return object{kinds.Server, "web", "podSelector: {matchLabels: {app: web}}, port: http, " + fields}
}

func allow(name, target string, refs ...string) object {
	return object{kinds.AuthorizationPolicy, name, "targetRef: " + target + ", requiredAuthenticationRefs: [" + strings.Join(refs, ", ") + "]"}
}

func route(kind kinds.ID, name, rules string) object {
	return object{kind, name, "parentRefs: [" + toServer + "], rules: [" + rules + "]"}
}

func books() object { return route(kinds.HTTPRoute, "books", "{matches: [{path: {value: /books}}]}") }
func probes() object {
	return route(kinds.HTTPRoute, "probes", "{matches: [{path: {type: Exact, value: /healthz}}]}")
}
func nodes() object {
	return object{kinds.NetworkAuthentication, "nodes", "networks: [{cidr: 192.168.0.0/16, except: [192.168.9.0/24]}]"}
}

func limit(name, fields string) object {
	return object{kinds.RateLimit, name, "targetRef: " + toServer + ", " + fields}
}

func portSet(text string) inject.PortSet {
	ports, _ := inject.ParsePorts(text)
	return ports
}

// newPod declares the ports 8080, which is probed, and 5432.
func newPod() *meshpod.Pod {
	return &meshpod.Pod{
		Workload: meshpod.Workload{
			NamespacedName: types.NamespacedName{Namespace: "shop", Name: "web-1"}, OwnerKind: "deployment", OwnerName: "web",
		},
		Labels: map[string]string{"app": "web"},
		Proxy: &meshpod.Proxy{
			AdminPort: 4191, Watched: portSet("4191,5432,8080"),
			Ports:  []meshpod.Port{{Name: "http", Number: 8080}, {Name: "db", Number: 5432}, {Name: "linkerd-admin", Number: 4191}},
			Probes: []meshpod.Probe{{Port: 8080, Method: "GET", Path: "/healthz"}, {Port: 4191, Method: "GET", Path: "/ready"}},
		},
	}
}

// partial is a Source that cannot read some kinds.
type partial struct {
	authz.List

	unreadable []kinds.ID
}

func (p partial) Unreadable(kind kinds.ID, _ string) bool { return slices.Contains(p.unreadable, kind) }

// A scene is a port with its cluster, for a test to vary.
type scene struct {
	authz.Cluster
	authz.Port
}

func newScene(list authz.List) *scene {
	mesh := &config.Mesh{}
	mesh.Namespace, mesh.IdentityTrustDomain = "linkerd", "cluster.local"
	return &scene{
		authz.Cluster{Source: list, Mesh: mesh, Networks: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}},
		authz.Port{Pod: newPod(), Number: 8080},
	}
}

func cannotRead(ids ...kinds.ID) func(*scene) {
	return func(s *scene) {
		list, _ := s.Source.(authz.List)
		s.Source = partial{list, ids}
	}
}

func onPort(number uint16) func(*scene) { return func(s *scene) { s.Number = number } }

// parseCall reads "CLIENT", for a connection, or "CLIENT METHOD URL [HEADER=VALUE]".
func parseCall(t *testing.T, text string) authz.Call {
	t.Helper()
	const suffix = ".serviceaccount.identity.linkerd.cluster.local"
	words := strings.Fields(text)
	call := authz.Call{Identity: map[string]string{
		"alice": "alice.shop" + suffix, "bob": "bob.shop" + suffix, "carol": "carol.other" + suffix, "vm": "spiffe://example/vm",
	}[words[0]]}
	call.IP = netip.MustParseAddr(cmp.Or(map[string]string{
		"node": "192.168.0.1", "excepted": "192.168.9.1", "remote": "203.0.113.1", "prometheus": "10.9.9.9",
	}[words[0]], "10.0.0.1"))
	if len(words) > 1 {
		target, err := url.Parse(words[2])
		if err != nil {
			t.Fatal(err)
		}
		call.Request = &authz.Request{Method: words[1], Host: target.Host, Path: target.Path, Query: target.Query(), Header: http.Header{}}
		for _, header := range words[3:] {
			name, value, _ := strings.Cut(header, "=")
			call.Request.Header.Add(name, value)
		}
	}
	return call
}
