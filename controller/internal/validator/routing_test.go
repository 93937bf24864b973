package validator

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/controller/internal/admission"
	"example.com/linkerd/internal/policy"
)

func TestWhatIsOnlyWarnedOf(t *testing.T) {
	const service, rewrite = `{group: "", kind: Service, name: web}`, "rules: [{filters: [{type: URLRewrite, urlRewrite: {hostname: a}}]}]"
	route := metav1.GroupVersionKind{Group: policy.GatewayGroup, Kind: "HTTPRoute"}
	for _, c := range []struct {
		kind                     metav1.GroupVersionKind
		fields, refusal, warning string
	}{
		{route, "spec: {parentRefs: [" + service + "], " + rewrite + "}", "not supported", ""},
		{route, "spec: {parentRefs: [{name: ingress}, " + service + "], " + rewrite + "}", "", "not supported"},
		{route, "spec: {parentRefs: [{name: ingress}], " + rewrite + "}", "", ""},
		{route, "metadata: {annotations: {retry.linkerd.io/http: 4xx}}, spec: {parentRefs: [" + service + "]}", "", "retry.linkerd.io/http"},
		{metav1.GroupVersionKind{Kind: "Service"}, "metadata: {annotations: {timeout.linkerd.io/request: '5'}}", "", "not a duration"},
	} {
		object, err := yaml.YAMLToJSON([]byte("{apiVersion: " + policy.GatewayGroup + "/v1, " + c.fields + "}"))
		if err != nil {
			t.Fatal(err)
		}
		got := Admit(t.Context(), &admission.Request{Kind: c.kind, Object: object})
		refusal := ""
		if got.Refusal != nil {
			refusal = got.Refusal.Error()
		}
		says := func(text, want string) bool { return (text == "") == (want == "") && strings.Contains(text, want) }
		if !says(refusal, c.refusal) || !says(strings.Join(got.Warnings, "\n"), c.warning) {
			t.Errorf("%s: got %+v", c.fields, got)
		}
	}
}
