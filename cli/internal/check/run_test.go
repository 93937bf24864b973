package check

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/migration"
	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/check/rule"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/kinds"
)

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
		failures func(time.Duration) map[string]finding.Retry
		want     time.Duration
	}{
		"healthy": {func(time.Duration) map[string]finding.Retry { return nil }, 0},
		"needs a person": {func(time.Duration) map[string]finding.Retry {
			return map[string]finding.Retry{"a": finding.RetryUntilDeadline, "b": finding.NoRetry}
		}, 0},
		"never settles": {func(time.Duration) map[string]finding.Retry {
			return map[string]finding.Retry{"a": finding.RetryBriefly}
		}, finding.SettleTime},
		"rolls out for ever": {func(time.Duration) map[string]finding.Retry {
			return map[string]finding.Retry{"a": finding.RetryUntilDeadline}
		}, wait},
		"settles after a long rollout": {func(at time.Duration) map[string]finding.Retry {
			switch {
			case at < time.Minute:
				return map[string]finding.Retry{"a": finding.RetryUntilDeadline, "b": finding.RetryBriefly}
			case at < time.Minute+5*time.Second:
				return map[string]finding.Retry{"b": finding.RetryBriefly}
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

// against runs the checks on a server that answers /version, and every other request with status.
func against(t *testing.T, gitVersion string, behind time.Duration, status int, options Options) *report.Report {
	t.Helper()
	options.Namespace = "linkerd"
	return Run(t.Context(), serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", time.Now().Add(-behind).UTC().Format(http.TimeFormat))
		if r.URL.Path != "/version" {
			w.WriteHeader(status)
			return
		}
		fmt.Fprintf(w, `{"gitVersion":%q}`, gitVersion)
	}), options)
}

func serve(t *testing.T, handler http.HandlerFunc) cluster.Options {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	kubeconfig := "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n" +
		"clusters: [{name: c, cluster: {server: " + server.URL + "}}]"
	if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	return cluster.Options{KubeconfigEnv: path}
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
	pre := snapshot.Options{Categories: []Category{Pre}}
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
	// The checks of a move from upstream are listed only where there is one.
	skipped := len(Catalog()) - len(migration.Checks()) - 1
	if got.Success || statusOf(got, "api-reachable") != report.Error || len(got.With(report.Skipped)) != skipped {
		t.Errorf("got:\n%s", got.JSON())
	}
	text := got.Text(report.Style{})
	if folded := fmt.Sprintf("- %d checks: needs api-reachable, which failed\n", skipped); !strings.Contains(text, folded) ||
		strings.Count(text, "\n") > 15 {
		t.Errorf("want the skips on one line, got:\n%s", text)
	}
}

func TestFixesAddressTheCheckedCluster(t *testing.T) {
	target := serve(t, http.NotFound)
	target.Context = "c"
	got := Run(t.Context(), target, Options{})
	want := []string{"kubectl --context c cluster-info"}
	if fix := got.With(report.Error)[0].Fix; !slices.Equal(fix, want) || !slices.Equal(got.Next, want) {
		t.Errorf("got:\n%s", got.JSON())
	}
}

func TestEveryKindIsChecked(t *testing.T) {
	// requested runs some checks on a cluster that has nothing but the mesh's settings.
	requested := func(chosen func(rule.Check) bool) *sync.Map {
		paths := &sync.Map{}
		client, err := serve(t, func(w http.ResponseWriter, r *http.Request) {
			paths.Store(r.URL.Path, true)
			http.NotFound(w, r)
		}).Client()
		if err != nil {
			t.Fatal(err)
		}
		s := snapshot.New(t.Context(), client, remedy.Target{}, Options{Namespace: "linkerd", Clock: clock.RealClock{}})
		s.Mesh = func() (*config.Mesh, error) { return config.DefaultMesh("linkerd") }
		for _, check := range Catalog() {
			if chosen(check) {
				_ = check.Run(t.Context(), s)
			}
		}
		return paths
	}
	listed := requested(func(check rule.Check) bool { return check.Category == snapshot.DataPlane })
	for _, kind := range kinds.All() {
		if _, ok := listed.Load(path.Join("/apis", kind.Group.Name, kind.Versions[0], kind.Resource())); !ok {
			t.Errorf("no data-plane check lists the objects of %s", kind.ID)
		}
		for _, id := range []string{"pre-crds", CRDs} {
			read := requested(func(check rule.Check) bool { return check.ID == id })
			_, ok := read.Load("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + string(kind.ID))
			if ok != kind.Group.Installed {
				t.Errorf("%s reads the CRD %s: got %t, want %t", id, kind.ID, ok, kind.Group.Installed)
			}
		}
	}
}
