package viz

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/internal/viz/metricsapi"
)

func TestParseTargets(t *testing.T) {
	for args, want := range map[string]string{
		"":                        "[{ []}] <nil>",
		"all":                     "[{ []}] <nil>",
		"Deployments a b":         "[{deployment [a b]}] <nil>",
		"deployment.apps/a":       "[{deployment [a]}] <nil>",
		"sts/a statefulset/b":     "[{statefulset [a b]}] <nil>",
		"ns":                      "[{namespace []}] <nil>",
		"deploy/a sts/b deploy/c": "[{deployment [a c]} {statefulset [b]}] <nil>",
		"deploy,svc a":            "[{deployment [a]} {service [a]}] <nil>",
		"deploy,":                 "is not a kind",
		"deplyo/a":                "the nearest is deploy",
		"deploy/a something-else": "is not a kind",
	} {
		targets, err := ParseTargets(strings.Fields(args))
		if got := fmt.Sprint(targets, " ", err); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", args, got, want)
		}
	}
}

func TestTablesHideNothingAndSteerNoTerminal(t *testing.T) {
	got := RouteTable([]metricsapi.RouteStat{{
		Object: metricsapi.Object{Namespace: "shop", Kind: "service", Name: "web"}, Authority: "web.shop.svc.cluster.local:80",
		Route:   "a\tb\x1b[2J",
		Traffic: metricsapi.Traffic{RequestRate: 0.01, SuccessRate: new(0.999999), LatencyP50Ms: new(0.4), MTLSShare: new(1.0)},
	}, {
		Object: metricsapi.Object{Namespace: "shop", Kind: "service", Name: "web"}, Authority: "web.shop.svc.cluster.local:80",
		Route: "slow", RouteNamespace: "office", Kind: "HTTPRoute", CoarseLatency: true,
		Traffic: metricsapi.Traffic{RequestRate: 2, SuccessRate: new(0.0), LatencyP50Ms: new(25.0), Refused: 7, RateLimited: 3},
	}}, Layout{})
	want := `NAME      ROUTE           SERVICE       KIND        SUCCESS   RPS    P50     P95   P99   MTLS   REFUSED   LIMITED
svc/web   "a\tb\x1b[2J"   web.shop:80   -           99.99%    <0.1   1ms     -     -     100%   0         0
svc/web   office/slow     web.shop:80   HTTPRoute   0.00%     2.0    <25ms   -     -     -      7         3
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
