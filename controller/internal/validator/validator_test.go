package validator

import (
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/controller/internal/admission"
	"example.com/linkerd/internal/serviceprofile"
)

func TestAdmit(t *testing.T) {
	profile := func(metadata, condition string) string {
		return `{"future":1,"metadata":{` + metadata + `},"spec":{"routes":[{"name":"a","condition":` + condition + `}]}}`
	}
	const name = `"name":"web.shop.svc.cluster.local","futureField":1`
	for title, tc := range map[string]struct{ old, object, refusal, warning string }{
		"valid":          {object: profile(name, `{"method":"GET"}`)},
		"no object":      {object: "null"},
		"a short name":   {object: profile(`"name":"web"`, `{"method":"GET"}`), warning: "such as web.shop.svc.cluster.local"},
		"invalid":        {object: profile(name, `{"pathRegex":"/{id}"}`), refusal: `spec.routes[0].condition.pathRegex: Invalid value: "/{id}"`},
		"a misspelt key": {object: profile(name, `{"not":{"method":"GET","pathregex":"/"}}`), refusal: "spec.routes[0].condition.not.pathregex: unknown field"},
		"the wrong type": {object: profile(name, `{"not":{"method":1}}`), refusal: "condition.not.method: Invalid value"},
		"many faults":    {object: profile(name, `{"all":[{}`+strings.Repeat(`,{}`, 29)+`]}`), refusal: "; and 10 more"},
		"the same fault": {old: profile(name+`,"finalizers":["a"]`, `{}`), object: profile(name, `{}`), warning: "is invalid"},
		"a new fault":    {old: profile(name, `{"method":"GET"}`), object: profile(name, `{}`), refusal: "is invalid"},
	} {
		t.Run(title, func(t *testing.T) {
			operation := admissionv1.Create
			if tc.old != "" {
				operation = admissionv1.Update
			}
			response := Admit(t.Context(), &admission.Request{
				Kind:      metav1.GroupVersionKind{Group: serviceprofile.Group, Version: serviceprofile.Version, Kind: serviceprofile.Kind},
				Namespace: "shop",
				Operation: operation,
				Object:    []byte(tc.object),
				OldObject: []byte(tc.old),
			})
			if (response.Refusal == nil) != (tc.refusal == "") || !strings.Contains(fmt.Sprint(response.Refusal), tc.refusal) {
				t.Errorf("the refusal is %v, want %q", response.Refusal, tc.refusal)
			}
			if got := strings.Join(response.Warnings, "\n"); (got == "") != (tc.warning == "") || !strings.Contains(got, tc.warning) {
				t.Errorf("the warning is %q, want %q", got, tc.warning)
			}
		})
	}
}
