package finding

import (
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/remedy"
)

func TestJudge(t *testing.T) {
	forbidden := fmt.Errorf("listing: %w", apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "a", errors.New("not you")))
	for name, c := range map[string]struct {
		outcome error
		want    report.Result
	}{
		"nothing found": {All(nil, nil), report.Result{Status: report.Success}},
		"a note":        {Notef("some"), report.Result{Status: report.Success, Note: "some"}},
		"forbidden": {All(forbidden, forbidden),
			report.Result{Status: report.Skipped, Unverified: true, Reason: "could not verify: not you"}},
		"forbidden and wrong": {All(forbidden, Failf("bad")),
			report.Result{Status: report.Error, Cause: "bad", Note: "could not verify the rest: not you"}},
		"a failed read": {errors.New("boom"),
			report.Result{Status: report.Error, Cause: "boom", Fix: []string{"kubectl get --raw '/readyz?verbose'"}}},
		"errors come first": {All(Warnf("odd"), All(Failf("bad"), Skipf("no"))), report.Result{Status: report.Error, Cause: "bad\nodd"}},
		"fixes keep their order": {
			All(Failf("a").FixedBy(remedy.Kubectl("upgrade")), Failf("b").
				FixedBy(remedy.Kubectl("delete"), remedy.Kubectl("upgrade"), remedy.Kubectl("restart"))),
			report.Result{Status: report.Error, Cause: "a\nb", Fix: []string{"kubectl delete", "kubectl upgrade", "kubectl restart"}},
		},
	} {
		if got, _ := Judge(c.outcome, remedy.Target{}); !cmp.Equal(c.want, got) {
			t.Errorf("%s (-want +got):\n%s", name, cmp.Diff(c.want, got))
		}
	}
}
