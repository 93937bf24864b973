package values

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"example.com/linkerd/internal/config"
)

const maxPrometheusClients = 20

// Metrics are the values of the control-plane chart that --viz brings into play.
type Metrics struct {
	Viz          bool       `json:"viz"`
	APIExtension bool       `json:"apiExtension" cli:"it follows the setup stage"`
	Prometheus   Prometheus `json:"prometheus"`
	Grafana      Grafana    `json:"grafana"`
}

// Prometheus adds the chart's own settings to those that the controllers read.
type Prometheus struct {
	config.Prometheus

	Secret    string `json:"secret" format:"domain,optional"`
	Image     string `json:"image" format:"image"`
	Retention string `json:"retention" format:"retention"`
}

// Grafana configures linkerd-grafana.
type Grafana struct {
	Enabled bool   `json:"enabled"`
	Image   string `json:"image" format:"image"`
}

func (m Metrics) validateMetrics(refuseIf func(bad bool, format string, args ...any)) {
	p := m.Prometheus
	address, err := url.Parse(p.URL)
	refuseIf(err == nil && (address.User != nil || address.RawQuery != ""),
		"prometheus.url: has a password or a query, and would be stored in a ConfigMap; "+
			"put credentials in a Secret, and name it in prometheus.secret")
	refuseIf(p.URL != "" && !m.Viz,
		"prometheus.url: has no effect without --viz; add that, or drop the URL (--unset prometheus.url, if it is stored)")
	refuseIf(p.URL == "" && p.Secret != "", "prometheus.secret: is for your own Prometheus, and needs --prometheus-url")
	refuseIf(p.URL == "" && p.ScrapeNetworks != "", "prometheus.scrapeNetworks: is for your own Prometheus, and needs --prometheus-url")
	refuseIf(p.URL != "" && len(p.Alertmanagers) > 0,
		"prometheus.alertmanagers: has no effect with --prometheus-url; set them in your own Prometheus")
	refuseIf(len(p.Clients) > 0 && (p.URL != "" || !m.Viz), "prometheus.clients: is for linkerd-prometheus, so it needs --viz and no --prometheus-url")
	refuseIf(len(p.Clients) > maxPrometheusClients, "prometheus.clients: name at most %d", maxPrometheusClients)
	refuseIf(slices.ContainsFunc(p.Clients, func(client string) bool { return !strings.Contains(client, ".") }),
		"prometheus.clients: write each ServiceAccount as ACCOUNT.NAMESPACE, such as flagger.flagger-system")
	refuseIf(p.ScrapeInterval.Duration < time.Second || p.ScrapeInterval.Duration > 30*time.Second,
		"prometheus.scrapeInterval: use 1s to 30s, so that a minute holds two samples")
	retention, _ := parseRetention(p.Retention) // the schema has checked its form
	refuseIf(retention < time.Minute || retention > longestRetention || retention%time.Second != 0,
		"prometheus.retention: use whole seconds, from 1m to 100y")
}

// longestRetention is the most that Prometheus keeps.
const longestRetention = 100 * 365 * 24 * time.Hour

// parseRetention reads Prometheus's durations, which have days, and Go's, which have fractions. The chart rewrites Go's as seconds.
func parseRetention(text string) (time.Duration, error) {
	if duration, err := model.ParseDuration(text); err == nil {
		return time.Duration(duration), nil
	}
	return time.ParseDuration(text)
}
