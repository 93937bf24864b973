package viz_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/test/harness"
)

// promQL runs every query that the install ships on its Prometheus.
func (in install) promQL(t *testing.T) {
	address := dashboard(t, in.owner, "--show=prometheus")
	hasResults := func(query string) {
		t.Helper()
		harness.EventuallyWithin(t, time.Minute, query, func() error { return hasSeries(t, address, query) })
	}
	// Flagger and upstream's Grafana dashboards select these.
	hasResults(`response_total{namespace="shop",deployment="cart",direction="inbound",classification!="failure"}`)
	hasResults(`request_total{deployment="front",dst_deployment="cart"}`)
	hasResults(`process_start_time_seconds{namespace="shop",deployment="cart",statefulset=""}`)
	inGrafana := func(command ...string) string {
		return in.Exec(t, plane, "deploy/linkerd-grafana", "grafana", command...).OK()
	}
	in.ReadyPods(t, plane, "linkerd.io/control-plane-component=grafana", 1)

	variables := strings.NewReplacer("$__rate_interval", "1m", "$namespace", ".+", "$workload", ".+")
	for _, name := range []string{"workloads", "control-plane"} {
		var board struct {
			Panels     []struct{ Targets []struct{ Expr string } }
			Templating struct{ List []struct{ Query string } }
		}
		if err := json.Unmarshal([]byte(inGrafana("cat", "/etc/linkerd/dashboards/"+name+".json")), &board); err != nil || len(board.Panels) == 0 {
			t.Fatalf("dashboard %s has %d panels: %v", name, len(board.Panels), err)
		}
		for _, panel := range board.Panels {
			for _, target := range panel.Targets {
				hasResults(variables.Replace(target.Expr))
			}
		}
		for _, variable := range board.Templating.List {
			hasResults(regexp.MustCompile(`^label_values\((.+)}, (\w+)\)$`).ReplaceAllString(variables.Replace(variable.Query), `$1, $2!=""}`))
		}
	}
	source := regexp.MustCompile(`url: (\S+)`).FindStringSubmatch(inGrafana("cat", "/etc/linkerd/provisioning/datasources/linkerd.yaml"))[1]
	wantAll(t, "the answer at Grafana's data source", inGrafana("wget", "-qO-", source+"/api/v1/query?query=up"), "linkerd-proxy")
	in.Exec(t, plane, "deploy/linkerd-grafana", "grafana", "wget", "-qO-", "--post-data=", source+"/-/reload").Fails("404")

	rules := in.owner.Linkerd(t, "viz", "alert-rules").OK()
	harness.Eventually(t, "each rule to be evaluated", func() error {
		body, err := harness.Get(t.Context(), address+"/api/v1/rules")
		if want := strings.Count(rules, "- alert:"); err == nil && (strings.Count(body, `"health":"ok"`) != want || strings.Contains(body, `"state":"firing"`)) {
			err = fmt.Errorf("want %d healthy rules and none firing: %s", want, body)
		}
		return err
	})
	// A rule on a series that nothing exports would be healthy, and never fire.
	for _, series := range regexp.MustCompile(`(linkerd|control_identity)_\w+`).FindAllString(rules, -1) {
		// A single replica has no peers. The outage suite reads that series from several.
		if series != names.MetricPeerReachable {
			hasResults(series)
		}
	}
}

func TestAlertRulesFire(t *testing.T) {
	t.Parallel()
	user, dir := harness.NoCluster(t), t.TempDir()
	cases, err := os.ReadFile(filepath.Join("testdata", "alerts_test.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, dir, "alerts.yaml", user.Linkerd(t, "viz", "alert-rules").OK())
	user.Run(t, program(t, "promtool"), "test", "rules", writeFile(t, dir, "cases.yaml", string(cases))).OK()
}
