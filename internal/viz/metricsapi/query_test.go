package metricsapi

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestQuerySurvivesTheWire(t *testing.T) {
	want := Query{Namespace: "shop", Kind: "deployment", Names: []string{"a.b", "c"}, Window: 90 * time.Second, History: true, Outbound: true}
	path, parameters, _ := strings.Cut(want.uri(Routes), "?")
	got, err := ParseQuery("shop", parameters)
	if diff := cmp.Diff(want, got); err != nil || diff != "" || path != "/namespaces/shop/routestats" {
		t.Errorf("path %s, error %v, diff %s", path, err, diff)
	}
}

func TestParseQueryRefuses(t *testing.T) {
	for _, test := range []struct{ namespace, parameters, want string }{
		{`a"}`, "", "not a namespace"},
		{"../x", "", "not a namespace"},
		{"", "kind=a)", "not a kind"},
		{"", "name=.*", "not the name"},
		{"", "name=", "not the name"},
		{"", strings.Repeat("name=a&", maxNames+1), "too many"},
		{"", "window=1m])", "not a time window"},
		{"", "window=-1m", "not a time window"},
		{"", "window=1500ms", "whole seconds"},
		{"", "window=169h", "up to 168h"},
		{"", "labelSelector=a", "selectors"},
		{"", "%zz", "malformed"},
	} {
		if _, err := ParseQuery(test.namespace, test.parameters); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
