// Package randomroutes makes up routes and annotations for property tests, with many of the values that could make a proxy
// refuse its whole policy or panic.
package randomroutes

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
)

// Namespace holds every object. It must also have the Services v1 and v2, each with the port 80.
const Namespace = "shop"

const gateway = "gateway.networking.k8s.io/v1"

type fields = map[string]any

// A Generator draws from its own source.
type Generator struct{ *rand.Rand }

// New returns the Generator of a seed.
func New(seed uint64) Generator { return Generator{rand.New(rand.NewPCG(seed, 17))} }

func pick[T any](g Generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// mostly returns one of the choices, and now and then one of the odd ones.
func (g Generator) mostly(choices []any, odd ...any) any {
	if g.IntN(12) == 0 {
		return pick(g, odd...)
	}
	return pick(g, choices...)
}

// sometimes keeps each field with a chance of one in n.
func (g Generator) sometimes(n int, into fields, pairs ...any) fields {
	for i := 0; i < len(pairs); i += 2 {
		if g.IntN(n) == 0 {
			into[fmt.Sprint(pairs[i])] = pairs[i+1]
		}
	}
	return into
}

func (g Generator) several(least, most int, item func() any) []any {
	items := []any{}
	for range least + g.IntN(most-least+1) {
		items = append(items, item())
	}
	return items
}

// Paths returns those that the routes are about, and some that are close to them.
func Paths() []string { return []string{"/", "/a", "/a/", "/a/b", "/ab", "/b?q=1"} }

// Service returns, as JSON, a Service with the port 80 that leads to the pods of v1, and then some objects that govern it.
// They have a label that keeps them from the validating webhook.
func (g Generator) Service(name string) (objects []string) {
	add := func(apiVersion, kind, name string, annotations, spec fields) {
		labels := fields{"linkerd.io/stage": "test"}
		text, _ := json.Marshal(fields{ // The fields hold only what JSON can.
			"apiVersion": apiVersion, "kind": kind, "spec": spec,
			"metadata": fields{"namespace": Namespace, "name": name, "annotations": annotations, "labels": labels},
		})
		objects = append(objects, string(text))
	}
	port := g.sometimes(3, fields{"name": "web", "port": 80, "targetPort": 8080}, "appProtocol", pick(g, "http", "HTTP", "kubernetes.io/h2c", "grpc", "mysql"))
	add("v1", "Service", name, g.annotations(), fields{"selector": fields{"app": "v1"}, "ports": []any{port}})
	if g.IntN(8) == 0 {
		add("linkerd.io/v1alpha2", "ServiceProfile", name+"."+Namespace+".svc.cluster.local", nil, g.profile())
	}
	for i := range pick(g, 0, 1, 1, 2, 3) {
		parent := g.sometimes(4, fields{"group": "", "kind": "Service", "name": name}, "port", g.mostly([]any{80}, 81), "sectionName", g.mostly([]any{"web"}, "x"))
		spec, routeName := fields{"parentRefs": []any{parent}}, fmt.Sprint(name, "-", i)
		switch kind := g.mostly([]any{"HTTPRoute", "HTTPRoute", "HTTPRoute", "HTTPRoute", "HTTPRoute", "GRPCRoute"}, "TLSRoute", "TCPRoute"); kind {
		case "HTTPRoute":
			spec["rules"] = g.several(1, 3, g.httpRule)
			add(pick(g, gateway, "policy.linkerd.io/v1beta3"), "HTTPRoute", routeName, g.annotations(), spec)
		case "GRPCRoute":
			spec["rules"] = g.several(0, 2, g.grpcRule)
			add(gateway, "GRPCRoute", routeName, g.annotations(), spec)
		default:
			if spec["rules"] = g.several(0, 2, func() any { return fields{"backendRefs": g.backends()} }); kind == "TLSRoute" {
				spec["hostnames"] = []any{g.mostly([]any{"a.example", "*.example"}, "*", "A")}
			}
			add(gateway, fmt.Sprint(kind), routeName, nil, spec)
		}
	}
	return objects
}

func (g Generator) annotations() fields {
	duration := func() any { return g.mostly([]any{"30s", "1m", "1d"}, "0", "-1s", "soon", "", "9999999999h", "400d") }
	const breaker, alpha = "balancer.linkerd.io/failure-accrual", "balancer.alpha.linkerd.io/"
	return g.sometimes(4, fields{},
		"timeout.linkerd.io/request", duration(), "timeout.linkerd.io/response", duration(), "timeout.linkerd.io/idle", duration(),
		"retry.linkerd.io/http", pick(g, "5xx", "gateway-error,429", "500-504", "504-500", "0", "600", "", "1-99"),
		"retry.linkerd.io/grpc", pick(g, "internal", "cancelled, unavailable", "all"),
		"retry.linkerd.io/limit", pick(g, "0", "2", "65536", "-1"), "retry.linkerd.io/timeout", duration(),
		breaker, pick(g, "consecutive", "unified", "unified", "on"), breaker+"-consecutive-max-failures", pick(g, "0", "30", "4294967296"),
		breaker+"-consecutive-min-penalty", pick(g, "0s", "1s", "2h"), breaker+"-consecutive-max-penalty", pick(g, "0s", "1ms", "1m"),
		breaker+"-consecutive-jitter-ratio", pick(g, "0", "100", "100.5", "NaN", "-1", "Inf"),
		alpha+"failure-accrual-success-rate-threshold", pick(g, "0", "0.1", "1.1", "NaN"),
		alpha+"failure-accrual-success-rate-window", pick(g, "9ms", "10ms", "0s"),
		alpha+"failure-accrual-success-rate-min-requests", pick(g, "1000", "1000000", "1000001"),
		alpha+"penalize-failures", pick(g, "true", "yes"), alpha+"load-biaser-penalty", duration(), alpha+"load-biaser-max-retry-after", duration())
}

func (g Generator) backends() []any {
	return g.several(0, 3, func() any {
		backend := fields{"name": g.mostly([]any{"v1", "v2"}, "gone", "v1.shop", "a b", "V1", strings.Repeat("a", 70)), "port": g.mostly([]any{80}, 81, 0, nil)}
		g.sometimes(12, backend, "kind", "Bucket", "namespace", pick(g, Namespace, "nowhere", "a.b"))
		return g.sometimes(2, backend, "weight", g.mostly([]any{0, 0, 1, 1000000}, -1, 1<<31-1))
	})
}

func (g Generator) headers() []any {
	return []any{g.sometimes(2, fields{"name": g.mostly([]any{"x-a"}, "x a", ""), "value": g.mostly([]any{"1", "1|12"}, "(", `\Q1\E`, "a\n", `\w{300}`)},
		"type", "RegularExpression")}
}

func (g Generator) modifier() fields {
	header := fields{"name": g.mostly([]any{"x-b"}, "x:b"), "value": g.mostly([]any{"2"}, "\r")}
	return fields{pick(g, "add", "set"): []any{header}, "remove": []any{g.mostly([]any{"x-c"}, "", "é")}}
}

func (g Generator) httpRule() any {
	match := func() any {
		path := pick(g, fields{"type": "Exact", "value": pick(g, "/", "/a", "/a/b")}, fields{"value": g.mostly([]any{"/", "/a", "/a/"}, "a")},
			fields{"type": "RegularExpression", "value": g.mostly([]any{"/a|/ab", "/a.*"}, "/{id}", "(?=a)")})
		return g.sometimes(5, fields{"path": path}, "method", pick(g, "GET", "POST"), "headers", g.headers(),
			"queryParams", []any{fields{"name": "q", "value": "1"}})
	}
	redirect := g.sometimes(3, fields{"hostname": g.mostly([]any{"elsewhere.example"}, "a b")}, "scheme", "https", "port", g.mostly([]any{8443}, 0),
		"path", fields{"type": "ReplaceFullPath", "replaceFullPath": g.mostly([]any{"/new"}, "new", "")})
	filter := g.mostly([]any{
		fields{"type": "RequestHeaderModifier", "requestHeaderModifier": g.modifier()},
		fields{"type": "ResponseHeaderModifier", "responseHeaderModifier": g.modifier()},
		fields{"type": "RequestRedirect", "requestRedirect": redirect},
	}, fields{"type": "URLRewrite", "urlRewrite": fields{"hostname": "a"}}, fields{"type": "RequestRedirect"},
		fields{"type": "ExtensionRef", "extensionRef": fields{"group": "a.example", "kind": "Guard", "name": "a"}})
	rule := g.sometimes(3, fields{"matches": g.several(0, 2, match), "backendRefs": g.backends()}, "filters", []any{filter},
		"timeouts", fields{"request": g.mostly([]any{"0s", "1m30s"}, "-1s")})
	return g.sometimes(20, rule, "retry", fields{"codes": []any{pick(g, 500, 0, 600)}, "attempts": pick(g, 2, -1, 70000), "backoff": pick(g, "0s", "5ms")})
}

func (g Generator) grpcRule() any {
	match := func() any {
		return g.sometimes(2, fields{}, "method", g.sometimes(2, fields{"service": "a.B"}, "method", "C"), "headers", g.headers())
	}
	filter := g.mostly([]any{fields{"type": "RequestHeaderModifier", "requestHeaderModifier": g.modifier()}},
		fields{"type": "ResponseHeaderModifier", "responseHeaderModifier": g.modifier()})
	return g.sometimes(3, fields{"matches": g.several(0, 2, match), "backendRefs": g.backends()}, "filters", []any{filter})
}

func (g Generator) profile() fields {
	route := func() any {
		return g.sometimes(2, fields{"name": pick(g, "a", `"b"`), "condition": g.Condition(2)}, "isRetryable", true, "timeout", pick(g, "0s", "9s", "99999h"))
	}
	dst := func() any {
		return fields{"authority": g.mostly([]any{"v1", "v2.shop:80"}, "gone", "a.b.svc.123", strings.Repeat("a", 70)), "weight": pick(g, "0", "1m", "2000000")}
	}
	return fields{"routes": g.several(0, 3, route), "dstOverrides": g.several(0, 2, dst)}
}

// Condition returns a ServiceProfile's condition, nested up to a depth.
func (g Generator) Condition(depth int) map[string]any {
	condition := fields{"method": pick(g, "GET", "post")}
	if g.IntN(2) == 0 {
		condition = g.sometimes(3, fields{"pathRegex": pick(g, "/a", "/a.*", "/a/b|/ab")}, "method", "GET")
	}
	if depth > 0 && g.IntN(2) == 0 {
		deeper := func() any { return g.Condition(depth - 1) }
		condition = pick(g, fields{"all": g.several(1, 2, deeper)}, fields{"any": g.several(1, 3, deeper)}, fields{"not": deeper()})
	}
	return condition
}
