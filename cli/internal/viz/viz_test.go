package viz

import (
	"fmt"
	"strings"
	"testing"

	"example.com/linkerd/internal/viz/metricsapi"
)

func TestParseTarget(t *testing.T) {
	for args, want := range map[string]string{
		"":                        " [] <nil>",
		"all":                     " [] <nil>",
		"Deployments a b":         "deployment [a b] <nil>",
		"deployment.apps/a":       "deployment [a] <nil>",
		"sts/a statefulset/b":     "statefulset [a b] <nil>",
		"ns":                      "namespace [] <nil>",
		"deploy/a sts/b":          "different kinds",
		"deplyo/a":                "the nearest is deploy",
		"deploy/a something-else": "is not a kind",
	} {
		kind, names, err := ParseTarget(strings.Fields(args))
		if got := fmt.Sprint(kind, " ", names, " ", err); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", args, got, want)
		}
	}
}

func TestTablesHideNothingAndSteerNoTerminal(t *testing.T) {
	got := RouteTable([]metricsapi.RouteStat{{
		Object: metricsapi.Object{Namespace: "shop", Kind: "service", Name: "web"}, Authority: "web.shop.svc.cluster.local:80",
		Route:   "a\tb\x1b[2J",
		Traffic: metricsapi.Traffic{RequestRate: 0.01, SuccessRate: new(0.999999), LatencyP50Ms: new(0.4), MTLSShare: new(1.0)},
	}}, false)
	want := `NAME      ROUTE           SERVICE       SUCCESS   RPS    P50   P95   P99   MTLS
svc/web   "a\tb\x1b[2J"   web.shop:80   99.99%    <0.1   1ms   -     -     100%
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
