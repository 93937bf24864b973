package authzreport

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/test/randompolicy"
)

const randomTarget = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  template:
    metadata:
      labels: {app: api}
      annotations: {linkerd.io/inject: enabled, config.linkerd.io/default-inbound-policy: %s, config.linkerd.io/opaque-ports: "%d"}
    spec:
      containers:
      - {name: app, image: api, ports: [{name: p8080, containerPort: 8080}], readinessProbe: {httpGet: {path: /healthz, port: 8080}}}
`

// injectedOnce spares each question the injector's work.
type injectedOnce struct {
	policies.Source

	workload *policies.Workload
}

func (s injectedOnce) Workload(context.Context, inspect.Target) (*policies.Workload, error) {
	return s.workload, nil
}

func readOnce(t *testing.T, manifest string) policies.Source {
	t.Helper()
	source := read(t, manifest)
	workload, err := source.Workload(t.Context(), inspect.Target{Kind: "deployment", Namespace: "shop", Name: "api"})
	if err != nil {
		t.Fatal(err)
	}
	return injectedOnce{source, workload}
}

func randomCalls(g *randompolicy.Generator, protocol string) (calls []Flags) {
	for range 15 {
		call := g.Call(protocol)
		flags := Flags{
			From: randompolicy.Pick(g, "sa/web", "sa/admin", "spiffe://example.com/vm", g.Addresses[0], g.Addresses[1]), To: "deploy/api",
			Port:          "8080",
			FromNamespace: randompolicy.Pick(g, randompolicy.Home, randompolicy.Away), ToNamespace: "shop",
			Protocol: call.Protocol, Method: call.Method, Path: call.Path, Host: call.Host, Headers: call.Headers,
		}
		if strings.HasPrefix(flags.From, "s") {
			flags.FromIP = randompolicy.Pick(g, "", g.Addresses[2])
		}
		calls = append(calls, flags)
	}
	kubelet := Flags{From: "192.0.2.1", To: "deploy/api", ToNamespace: "shop", Port: "8080", Method: "GET", Path: "/healthz"}
	return append(calls, kubelet)
}

func TestProposalAllowsTheCallAndChangesNothingUnsaid(t *testing.T) {
	counts := map[string]int{}
	for seed := range uint64(200) {
		g := &randompolicy.Generator{Rand: rand.New(rand.NewPCG(seed, 1)), Addresses: []string{"10.1.0.1", "192.168.0.7", "10.2.0.2"}}
		if seed%4 == 0 {
			g.Namespace("shop")
		}
		_, protocol := g.Port("shop", 8080)
		manifest := g.Manifest() + fmt.Sprintf(randomTarget,
			randompolicy.Pick(g, "deny", "cluster-authenticated", "all-authenticated"), randompolicy.Pick(g, 1, 1, 1, 1, 8080))
		before, calls := readOnce(t, manifest), randomCalls(g, protocol)
		var answers []*Answer
		for _, call := range calls {
			answers = append(answers, explain(t, before, call))
		}
		refused := slices.IndexFunc(answers, func(answer *Answer) bool { return !answer.Allowed })
		if refused < 0 {
			continue
		}
		asked, answer := calls[refused], answers[refused]
		proposed, effects := yamlOf(t, answer), strings.Join(answer.Effects, "\n")
		fail := func(what string) {
			t.Fatalf("seed %d: %s\nasked %+v\n%s\n%s\ngiven\n%s", seed, what, asked, effects, proposed, manifest)
		}
		if proposed == "" {
			if answer.Results[0].Outcome != "wrong-protocol" && !containsAny(effects, "cannot name this request", "kubelet's probe") {
				fail("no policy was printed")
			}
			continue
		}
		for _, object := range answer.Policy {
			counts[object.GetKind()]++
		}
		after := readOnce(t, manifest+proposed)
		if !explain(t, after, asked).Allowed {
			fail("the call is still refused")
		}
		for i, call := range calls {
			if allowed := explain(t, after, call).Allowed; allowed != answers[i].Allowed && !foretold(effects, asked, call, allowed) {
				fail(fmt.Sprintf("allowed became %v, unsaid, for %+v", allowed, call))
			}
		}
	}
	t.Log(counts)
	for _, kind := range []string{"Server", "HTTPRoute", "GRPCRoute", "AuthorizationPolicy", "MeshTLSAuthentication",
		"NetworkAuthentication"} {
		if counts[kind] < 5 {
			t.Errorf("only %d proposals had a %s", counts[kind], kind)
		}
	}
}

// foretold reports whether a proposal's effects cover the change of another call's verdict.
func foretold(effects string, asked, other Flags, opened bool) bool {
	path := func(f Flags) string { return f.Method + " " + strings.Split(f.Path, "?")[0] }
	sameRequest := path(asked) == path(other)
	if !opened {
		return sameRequest && strings.Contains(effects, "may take this method and path")
	}
	sameCaller := asked.From == other.From && (asked.FromNamespace == other.FromNamespace || !strings.HasPrefix(asked.From, "sa/"))
	return sameRequest && (sameCaller || strings.Contains(effects, "also opens this request")) ||
		sameCaller && containsAny(effects, "any call to this port", "every request that") ||
		strings.Contains(effects, "covers the new Server")
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
