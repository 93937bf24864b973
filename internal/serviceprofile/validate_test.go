package serviceprofile

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func faults(t *testing.T, spec string) string {
	t.Helper()
	var profile ServiceProfile
	if err := yaml.UnmarshalStrict([]byte(spec), &profile.Spec); err != nil {
		t.Fatal(err)
	}
	if errs := profile.Validate(); len(errs) > 0 {
		return errs.ToAggregate().Error()
	}
	return ""
}

func TestEveryFieldIsAccepted(t *testing.T) {
	if got := faults(t, `
routes:
- name: a
  condition: {method: PURGE, pathRegex: '/a/\d+', not: {any: [{method: GET}, {all: [{pathRegex: /b}]}]}}
  responseClasses:
  - {condition: {status: {min: 429}}, isFailure: true}
  - {condition: {not: {all: [{status: {max: 200}}, {any: [{status: {min: 100, max: 599}}]}]}}}
  isRetryable: true
  timeout: 1m30s
retryBudget: {retryRatio: 0.2, minRetriesPerSecond: 0, ttl: 60s}
dstOverrides: [{authority: 'a.b.svc.cluster.local.:80', weight: 500m}, {authority: c.b.svc.cluster.local, weight: 0}]
opaquePorts: {"25": {}}
`); got != "" {
		t.Error(got)
	}
}

func TestFaultsHaveAPath(t *testing.T) {
	route := func(fields string) string { return "routes: [{name: a, condition: {method: GET}}, {" + fields + "}]" }
	when := func(condition string) string { return route("name: b, condition: " + condition) }
	class := func(condition string) string {
		return when("{method: GET}, responseClasses: [{condition: " + condition + "}]")
	}
	for spec, want := range map[string]string{
		route("condition: {method: GET}"):          "spec.routes[1].name: Required",
		route("name: b"):                           "spec.routes[1].condition: Required",
		when("{not: {}}"):                          "spec.routes[1].condition.not: Required",
		when("{method: GET, any: []}"):             "spec.routes[1].condition.any: Required",
		when("{method: 'GET|PUT, x'}"):             "spec.routes[1].condition.method: Invalid",
		when("{all: [{any: [{pathRegex: '('}]}]}"): "spec.routes[1].condition.all[0].any[0].pathRegex: Invalid",
		when("{method: GET}, timeout: '5'"):        "spec.routes[1].timeout: Invalid",
		when("{method: GET}, timeout: -1s"):        "spec.routes[1].timeout: Invalid",
		class("{status: {}}"):                      "spec.routes[1].responseClasses[0].condition.status: Required",
		class("{not: {status: {min: 99}}}"):        "spec.routes[1].responseClasses[0].condition.not.status.min: Invalid",
		class("{status: {min: 500, max: 499}}"):    "spec.routes[1].responseClasses[0].condition.status.max: Invalid",

		"retryBudget: {retryRatio: 1001, ttl: 1s}":                "spec.retryBudget.retryRatio: Invalid",
		"retryBudget: {minRetriesPerSecond: 2147483648, ttl: 1s}": "spec.retryBudget.minRetriesPerSecond: Invalid",
		"retryBudget: {ttl: 61s}":                                 "spec.retryBudget.ttl: Invalid",
		"retryBudget: {ttl: 999ms}":                               "spec.retryBudget.ttl: Invalid",
		"dstOverrides: [{authority: 'http://a', weight: 1}]":      "spec.dstOverrides[0].authority: Invalid",
		"dstOverrides: [{authority: db.corp.example, weight: 1}]": "spec.dstOverrides[0].authority: Invalid",
		"dstOverrides: [{authority: a, weight: -1}]":              "spec.dstOverrides[0].weight: Invalid",
		"dstOverrides: [{authority: a, weight: 5M}]":              "spec.dstOverrides[0].weight: Invalid",
		"dstOverrides: [{authority: a, weight: 0}]":               "spec.dstOverrides: Required",
		"opaquePorts: {'65536': {}}":                              "spec.opaquePorts[65536]: Invalid",

		when(strings.Repeat("{not: ", 20) + "{method: GET}" + strings.Repeat("}", 20)): "spec.routes[1].condition" + strings.Repeat(".not", 20) + ": Forbidden",
	} {
		if got := faults(t, spec); !strings.HasPrefix(got, want) {
			t.Errorf("%s\n got %s\nwant %s", spec, got, want)
		}
	}
}
