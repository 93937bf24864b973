package viz

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"example.com/linkerd/internal/viz/metricsapi"
)

const unknown = "-"

// A table has a namespace in its first column, which it shows only if asked to.
type table [][]string

func (t table) text(withNamespace bool) string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	for _, row := range t {
		if !withNamespace {
			row = row[1:]
		}
		for i, cell := range row {
			// A route's name is anybody's text, and must not steer a terminal.
			if strings.ContainsFunc(cell, func(r rune) bool { return !unicode.IsPrint(r) }) {
				row[i] = strconv.Quote(cell)
			}
		}
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // a Builder takes everything
	return out.String()
}

func trafficHeadings() []string { return []string{"SUCCESS", "RPS", "P50", "P95", "P99", "MTLS"} }

func trafficCells(t metricsapi.Traffic) []string {
	rate := unknown
	switch {
	case t.RequestRate >= 0.1:
		rate = fmt.Sprintf("%.1f", t.RequestRate)
	case t.RequestRate > 0:
		rate = "<0.1"
	}
	return []string{percent(t.SuccessRate), rate, milliseconds(t.LatencyP50Ms), milliseconds(t.LatencyP95Ms),
		milliseconds(t.LatencyP99Ms), percent(t.MTLSShare)}
}

// percent never rounds up to 100%, which would hide a failure or a plaintext request.
func percent(share *float64) string {
	switch {
	case share == nil:
		return unknown
	case *share >= 1:
		return "100%"
	}
	return fmt.Sprintf("%.2f%%", min(*share*100, 99.99))
}

// milliseconds rounds up, as the proxy's smallest bucket is one millisecond.
func milliseconds(latency *float64) string {
	if latency == nil {
		return unknown
	}
	return fmt.Sprintf("%.0fms", math.Ceil(*latency))
}

// WorkloadTable returns the text of `linkerd stat`.
func WorkloadTable(stats []metricsapi.WorkloadStat, allNamespaces bool) string {
	rows := table{slices.Concat([]string{"NAMESPACE", "NAME", "MESHED"}, trafficHeadings(), []string{"CONNECTIONS"})}
	for _, s := range stats {
		connections := unknown
		if s.ScrapedPods > 0 {
			connections = strconv.Itoa(s.Connections)
		}
		rows = append(rows, slices.Concat([]string{s.Object.Namespace, shortName(s.Object), fmt.Sprintf("%d/%d", s.MeshedPods, s.Pods)},
			trafficCells(s.Traffic), []string{connections}))
	}
	return rows.text(allNamespaces && stats[0].Object.Kind != metricsapi.KindNamespace)
}

// RouteTable returns the text of `linkerd routes`.
func RouteTable(stats []metricsapi.RouteStat, allNamespaces bool) string {
	rows := table{slices.Concat([]string{"NAMESPACE", "NAME", "ROUTE", "SERVICE"}, trafficHeadings())}
	for _, s := range stats {
		service := s.Authority
		if name, domain, ok := strings.Cut(service, ".svc."); ok {
			_, port, _ := strings.Cut(domain, ":")
			service = name + ":" + port
		}
		rows = append(rows, slices.Concat([]string{s.Object.Namespace, shortName(s.Object), s.Route, service}, trafficCells(s.Traffic)))
	}
	return rows.text(allNamespaces)
}

// EdgeTable returns the text of `linkerd edges`. Both ends always show their namespace.
func EdgeTable(stats []metricsapi.EdgeStat, _ bool) string {
	end := func(o *metricsapi.Object, absent string) []string {
		if o == nil {
			return []string{absent, unknown}
		}
		return []string{shortName(*o), o.Namespace}
	}
	rows := table{slices.Concat([]string{"FROM", "FROM_NS", "TO", "TO_NS", "SECURED"}, trafficHeadings(), []string{"CONNECTIONS"})}
	for _, s := range stats {
		secured := "mtls"
		if s.Plaintext {
			secured = "PLAINTEXT"
		}
		rows = append(rows, slices.Concat(end(s.From, "(unmeshed)"), end(s.To, "(external)"), []string{secured},
			trafficCells(s.Traffic), []string{strconv.Itoa(s.Connections)}))
	}
	return rows.text(true)
}
