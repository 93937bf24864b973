package authz_test

import (
	"slices"
	"strings"
	"testing"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
	"example.com/linkerd/internal/meshpod"
)

func TestReview(t *testing.T) {
	const one = "total: {requestsPerSecond: 1}"
	open := web("accessPolicy: audit")
	db := func(protocol string) object {
		return object{kinds.Server, "web", "podSelector: {}, port: db, accessPolicy: audit, proxyProtocol: " + protocol}
	}
	scoped := func(s *scene) {
		s.Setup = &config.Setup{Scope: config.ScopeNamespaces, DataPlaneNamespaces: []string{"shop"}}
	}
	// Each wanted finding is "NAME REASON", with "!" if it rejects the object, and then a part of its message.
	for name, c := range map[string]struct {
		objects []object
		vary    func(*scene)
		want    []string
	}{
		"all is well": {[]object{web(""), books(), nodes(), allow("a", toRoute, byAlice, byNetwork), limit("l", one)}, nil, nil},
		"an ingress route": {
			[]object{{kinds.GatewayHTTPRoute, "r", "parentRefs: [{name: edge}], newField: 1, rules: [{filters: [{type: CORS}]}]"}}, nil, nil,
		},
		"an invalid Server": {
			[]object{web("accessPolicy: open")}, nil, []string{"web UnsupportedValue! only authorized clients: spec.accessPolicy"},
		},
		"a vague Server": {
			[]object{{kinds.Server, "web", "podSelector: {}"}}, nil, []string{"web UnsupportedValue! admits no one: spec.port"},
		},
		"an invalid route": {
			[]object{open, route(kinds.HTTPRoute, "r", "{filters: [{}]}")}, nil, []string{"r UnsupportedValue! fail: spec.rules[0]"},
		},
		"an invalid limit": {[]object{open, limit("l", "total: {}")}, nil, []string{"l UnsupportedValue! limits nothing"}},
		"an unknown field in a Gateway API route": {
			[]object{open, route(kinds.GatewayHTTPRoute, "r", "{mode: a}")}, nil, []string{"r NoEffect mode"},
		},
		"an unknown field in an authentication": {
			[]object{open, {kinds.MeshTLSAuthentication, "names", "identities: ['*'], except: [a]"}, allow("a", toServer, byNames)}, nil,
			[]string{"names UnsupportedValue! spec.except", "a UnresolvedRef! is not valid"},
		},
		"selects nothing": {[]object{{kinds.Server, "web", "podSelector: {}, port: grpc"}}, nil, []string{"web SelectsNothing no port"}},
		"external": {
			[]object{{kinds.Server, "web", "externalWorkloadSelector: {}, port: 80"}}, nil, []string{"web UnsupportedValue! outside"},
		},
		"overlap": {
			[]object{open, {kinds.Server, "b", "podSelector: {}, port: 8080"}}, nil,
			[]string{"b Overlap Server web also selects port 8080 of deployment/web"},
		},
		"nobody may call": {[]object{web("")}, nil, []string{"web NobodyMayCall port http"}},
		"a route of the wrong kind": {
			[]object{web(""), route(kinds.GRPCRoute, "books", "{}"), allow("a", toGRPC)}, nil,
			[]string{"web NobodyMayCall port http", "books UnsupportedValue! proxyProtocol is unknown",
				"a NoMatchingTarget! in effect on no Server"},
		},
		"a route on an opaque Server": {[]object{db("opaque"), books()}, nil, []string{"books UnsupportedValue! proxyProtocol is opaque"}},
		"too large":                   {oversized(), nil, []string{"web TooLarge! 4 MiB"}},
		"a skipped port": {
			[]object{open}, func(s *scene) { s.Pod.Proxy.Skipped = portSet("8080") }, []string{"web NoEffect skip-inbound-ports"},
		},
		"an undeclared port": {
			[]object{{kinds.Server, "web", "podSelector: {}, port: 81, accessPolicy: audit"}}, func(s *scene) { s.Pod.Proxy.Policy = "deny" },
			[]string{"web UndeclaredPort does not declare port 81"},
		},
		"a probe of an opaque port": {
			[]object{web("proxyProtocol: opaque"), allow("a", toServer, byAlice)}, nil, []string{"web ProbeRefused opaque"},
		},
		"which is authorized":         {[]object{web("proxyProtocol: opaque"), nodes(), allow("a", toServer, byNetwork)}, nil, nil},
		"a probe in another protocol": {[]object{web("proxyProtocol: gRPC, accessPolicy: audit")}, nil, []string{"web ProbeRefused is not gRPC"}},
		"a gRPC probe of HTTP/1": {
			[]object{web("proxyProtocol: HTTP/1, accessPolicy: audit")}, func(s *scene) { s.Pod.Proxy.Probes[0].Method = "POST" },
			[]string{"web ProbeRefused is not HTTP/1"},
		},
		"missing targets": {
			[]object{allow("a", toServer), allow("b", toShop), limit("l", one), books(),
				{kinds.ServerAuthorization, "c", "server: {name: web}, client: {unauthenticated: true}"}}, nil,
			[]string{"a NoMatchingTarget! shop/web does not exist", "b NoMatchingTarget! there is no Server", "l NoMatchingTarget! shop/web",
				"books NoMatchingParent! shop/web", "c NoMatchingTarget! spec.server"},
		},
		"a missing authentication": {[]object{open, allow("a", toServer, byNames)}, nil, []string{"a UnresolvedRef! shop/names does not exist"}},
		"an unreadable authentication": {
			[]object{open, allow("a", toServer, byNames)}, cannotRead(kinds.MeshTLSAuthentication), []string{"a UnresolvedRef! cannot be read"},
		},
		"outside the scope": {
			[]object{open, allow("a", toServer, strings.Replace(byNetwork, "}", ", namespace: other}", 1)),
				{kinds.MeshTLSAuthentication, "names", "identityRefs: [{kind: Namespace, name: other}]"}}, scoped,
			[]string{"a UnresolvedRef! copy it into shop", "names OutsideScope namespace other"},
		},
		"two limits":      {[]object{open, limit("z", one), limit("a", one)}, nil, []string{"a RateLimitReasonAlreadyExists! limit z"}},
		"an empty limit":  {[]object{open, limit("l", "")}, nil, []string{"l NoEffect sets no limit"}},
		"a limit on gRPC": {[]object{db("gRPC"), limit("l", one)}, nil, []string{"l UnsupportedValue! set that to HTTP/2"}},
		"a Service as parent": {
			[]object{{kinds.GatewayHTTPRoute, "r", "parentRefs: [{group: '', kind: Service, name: web}]"}}, nil, nil,
		},
		"a parent with no group": {
			[]object{open, {kinds.GatewayHTTPRoute, "r", "parentRefs: [{kind: Server, name: web}]"}}, nil,
			[]string{"r NoMatchingParent! write group: policy.linkerd.io"},
		},
		"an unused field": {[]object{open, route(kinds.HTTPRoute, "r", "{timeouts: {}}")}, nil, []string{"r NoEffect spec.rules[0].timeouts"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(decode(t, c.objects...))
			if c.vary != nil {
				c.vary(s)
			}
			var got []string
			// A second replica must not repeat a finding.
			for _, finding := range s.Review("shop", []*meshpod.Pod{s.Pod, s.Pod}) {
				got = append(got, finding.Object.Name+" "+finding.Reason+map[bool]string{true: "!"}[finding.Rejected]+" "+finding.Message)
			}
			if !slices.EqualFunc(got, c.want, func(got, want string) bool {
				parts := strings.SplitAfterN(want, " ", 3)
				return strings.HasPrefix(got, parts[0]+parts[1]) && strings.Contains(got, parts[2])
			}) {
				t.Errorf("got %q\nwant %q", got, c.want)
			}
		})
	}
}
