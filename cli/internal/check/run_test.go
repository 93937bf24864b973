package check

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/pki"
)

func TestJudge(t *testing.T) {
	forbidden := fmt.Errorf("listing: %w", apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "a", errors.New("not you")))
	for name, c := range map[string]struct {
		outcome error
		want    report.Result
	}{
		"nothing found":       {all(nil, nil), report.Result{Status: report.Success}},
		"a note":              {notef("some"), report.Result{Status: report.Success, Note: "some"}},
		"forbidden":           {all(forbidden, forbidden), report.Result{Status: report.Skipped, Unverified: true, Reason: "could not verify: not you"}},
		"forbidden and wrong": {all(forbidden, failf("bad")), report.Result{Status: report.Error, Cause: "bad", Note: "could not verify the rest: not you"}},
		"a failed read":       {errors.New("boom"), report.Result{Status: report.Error, Cause: "boom", Fix: []string{"kubectl get --raw '/readyz?verbose'"}}},
		"errors come first":   {all(warnf("odd"), all(failf("bad"), skipf("no"))), report.Result{Status: report.Error, Cause: "bad\nodd"}},
		"fixes keep their order": {
			all(failf("a").fixedBy("upgrade"), failf("b").fixedBy("delete", "upgrade", "restart")),
			report.Result{Status: report.Error, Cause: "a\nb", Fix: []string{"delete", "upgrade", "restart"}},
		},
	} {
		if got, _ := judge(c.outcome); !cmp.Equal(c.want, got) {
			t.Errorf("%s (-want +got):\n%s", name, cmp.Diff(c.want, got))
		}
	}
}

// hastyClock passes any pause at once.
type hastyClock struct{ *clocktesting.FakeClock }

func (c hastyClock) After(d time.Duration) <-chan time.Time {
	defer c.Step(d)
	return c.FakeClock.After(d)
}

func TestRetryWaitsOnlyForWhatTimeCanFix(t *testing.T) {
	const wait = 5 * time.Minute
	for name, c := range map[string]struct {
		// failures are those at a time since the start.
		failures func(time.Duration) map[string]patience
		want     time.Duration
	}{
		"healthy":            {func(time.Duration) map[string]patience { return nil }, 0},
		"needs a person":     {func(time.Duration) map[string]patience { return map[string]patience{"a": untilDeadline, "b": never} }, 0},
		"never settles":      {func(time.Duration) map[string]patience { return map[string]patience{"a": briefly} }, settleTime},
		"rolls out for ever": {func(time.Duration) map[string]patience { return map[string]patience{"a": untilDeadline} }, wait},
		"settles after a long rollout": {func(at time.Duration) map[string]patience {
			switch {
			case at < time.Minute:
				return map[string]patience{"a": untilDeadline, "b": briefly}
			case at < time.Minute+5*time.Second:
				return map[string]patience{"b": briefly}
			}
			return nil
		}, time.Minute + 5*time.Second},
	} {
		start := time.Now()
		clock := hastyClock{clocktesting.NewFakeClock(start)}
		retry(t.Context(), Options{Clock: clock, Wait: wait}, func() attempt {
			failures := c.failures(clock.Since(start))
			var results []report.Result
			for id := range failures {
				results = append(results, report.Result{ID: id, Status: report.Error})
			}
			return attempt{&report.Report{Categories: []report.Category{{Checks: results}}}, failures}
		})
		if got := clock.Since(start); got != c.want {
			t.Errorf("%s: waited %s, want %s", name, got, c.want)
		}
	}
}

func TestExpiryWarningScalesWithLifetime(t *testing.T) {
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	now := time.Now()
	for _, c := range []struct {
		lifetime, left time.Duration
		warns          bool
	}{
		{day, day - time.Minute, false},
		{day, 7 * time.Hour, false}, // a proxy renews at seven tenths
		{day, time.Hour, true},
		{time.Minute, 20 * time.Second, false},
		{year, 100 * day, false},
		{year, day, true},
		{10 * year, year, false},
		{10 * year, 60 * day, true},
	} {
		cert := &x509.Certificate{NotBefore: now.Add(c.left - c.lifetime - pki.Backdate), NotAfter: now.Add(c.left)}
		if text := runningOut(cert, now); (text != "") != c.warns {
			t.Errorf("%s left of %s: got %q", c.left, c.lifetime, text)
		}
	}
}

// against runs the checks on a server that answers /version, and every other request with status.
func against(t *testing.T, gitVersion string, behind time.Duration, status int, options Options) *report.Report {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", time.Now().Add(-behind).UTC().Format(http.TimeFormat))
		if r.URL.Path != "/version" {
			w.WriteHeader(status)
			return
		}
		fmt.Fprintf(w, `{"gitVersion":%q}`, gitVersion)
	}))
	defer server.Close()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	kubeconfig := "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: " + server.URL + "}}]"
	if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	options.Namespace = "linkerd"
	return Run(t.Context(), cluster.Options{KubeconfigEnv: path}, options)
}

func statusOf(r *report.Report, id string) report.Status {
	for result := range r.Results() {
		if result.ID == id {
			return result.Status
		}
	}
	return ""
}

func TestVersionAndClock(t *testing.T) {
	pre := Options{Categories: []Category{Pre}}
	for _, c := range []struct {
		version string
		behind  time.Duration
		options Options
		id      string
		want    report.Status
	}{
		{"v1.29.9", 0, pre, "api-version", report.Error},
		{"v1.30.0-eks-1234", 0, pre, "api-version", report.Success},
		{"v1.34.1+k3s1", 0, pre, "clock-skew", report.Success},
		{"v1.34.1", 2 * time.Minute, pre, "clock-skew", report.Warning},
		{"v1.34.1", -time.Hour, pre, "clock-skew", report.Error},
		{"v1.34.1", time.Hour, pre, "clock-skew", report.Error},
		{"v1.34.1", time.Hour, Options{}, "clock-skew", report.Warning},
	} {
		if got := statusOf(against(t, c.version, c.behind, http.StatusForbidden, c.options), c.id); got != c.want {
			t.Errorf("%s, %s behind: %s is %s, want %s", c.version, c.behind, c.id, got, c.want)
		}
	}
}

func TestNothingPassesUnread(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusInternalServerError, http.StatusNotFound} {
		got := against(t, "v1.34.0", 0, status, Options{})
		if got.Success {
			t.Errorf("status %d: the run passed", status)
		}
		for _, result := range got.With(report.Success) {
			if status != http.StatusNotFound && !strings.HasPrefix(result.ID, "api-") && result.ID != "clock-skew" {
				t.Errorf("status %d: %s passed without reading anything", status, result.ID)
			}
		}
	}
}

func TestWithoutAClusterEveryCheckIsListed(t *testing.T) {
	got := Run(t.Context(), cluster.Options{KubeconfigEnv: filepath.Join(t.TempDir(), "absent")}, Options{Wait: time.Hour})
	if got.Success || statusOf(got, "api-reachable") != report.Error || len(got.With(report.Skipped)) != len(Catalog())-1 {
		t.Errorf("got:\n%s", got.JSON())
	}
	text := got.Text(report.Style{})
	if folded := fmt.Sprintf("- %d checks: needs api-reachable, which failed\n", len(Catalog())-1); !strings.Contains(text, folded) ||
		strings.Count(text, "\n") > 15 {
		t.Errorf("want the skips on one line, got:\n%s", text)
	}
}

func TestFixesAddressTheCheckedCluster(t *testing.T) {
	got := &report.Report{Next: []string{"linkerd upgrade setup | kubectl apply -f -", "helm upgrade a b", "sudo true"}}
	aim(got, cluster.Options{Context: "it's prod"})
	want := []string{`linkerd --context 'it'\''s prod' upgrade setup | kubectl --context 'it'\''s prod' apply -f -`, `helm --kube-context 'it'\''s prod' upgrade a b`, "sudo true"}
	if diff := cmp.Diff(want, got.Next); diff != "" {
		t.Error(diff)
	}
}
