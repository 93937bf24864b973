package routing_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	outboundpb "github.com/linkerd/linkerd2-proxy-api/go/outbound"
	"google.golang.org/protobuf/encoding/protojson"

	"example.com/linkerd/internal/routeapi"
	"example.com/linkerd/test/harness"
	"example.com/linkerd/test/randomroutes"
)

const randomServices = 60

// testRandom gives the proxy a sample of what the property test makes up. The proxy must read every policy, which its log shows,
// and must answer each HTTP/1 request as the rule that `diagnostics policy` would pick says.
func (m mesh) testRandom(t *testing.T) {
	var objects []string
	for seed := range uint64(randomServices) {
		objects = append(objects, randomroutes.New(seed).Service(fmt.Sprint("random", seed))...)
	}
	// The CRDs refuse some of the objects, and kubectl goes on with the rest.
	created := m.Admin.WithStdin(strings.Join(objects, "\n")).Kubectl(t, "create", "--validate=ignore", "-f", "-").Stdout
	t.Logf("%d of %d objects were stored", strings.Count(created, " created"), len(objects))
	if strings.Count(created, "route.") < randomServices/2 {
		t.Fatalf("too few routes were stored:\n%s", created)
	}
	send, statuses := m.relay(t), map[int]int{}
	for seed := range randomServices {
		name := fmt.Sprint("random", seed)
		harness.Eventually(t, "the proxy to follow the policy of "+name, func() error {
			result, policy := m.Admin.Linkerd(t, "diagnostics", "policy", "-n", shop, "svc/"+name, "80", "-o", "json"), &outboundpb.OutboundPolicy{}
			if err := protojson.Unmarshal([]byte(result.Stdout), policy); err != nil {
				return fmt.Errorf("%w: %s", err, result)
			}
			routes := slices.Concat(policy.GetProtocol().GetDetect().GetHttp1().GetRoutes(), policy.GetProtocol().GetHttp1().GetRoutes())
			if len(routes) == 0 || strings.Contains(created, "/"+name+".shop.svc") {
				// This port is not HTTP/1 or follows a profile, but the request still makes the proxy read the policy.
				send(http.MethodGet, "http://"+name+"/", nil)
				return nil
			}
			return followsRoutes(send, name, routes, statuses)
		})
	}
	if t.Logf("answers by status: %v", statuses); len(statuses) < 4 {
		t.Error("the sample led to too few kinds of answer")
	}
}

func followsRoutes(send func(string, string, http.Header) answer, service string, routes []*outboundpb.HttpRoute, statuses map[int]int) error {
	for i, target := range slices.Concat(randomroutes.Paths(), randomroutes.Paths()) {
		parsed, _ := url.Parse(target)
		request := &routeapi.Request{Method: http.MethodGet, Host: service, Path: parsed.Path, Query: parsed.Query(), Header: http.Header{}}
		if i >= len(randomroutes.Paths()) {
			request.Method, request.Header = http.MethodPost, http.Header{"X-A": {"1"}}
		}
		_, rule := routeapi.BestHTTP(routes, request)
		got := send(request.Method, "http://"+service+target, request.Header)
		if want := possibleStatuses(rule); !slices.Contains(want, got.status) {
			return fmt.Errorf("%s %s: got %+v, want one of %v by the rule %v", request.Method, target, got, want, rule)
		}
		statuses[got.status]++
	}
	return nil
}

func possibleStatuses(rule *outboundpb.HttpRoute_Rule) (statuses []int) {
	if rule == nil {
		return []int{http.StatusNotFound}
	}
	for _, filter := range rule.GetFilters() {
		if status := filter.GetFailureInjector().GetStatus() + filter.GetRedirect().GetStatus(); status != 0 {
			return []int{int(status)}
		}
	}
	backends := rule.GetBackends().GetFirstAvailable().GetBackends()
	for _, weighted := range rule.GetBackends().GetRandomAvailable().GetBackends() {
		backends = append(backends, weighted.GetBackend())
	}
	for _, backend := range backends {
		if backend.GetBackend().GetBalancer() == nil {
			statuses = append(statuses, http.StatusInternalServerError)
		} else {
			statuses = append(statuses, http.StatusOK)
		}
	}
	return statuses
}
