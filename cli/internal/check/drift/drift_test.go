package drift

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/linkerd/cli/internal/objects"
)

func TestCompare(t *testing.T) {
	for name, c := range map[string]struct {
		want, live string
		found      []Difference
	}{
		"defaults": {"spec: {ports: [{port: 1}], paused: false, a: {}}",
			"spec: {ports: [{port: 1, protocol: TCP}], type: ClusterIP}", nil},
		"quantities":       {`spec: {resources: {limits: {cpu: "0.5"}}}`, "spec: {resources: {limits: {cpu: 500m}}}", nil},
		"an added sidecar": {"spec: {containers: [{name: a, image: x}]}", "spec: {containers: [{name: b}, {name: a, image: x}]}", nil},
		"a CA bundle":      {"spec: {caBundle: a}", "spec: {caBundle: b}", nil},
		"a gated field":    {"spec: {matchLabelKeys: [a]}", "spec: {}", nil},
		"an exclusion":     {"spec: {matchExpressions: [{key: a}]}", "spec: {matchExpressions: [{key: b}, {key: a}]}", nil},
		"a lost exclusion": {"spec: {matchExpressions: [{key: a}]}", "spec: {matchExpressions: [{key: b}]}",
			[]Difference{{Changed, "spec.matchExpressions", "/spec/matchExpressions"}}},
		"a moved container": {
			"spec: {containers: [{name: a, image: x}]}", "spec: {containers: [{name: b}, {name: a, image: z}]}",
			[]Difference{{Changed, "spec.containers[a].image", "/spec/containers/1/image"}},
		},
		"another subject": {"subjects: [{name: a}]", "subjects: [{name: a}, {name: b}]", []Difference{{Changed, "subjects", "/subjects"}}},
		"a narrower rule": {"rules: [{verbs: [get]}]", "rules: [{verbs: [get], resourceNames: [a]}]",
			[]Difference{{Changed, "rules[0].resourceNames", "/rules/0/resourceNames"}}},
		"false to true": {"spec: {a: false}", "spec: {a: true}", []Difference{{Changed, "spec.a", "/spec/a"}}},
		"a selector key": {"spec: {selector: {a: b}}", "spec: {selector: {a: b, c/d: e}}",
			[]Difference{{Added, "spec.selector.c/d", "/spec/selector/c~1d"}}},
		"a webhook's new selector": {
			"webhooks: [{name: a}]", "webhooks: [{name: a, objectSelector: {matchLabels: {b: c}}}]",
			[]Difference{{Narrowed, "webhooks[a].objectSelector.matchLabels", "/webhooks/0/objectSelector/matchLabels"}},
		},
		"labels": {"metadata: {labels: {a: b}}", "metadata: {labels: {c: d}}",
			[]Difference{{Changed, "metadata.labels.a", "/metadata/labels/a"}}},
	} {
		pair, err := objects.Decode([]byte("kind: K\n" + c.want + "\n---\nkind: K\n" + c.live))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(c.found, Compare(pair[0], pair[1])); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestPodAdditions(t *testing.T) {
	pair, err := objects.Decode([]byte(`
kind: K
spec: {template: {spec: {nodeSelector: {a: b}, containers: [{name: a, env: [{name: A}]}]}}}
---
kind: K
spec: {template: {spec: {nodeName: x, nodeSelector: {a: b, c/d: e},
  containers: [{name: guest, env: [{name: C}]}, {name: a, env: [{name: B}, {name: A}]}]}}}`))
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"/spec/template/spec/nodeName", "/spec/template/spec/nodeSelector/c~1d", "/spec/template/spec/containers/1/env/0"}
	if diff := cmp.Diff(want, PodAdditions(pair[0], pair[1])); diff != "" {
		t.Error(diff)
	}
	if got := PodAdditions(pair[0], pair[0]); got != nil {
		t.Errorf("nothing was added, but got %q", got)
	}
}
