package check

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"example.com/linkerd/cli/internal/check/migration"
	"example.com/linkerd/cli/internal/check/rule"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/remedy"
)

func TestAMoveSkipsOnlyTheChecksThatSaySo(t *testing.T) {
	checks := slices.DeleteFunc(Catalog(), func(check rule.Check) bool {
		return !slices.Contains([]string{"setup-drift", "data-plane-connectivity"}, check.ID)
	})
	checks = append(checks, rule.New("brand-new", "", nil))
	for phase, want := range map[move.Phase][]string{
		move.Started:  {"brand-new"},
		move.Switched: {"data-plane-connectivity", "brand-new"},
		move.Finished: {"setup-drift", "data-plane-connectivity", "brand-new"},
	} {
		client, err := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"annotations": {%q: %q}}}`, move.Mark, `{"phase": "`+phase+`"}`)
		}).Client()
		if err != nil {
			t.Fatal(err)
		}
		s := snapshot.New(t.Context(), client, remedy.Target{}, Options{Namespace: "linkerd"})
		var ran []string
		for _, check := range checks {
			check.Run = func(context.Context, *snapshot.Snapshot) error { return nil }
			if migration.Deferred(check).Run(t.Context(), s) == nil {
				ran = append(ran, check.ID)
			}
		}
		if !slices.Equal(ran, want) {
			t.Errorf("%s: ran %q, want %q", phase, ran, want)
		}
	}
}
