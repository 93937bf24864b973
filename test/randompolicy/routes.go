package randompolicy

import (
	"maps"
	"strings"
)

// RouteHeader is set by every route to its own name, so that an application can say which route a request took.
const RouteHeader = "X-Route"

// A Call is a connection, or a request on one.
type Call struct {
	// Protocol is http, http2, grpc or tcp.
	Protocol           string
	Method, Host, Path string
	// Headers are of the form NAME: VALUE.
	Headers []string
}

// Call returns a call that is most likely in the protocol given.
func (g *Generator) Call(protocol string) Call {
	if g.oneIn(4) {
		protocol = Pick(g, "http", "http2", "grpc", "tcp", "tcp")
	}
	call := Call{Protocol: protocol}
	if protocol == "tcp" {
		return call
	}
	call.Host = Pick(g, "api.example.com", "api.example.com:8080", "v2.api.example.com", "example.com", "api")
	call.Method = Pick(g, "GET", "GET", "POST", "DELETE")
	call.Path = Pick(g, "/", "/a", "/a", "/a/", "/ab", "/a/b", "/a/1", "/a/12/c", "/healthz") + Pick(g, "", "", "?q=1", "?q=2&q=1",
		"?q=a%20b")
	if protocol == "grpc" {
		call.Method, call.Path = "POST", "/"+Pick(g, "shop.Cart", "shop.Cart", "shop.Carts")+"/"+Pick(g, "Get", "Put")
	}
	for _, header := range []string{"X-Tier: gold", "x-tier: golden", "X-Canary: 1"} {
		if g.oneIn(3) {
			call.Headers = append(call.Headers, header)
		}
	}
	return call
}

// Flags returns the call as flags of linkerd authz explain.
func (c Call) Flags() []string {
	flags := []string{"--protocol", c.Protocol}
	if c.Protocol != "tcp" {
		flags = append(flags, "--method", c.Method, "--host", c.Host, "--path", c.Path)
	}
	for _, header := range c.Headers {
		flags = append(flags, "--header", header)
	}
	return flags
}

func (g *Generator) route(namespace, name string, server fields, grpc bool) fields {
	apiVersion, kind, match := Pick(g, linkerd+"/v1beta3", linkerd+"/v1alpha1", gateway+"/v1", gateway+"/v1beta1"), "HTTPRoute", g.httpMatch
	// A route of the wrong kind for its Server has no effect.
	if grpc != g.oneIn(12) {
		apiVersion, kind, match = gateway+"/v1", "GRPCRoute", g.grpcMatch
	}
	parent := maps.Clone(server)
	if g.faulty(7) {
		parent["port"] = 80
	}
	spec := fields{"parentRefs": []any{parent}, "rules": g.oneOrTwo(func() any {
		rule := fields{"filters": []any{fields{"type": "RequestHeaderModifier", "requestHeaderModifier": fields{
			"set": []any{fields{"name": strings.ToLower(RouteHeader), "value": name}},
		}}}}
		if !g.oneIn(10) {
			rule["matches"] = g.oneOrTwo(match)
		}
		return rule
	})}
	if g.oneIn(4) {
		spec["hostnames"] = []string{Pick(g, "api.example.com", "*.example.com", "*.api.example.com")}
	}
	return g.add(apiVersion, kind, namespace, name, spec)
}

func (g *Generator) httpMatch() any {
	match := g.headerMatch()
	match["path"] = Pick(g,
		fields{"type": "PathPrefix", "value": Pick(g, "/", "/a", "/a/", "/a/b")},
		fields{"type": "PathPrefix", "value": Pick(g, "/", "/a")},
		fields{"type": "Exact", "value": Pick(g, "/", "/a", "/a/b", "/healthz")},
		fields{"type": "RegularExpression", "value": Pick(g, `/a/\d+`, "/a|/ab", "/a.*", "/[^/]*")})
	if g.faulty(100) {
		match["path"] = fields{"type": "RegularExpression", "value": "/("}
	}
	if g.oneIn(3) {
		match["method"] = Pick(g, "GET", "GET", "POST")
	}
	if g.oneIn(5) {
		match["queryParams"] = []any{Pick(g, fields{"name": "q", "value": Pick(g, "1", "a b")},
			fields{"name": "q", "type": "RegularExpression", "value": `\d`})}
	}
	return match
}

func (g *Generator) grpcMatch() any {
	match := g.headerMatch()
	service, method := Pick(g, "shop.Cart", "shop.Carts"), Pick(g, "Get", "Put")
	if len(match) == 0 || g.oneIn(2) {
		match["method"] = Pick(g, fields{"service": service}, fields{"method": method}, fields{"service": service, "method": method})
	}
	return match
}

func (g *Generator) headerMatch() fields {
	if !g.oneIn(3) {
		return fields{}
	}
	return fields{"headers": []any{Pick(g, fields{"name": "x-tier", "value": "gold"}, fields{"name": "X-Canary", "value": "1"},
		fields{"name": "X-Tier", "type": "RegularExpression", "value": Pick(g, "gold|golden", "go.d")})}}
}
