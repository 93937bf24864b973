package stats

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/viz/scrape"
)

// Prometheus has been scraping the pod for 20 minutes. The shorter window lies within that time, and the longer one does not.
func TestCountedTellsANewSeriesFromAForgottenOne(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("promtool is not on PATH; `bin/test node` installs it")
	}
	target := fmt.Sprintf(`job=%q,%s="linkerd",%s="shop",%s="web",instance="a"`, scrape.ProxyJob, scrape.ControlPlane, scrape.Namespace, scrape.Pod)
	var cases strings.Builder
	for _, c := range []struct {
		values string
		window time.Duration
		want   int
	}{
		{"1000000x5 stale", time.Hour, 0}, {"_x10 20x10", time.Hour, 20}, {"_x10 20x3 stale", 15 * time.Minute, 20}, {"1000000x20", time.Hour, 0},
	} {
		b := &batch{reader: &Reader{ControlPlane: "linkerd"}, window: c.window}
		fmt.Fprintf(&cases, `
- input_series:
  - {series: 'up{%[1]s}', values: 1x20}
  - {series: 'process_start_time_seconds{%[1]s}', values: -99999x20}
  - {series: 'request_total{%[1]s}', values: %[2]s}
  interval: 1m
  promql_expr_test: [{expr: %[3]q, eval_time: 20m, exp_samples: [{labels: "{}", value: %[4]d}]}]`,
			target, c.values, "sum("+b.counted(b.job(scrape.ProxyJob).of("request_total"))+")", c.want)
	}
	file := filepath.Join(t.TempDir(), "cases.yaml")
	if err := os.WriteFile(file, []byte("tests:"+cases.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.CommandContext(t.Context(), promtool, "test", "rules", file).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
