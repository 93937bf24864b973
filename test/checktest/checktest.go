// Package checktest runs `linkerd check` as a user would, and follows its advice.
package checktest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/test/harness"
)

// A Report is the JSON that check prints.
type Report struct {
	Success    bool
	Next       []string
	Categories []struct {
		CategoryName string
		Checks       []Result
	}
}

// A Result is the outcome of one check.
type Result struct {
	ID, Description, Result, Error, Hint, Reason, Note string
	Fix                                                []string
	Unverified                                         bool
}

// With returns the result with a placeholder of its fix filled in.
func (r Result) With(placeholder, value string) Result {
	r.Fix = slices.Clone(r.Fix)
	for i := range r.Fix {
		r.Fix[i] = strings.ReplaceAll(r.Fix[i], placeholder, value)
	}
	return r
}

// Run runs `linkerd check ARGS -o json`, which must print one document that agrees with its exit status.
func Run(t testing.TB, user *harness.User, args ...string) Report {
	t.Helper()
	run := user.Linkerd(t, slices.Concat([]string{"check", "-o", "json"}, args)...)
	var report Report
	if err := json.Unmarshal([]byte(run.Stdout), &report); err != nil {
		t.Fatalf("stdout is not one JSON document: %v\n%s", err, run)
	}
	if report.Success != (run.Code == 0) {
		t.Fatalf("success is %t, and the exit status %d", report.Success, run.Code)
	}
	for _, result := range report.Results() {
		if problem := result.Result == "error" || result.Result == "warning"; problem && (result.Error == "" || len(result.Fix) == 0 || result.Hint == "") {
			t.Fatalf("a problem lacks its cause, fix or hint: %+v", result)
		}
		if result.Result == "skipped" && result.Reason == "" {
			t.Fatalf("%s is skipped for no reason", result.ID)
		}
	}
	return report
}

// Results returns every result in order.
func (r Report) Results() []Result {
	var results []Result
	for _, category := range r.Categories {
		results = append(results, category.Checks...)
	}
	return results
}

// Find returns a check's result, which is empty if the check was not reported.
func (r Report) Find(id string) Result {
	for _, result := range r.Results() {
		if result.ID == id {
			return result
		}
	}
	return Result{}
}

// String lists the errors and warnings.
func (r Report) String() string {
	var text strings.Builder
	for _, result := range r.Results() {
		if result.Error != "" {
			fmt.Fprintf(&text, "%s %s: %s %q\n", result.Result, result.ID, result.Error, result.Fix)
		}
	}
	return text.String()
}

// Has returns an error unless a check has that result, and says each of texts.
func (r Report) Has(id, status string, texts ...string) error {
	result := r.Find(id)
	said := strings.Join(append([]string{result.Error, result.Reason, result.Note}, result.Fix...), "\n")
	if result.Result != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) }) {
		return fmt.Errorf("want %s %s with %q, got %+v among:\n%s", status, id, texts, result, r)
	}
	return nil
}

// Expect fails the test unless the report Has the result, which it returns.
func (r Report) Expect(t testing.TB, id, status string, texts ...string) Result {
	t.Helper()
	if err := r.Has(id, status, texts...); err != nil {
		t.Fatal(err)
	}
	return r.Find(id)
}

// Green fails the test unless check, given time to wait, finds neither an error nor a warning.
func Green(t testing.TB, user *harness.User, args ...string) Report {
	t.Helper()
	report := Run(t, user, append([]string{"--wait", "2m", "--fail-on-warning"}, args...)...)
	if !report.Success {
		t.Fatalf("check is not green:\n%s", report)
	}
	return report
}

// Await repeats check until it has that result, and returns the report.
func Await(t testing.TB, user *harness.User, id, status, text string, args ...string) Report {
	t.Helper()
	var report Report
	harness.EventuallyWithin(t, time.Minute, status+" "+id, func() error {
		report = Run(t, user, append([]string{"--wait", "0"}, args...)...)
		return report.Has(id, status, text)
	})
	return report
}

// Follow runs a result's commands in a shell, as they are printed.
func Follow(t testing.TB, user *harness.User, result Result) {
	t.Helper()
	user.Shell(t, strings.Join(result.Fix, "\n")).OK()
}

// A Breakage is one way to damage a healthy install.
type Breakage struct {
	Name string
	// Script does the damage.
	Script string
	// ID must fail, or with Warns only warn, and its cause must have Cause in it.
	ID, Cause string
	Warns     bool
	// Settle, if set, runs after the fix, and waits for what that set going.
	Settle string
}

// Verify does the damage, expects check to name it, runs the fix, and expects check to be green again.
func (b Breakage) Verify(t *testing.T, user *harness.User, args ...string) {
	t.Helper()
	user.Shell(t, b.Script).OK()
	status := "error"
	if b.Warns {
		status = "warning"
	}
	report := Await(t, user, b.ID, status, b.Cause, args...)
	if report.Success != b.Warns {
		t.Errorf("success is %t:\n%s", report.Success, report)
	}
	Follow(t, user, report.Find(b.ID))
	if b.Settle != "" {
		user.Shell(t, b.Settle).OK()
	}
	Green(t, user, args...)
}

// VerifyAll verifies each breakage in turn. It stops at the first that fails, which may have left the install broken.
func VerifyAll(t *testing.T, user *harness.User, breakages []Breakage, args ...string) {
	t.Helper()
	for _, breakage := range breakages {
		if !t.Run(breakage.Name, func(t *testing.T) { breakage.Verify(t, user, args...) }) {
			t.FailNow()
		}
	}
}
