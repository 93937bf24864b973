package policy_test

import (
	"strings"
	"testing"

	"example.com/linkerd/internal/kinds"
)

const (
	onServer = "parentRefs: [" + server + "], "
	gateway  = "{group: gateway.networking.k8s.io, kind: Gateway, name: edge}"
	atMatch  = "spec.rules[0].matches[0]"
	atFilter = "spec.rules[0].filters[0]"
)

func rule(fields string) string  { return onServer + "rules: [{" + fields + "}]" }
func match(fields string) string { return rule("matches: [{" + fields + "}]") }

func modifier(fields string) string {
	return rule("filters: [{type: RequestHeaderModifier, requestHeaderModifier: {" + fields + "}}]")
}

func redirect(fields string) string {
	return rule("filters: [{type: RequestRedirect, requestRedirect: {" + fields + "}}]")
}

func TestEveryRoute(t *testing.T) {
	for _, kind := range []kinds.ID{kinds.HTTPRoute, kinds.GatewayHTTPRoute, kinds.GRPCRoute} {
		expectFaults(t, kind, []row{
			{onServer + "hostnames: [a.example, '*.example']", ""},
			{"parentRefs: [" + gateway + "], hostnames: [UPPER], rules: [{filters: [{type: RequestMirror}]}]", ""},
			{"parentRefs: [{group: policy.linkerd.io, kind: EgressNetwork, name: a, port: 80}]", ""},
			{"parentRefs: [{group: policy.linkerd.io, kind: EgressNetwork, name: a}]", "spec.parentRefs[0].port"},
			{"parentRefs: [{group: policy.linkerd.io, kind: Server, name: a, port: 80}]", "spec.parentRefs[0]"},
			{"parentRefs: [{group: policy.linkerd.io, kind: Server, name: a, sectionName: b}]", "spec.parentRefs[0]"},
			{"parentRefs: [{group: policy.linkerd.io, kind: Server, name: a, namespace: other}]", "spec.parentRefs[0].namespace"},
			{onServer + "hostnames: [10.0.0.1]", "spec.hostnames[0]"},
			{onServer + "hostnames: ['a.*.example']", "spec.hostnames[0]"},
			{match("headers: [{name: 'a b', value: c}]"), atMatch + ".headers[0].name"},
			{match(`headers: [{name: a, value: "b\n"}]`), atMatch + ".headers[0].value"},
			{match("headers: [{name: a, type: RegularExpression, value: '('}]"), atMatch + ".headers[0].value"},
			{match("headers: [{name: a, type: Prefix, value: b}]"), atMatch + ".headers[0].type"},
			{modifier("add: [{name: a, value: b}], set: [{name: c, value: d}], remove: [e]"), ""},
			{modifier("add: [{name: 'a:', value: b}]"), atFilter + ".requestHeaderModifier.add[0].name"},
			{modifier(`set: [{name: a, value: "\0"}]`), atFilter + ".requestHeaderModifier.set[0].value"},
			{modifier("remove: ['']"), atFilter + ".requestHeaderModifier.remove[0].name"},
			{modifier("remove: [" + strings.Repeat("a", 1<<16) + "]"), atFilter + ".requestHeaderModifier.remove[0].name"},
			{rule("filters: [{type: RequestHeaderModifier}]"), atFilter + ".type"},
			{rule("filters: [{type: RequestMirror}]"), atFilter + ".type"},
		})
	}
}

func TestHTTPRoutes(t *testing.T) {
	const newPrefix = "filters: [{type: RequestRedirect, requestRedirect: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /b}}}]"
	for _, kind := range []kinds.ID{kinds.HTTPRoute, kinds.GatewayHTTPRoute} {
		expectFaults(t, kind, []row{
			{match("method: PATCH, path: {type: RegularExpression, value: '/a/[^/]+'}, queryParams: [{name: a, value: b}]"), ""},
			{match("path: {value: '/books/{id}'}"), ""},
			{match("path: {value: a}"), atMatch + ".path.value"},
			{match("path: {type: Exact, value: ''}"), atMatch + ".path.value"},
			{match("path: {type: Glob, value: /a}"), atMatch + ".path.type"},
			{match("path: {type: RegularExpression, value: '/books/{id}'}"), atMatch + ".path.value"},
			{match("method: get"), atMatch + ".method"},
			{match("queryParams: [{name: '', value: a}]"), atMatch + ".queryParams[0].name"},
			{match("queryParams: [{name: a, type: RegularExpression, value: 'a(?!b)'}]"), atMatch + ".queryParams[0].value"},
			{redirect("scheme: https, hostname: a.example, port: 8443, statusCode: 308, path: {type: ReplaceFullPath, replaceFullPath: '/a?b'}"), ""},
			{redirect("scheme: ftp"), atFilter + ".requestRedirect.scheme"},
			{redirect("hostname: 'a b'"), atFilter + ".requestRedirect.hostname"},
			{redirect("port: 65536"), atFilter + ".requestRedirect.port"},
			{redirect("statusCode: 200"), atFilter + ".requestRedirect.statusCode"},
			{redirect("path: {type: ReplaceFullPath, replaceFullPath: a/b}"), atFilter + ".requestRedirect.path.replaceFullPath"},
			{redirect("path: {type: ReplaceFullPath, replaceFullPath: '/a b'}"), atFilter + ".requestRedirect.path.replaceFullPath"},
			{redirect("path: {type: ReplacePrefixMatch}"), atFilter + ".requestRedirect.path.replacePrefixMatch"},
			{redirect("path: {replaceFullPath: /a}"), atFilter + ".requestRedirect.path.type"},
			{rule("matches: [{path: {value: /a}}], " + newPrefix), ""},
			{rule("matches: [{path: {type: Exact, value: /a}}], " + newPrefix), atFilter + ".requestRedirect.path.replacePrefixMatch"},
			{rule("filters: [{type: URLRewrite, urlRewrite: {hostname: a}}]"), atFilter + ".type"},
		})
	}
}

func TestRulesOfOneGroup(t *testing.T) {
	expectFaults(t, kinds.HTTPRoute, []row{
		{rule("backendRefs: [{name: a}], timeouts: {request: 0s, backendRequest: 1m30s}"), ""},
		{rule("timeouts: {request: -1s}"), "spec.rules[0].timeouts.request"},
		{rule("timeouts: {backendRequest: soon}"), "spec.rules[0].timeouts.backendRequest"},
		{rule("timeouts: {request: 1s, backendRequest: 2s}"), "spec.rules[0].timeouts.backendRequest"},
	})
	for _, kind := range []kinds.ID{kinds.GatewayHTTPRoute, kinds.GRPCRoute} {
		expectFaults(t, kind, []row{
			{rule("backendRefs: [{name: a, port: 80}, {group: example.com, kind: Bucket, name: a}]"), ""},
			{rule("backendRefs: [{name: a}]"), "spec.rules[0].backendRefs[0].port"},
			{rule("backendRefs: [{group: core, kind: Service, name: a}]"), "spec.rules[0].backendRefs[0].port"},
		})
	}
	expectFaults(t, kinds.GRPCRoute, []row{
		{match("method: {service: a.B, method: C}"), ""},
		{match("method: {type: RegularExpression, service: 'a.*'}"), atMatch + ".method.type"},
		{rule("filters: [{type: RequestRedirect}]"), atFilter + ".type"},
	})
}

func TestWarnings(t *testing.T) {
	for kind, rows := range map[kinds.ID][]row{
		kinds.Server: {{"podSelector: {}, port: 80", ""}, {"externalWorkloadSelector: {}, port: 80", "spec.externalWorkloadSelector"}},
		kinds.HTTPRoute: {
			{"parentRefs: [{kind: Server, name: a}]", ""},
			{"parentRefs: [{name: a}]", "spec.parentRefs[0]"},
			{"parentRefs: [{kind: Service, name: a}]", "spec.parentRefs[0]"},
			{"parentRefs: [{group: core, kind: Service, name: a}], rules: [{timeouts: {request: 1s}}]", ""},
			{onServer + "rules: []", "spec.rules"},
			{match("path: {value: '/books/{id}'}"), atMatch + ".path"},
			{match("path: {value: '/a?b=c'}"), atMatch + ".path"},
			{match("path: {value: /a%20b}"), ""},
			{rule("timeouts: {request: 1s}"), "spec.rules[0].timeouts"},
		},
		kinds.GatewayHTTPRoute: {
			{"parentRefs: [{kind: Server, name: a}]", "spec.parentRefs[0]"},
			{"parentRefs: [{name: edge}], rules: [{timeouts: {request: 1s}}]", ""},
			{"rules: [{timeouts: {request: 1s}}]", ""},
			{"parentRefs: [" + server + ", " + gateway + "], rules: [{backendRefs: [{name: a, port: 80}]}]", ""},
			{rule("backendRefs: [{name: a, port: 80}]"), "spec.rules[0].backendRefs"},
			{rule("filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {}}]"), "spec.rules[0].filters (ResponseHeaderModifier)"},
		},
		kinds.GRPCRoute: {
			{rule(""), ""},
			{onServer, "spec.rules"},
			{"parentRefs: [{kind: Server, name: a}]", "spec.parentRefs[0]"},
			{rule("backendRefs: [{name: a, port: 80}]"), "spec.rules[0].backendRefs"},
		},
	} {
		for _, r := range rows {
			adviser, ok := kinds.Valid[interface {
				kinds.Spec
				kinds.Adviser
			}](decode(t, kind, r.spec))
			if !ok {
				t.Fatalf("%s is not valid", r.spec)
			}
			expectOne(t, r, adviser.Warnings("shop"))
		}
	}
}
