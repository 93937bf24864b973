package report

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/utils/clock"
)

func sample() *Report {
	return &Report{Next: []string{"one"}, Categories: []Category{
		{Name: "fine", Checks: []Result{
			{ID: "a", Description: "a holds", Status: Success, Note: "some"},
			{ID: "b", Description: "b holds", Status: Skipped, Reason: "could not verify: no", Unverified: true},
		}},
		{Name: "bad", Checks: []Result{{ID: "c", Description: "c holds", Status: Error, Cause: "x\n\x1b[2Jy", Fix: []string{"one", "two"},
			Hint: "page#c"}}},
	}}
}

func TestText(t *testing.T) {
	const fine = `fine
----
√ a holds
    some

`
	const bad = `bad
---
× c holds [c]
    x
     [2Jy
    fix: one
         two
    see: page#c

`
	const skipped = `skipped
-------
- b: could not verify: no

`
	const end = `Status check results are × (1 passed, 1 failed, 1 could not be verified)

Next:
  one
`
	if diff := cmp.Diff(fine+bad+skipped+end, sample().Text(Style{})); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(bad+end, sample().Text(Style{Short: true})); diff != "" {
		t.Error(diff)
	}
	if text := sample().Text(Style{Color: true}); !strings.Contains(text, "\x1b[31m×") {
		t.Errorf("no colour in %q", text)
	}
}

func TestProgressOffATerminalSpeaksOncePerCheck(t *testing.T) {
	var out strings.Builder
	progress := NewProgress(&out, clock.RealClock{})
	for _, id := range []string{"a", "a", "b"} {
		progress.Waiting(Result{ID: id, Description: id + " holds", Cause: "not yet\nnor this"})
	}
	progress.Stop()
	if diff := cmp.Diff("Waiting until a holds: not yet\nWaiting until b holds: not yet\n", out.String()); diff != "" {
		t.Error(diff)
	}
}
