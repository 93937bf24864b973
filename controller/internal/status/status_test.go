package status

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/kinds"
)

func TestMergingParents(t *testing.T) {
	const (
		theirs  = `{"controllerName":"example.com/edge","newField":[1],"parentRef":{"name":"web"}}`
		another = `{"controllerName":"linkerd.io/destination/other","parentRef":{"name":"web"}}`
		entry   = `{"parentRef":{"name":%q},"controllerName":"us","conditions":[{"type":"Accepted","status":%q,"observedGeneration":%d,` +
			`"lastTransitionTime":"%d-01-01T00:00:00Z","reason":"Accepted","message":""}]}`
	)
	ours := func(parent, status string, generation, year int) string {
		return fmt.Sprintf(entry, parent, status, generation, year)
	}
	desired := report{isRoute: true, parents: []gatewayv1.RouteParentStatus{{
		ParentRef: gatewayv1.ParentReference{Name: "web"}, ControllerName: "us",
		Conditions: []metav1.Condition{condition(&kinds.Object{Generation: 2}, "Accepted", "True", "Accepted", "")},
	}}}
	list := func(entries ...string) string { return `{"parents":[` + strings.Join(entries, ",") + `]}` }
	current := ours("web", "True", 2, 2020)
	for name, c := range map[string]struct{ stored, want string }{
		"no status":        {"", list(ours("web", "True", 2, 2030))},
		"no difference":    {list(theirs, current, another), "null"},
		"only others'":     {list(theirs, another), list(theirs, another, ours("web", "True", 2, 2030))},
		"old generation":   {list(ours("web", "True", 1, 2020), theirs), list(current, theirs)},
		"another status":   {list(ours("web", "False", 2, 2020)), list(ours("web", "True", 2, 2030))},
		"a stale parent":   {list(ours("gone", "True", 2, 2020), current), list(current)},
		"a second of ours": {list(current, current), list(current)},
	} {
		fields, err := desired.merge([]byte(c.stored), "us", metav1.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
		if got, _ := json.Marshal(fields); err != nil || string(got) != c.want {
			t.Errorf("%s: got %s and the error %v, want %s", name, got, err, c.want)
		}
	}
}

func TestAMessageIsCutBetweenCharacters(t *testing.T) {
	for _, prefix := range []string{"", "a"} {
		message := condition(&kinds.Object{}, "", "", "", prefix+strings.Repeat("é", maxMessage)).Message
		if len(message) > maxMessage || !utf8.ValidString(message) || !strings.HasPrefix(message, prefix+"éé") {
			t.Errorf("got %d bytes: %q", len(message), message)
		}
	}
}

func TestAFullListFitsAndKeepsItsNamespaces(t *testing.T) {
	var recorded []string
	for i := range maxGuarded {
		recorded = append(recorded, fmt.Sprintf("n%062d", i))
	}
	list, leftOut := nextGuarded(recorded, []string{"a", "b", recorded[1]}, func(namespace string) bool { return namespace == recorded[0] })
	if leftOut != 1 || !slices.Equal(list, append([]string{"a"}, recorded[1:]...)) {
		t.Errorf("the list has %d namespaces, starts with %q and leaves out %d", len(list), list[:2], leftOut)
	}
	if size := len(strings.Join(recorded, "\n")); size > corev1.MaxSecretSize {
		t.Errorf("a full list has %d bytes, which a ConfigMap cannot hold", size)
	}
}
