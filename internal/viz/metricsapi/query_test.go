package metricsapi

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestQuerySurvivesTheWire(t *testing.T) {
	want := Query{
		Namespace: "shop", Kind: KindPod, Names: []string{"a.b", "c"}, Window: 90 * time.Second, History: true, Outbound: true, RefusedOnly: true,
		To: &Object{Namespace: "office", Kind: KindService}, Owner: &Object{Kind: "deployment", Name: "web"},
	}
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
		{"", "to=deployment/web", "use NAMESPACE/KIND/NAME"},
		{"", `to=shop/deployment/a"}`, "not the name"},
		{"", "from=shop/.*/web", "not a kind"},
		{"", "from=//a&to=//b", "exclude each other"},
		{"", "from=shop/service/web", "makes no calls"},
		{"", "kind=service&outbound=true", "makes no calls"},
		{"", "owner=/deployment/web", "goes with the kind pod"},
		{"", "%zz", "malformed"},
	} {
		if _, err := ParseQuery(test.namespace, test.parameters); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
