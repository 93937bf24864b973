package policy_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/policy"
)

func TestAnnotationsThatHaveNoEffect(t *testing.T) {
	for _, c := range []struct {
		key, value string
		place      policy.Place
		want       string
	}{
		{"retry.linkerd.io/limt", "2", policy.OnService, "the nearest is retry.linkerd.io/limit"},
		{"retries.linkerd.io/http", "5xx", policy.OnService, "the nearest is retry.linkerd.io/http"},
		{"timout.linkerd.io/request", "1s", policy.OnService, "the nearest is timeout.linkerd.io/request"},
		{"balancer.linkerd.io/penalize-failures", "true", policy.OnService, "the nearest is balancer.alpha.linkerd.io/penalize-failures"},
		{"timeout.linkerd.io/request", "5", policy.OnService, "not a duration"},
		{"retry.linkerd.io/http", "4xx", policy.OnService, "not 5xx"},
		{"retry.linkerd.io/http", strings.Repeat("500,", 300), policy.OnService, "longer than 1024"},
		{"retry.linkerd.io/limit", "3", policy.OnService, "nothing says what to retry"},
		{"retry.linkerd.io/grpc", "internal", policy.OnHTTPRoute, "on a GRPCRoute"},
		{"timeout.linkerd.io/idle", "1s", policy.Elsewhere, "it belongs on a Service"},
		{"balancer.linkerd.io/failure-accrual", "consecutive", policy.OnHTTPRoute, "a Service or an EgressNetwork"},
		{"balancer.linkerd.io/failure-accrual-consecutive-max-failures", "3", policy.OnService, "it needs balancer.linkerd.io/failure-accrual"},
		{"balancer.alpha.linkerd.io/failure-accrual-honor-retry-after", "true", policy.OnService, "does not act on it"},
		{"linkerd.io/timeout", "1s", policy.OnService, "no such annotation"},
		{"config.linkerd.io/opaque-ports", "80", policy.OnService, ""},
		{"retry.example.com/http", "5xx", policy.OnService, ""},
	} {
		_, got := policy.ReadTraffic(map[string]string{c.key: c.value}, c.place)
		if (c.want == "") != (len(got) == 0) || !strings.Contains(strings.Join(got, "\n"), c.want) {
			t.Errorf("%s: got %q, want %q", c.key, got, c.want)
		}
	}
}

func TestABadAnnotationSpoilsNoOther(t *testing.T) {
	got, warnings := policy.ReadTraffic(map[string]string{
		"retry.linkerd.io/http": " 5XX, 429 ", "retry.linkerd.io/limit": "many", "timeout.linkerd.io/request": "1d", "timeout.linkerd.io/idle": "1m30s",
	}, policy.OnService)
	want := policy.Traffic{
		Timeouts: &policy.Timeouts{Request: 24 * time.Hour, Idle: 90 * time.Second},
		Retry:    &policy.Retry{Limit: 1, HTTP: []policy.StatusRange{{From: 500, To: 599}, {From: 429, To: 429}}},
	}
	if !reflect.DeepEqual(got, want) || len(warnings) != 1 {
		t.Errorf("got %+v and %+v, with the warnings %q", got.Timeouts, got.Retry, warnings)
	}
}
