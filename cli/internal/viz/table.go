package viz

import (
	"cmp"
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

// A table shows its first column, which is mostly the namespace, only if asked to.
type table [][]string

func (t table) text(withFirst bool) string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	for _, row := range t {
		if !withFirst {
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

// trafficCells puts bound before each latency that is known.
func trafficCells(t metricsapi.Traffic, bound string) []string {
	cells := []string{percent(t.SuccessRate), rate(t.RequestRate)}
	for _, latency := range []*float64{t.LatencyP50Ms, t.LatencyP95Ms, t.LatencyP99Ms} {
		if latency == nil {
			cells = append(cells, unknown)
		} else {
			// Rounded up, as the proxy's smallest bucket is one millisecond.
			cells = append(cells, fmt.Sprintf("%s%.0fms", bound, math.Ceil(*latency)))
		}
	}
	return append(cells, percent(t.MTLSShare))
}

func refusalHeadings() []string { return []string{"REFUSED", "LIMITED"} }

func refusalCells(t metricsapi.Traffic, tcp metricsapi.TCP) []string {
	return []string{strconv.Itoa(t.Refused + tcp.Refused), strconv.Itoa(t.RateLimited)}
}

func wideHeadings() []string { return []string{"REQUESTS", "OPENED", "CLIENT_B/S", "SERVER_B/S"} }

func wideCells(t metricsapi.Traffic, tcp metricsapi.TCP) []string {
	return []string{strconv.Itoa(t.Requests), strconv.Itoa(tcp.Opened), rate(tcp.ClientByteRate), rate(tcp.ServerByteRate)}
}

func rate(perSecond float64) string {
	switch {
	case perSecond >= 0.1:
		return fmt.Sprintf("%.1f", perSecond)
	case perSecond > 0:
		return "<0.1"
	}
	return unknown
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

// A Layout says which columns a table has.
type Layout struct{ AllNamespaces, Wide bool }

// wide returns cells that only a wide table has.
func (l Layout) wide(cells ...string) []string {
	if !l.Wide {
		return nil
	}
	return cells
}

// WorkloadTable returns the text of `linkerd stat`.
func WorkloadTable(stats []metricsapi.WorkloadStat, layout Layout) string {
	rows := table{slices.Concat([]string{"NAMESPACE", "NAME", "MESHED"}, trafficHeadings(), []string{"CONNECTIONS"}, refusalHeadings(),
		layout.wide(wideHeadings()...), layout.wide("SENT_RPS", "SENT_MTLS"))}
	onlyNamespaces := true
	for _, s := range stats {
		onlyNamespaces = onlyNamespaces && s.Object.Kind == metricsapi.KindNamespace
		meshed, sent := fmt.Sprintf("%d/%d", s.MeshedPods, s.Pods), cmp.Or(s.Sent, &metricsapi.Sent{})
		if s.Object.Kind == metricsapi.KindService {
			meshed = unknown
		}
		counts := slices.Concat([]string{strconv.Itoa(s.Connections)}, refusalCells(s.Traffic, s.TCP), layout.wide(wideCells(s.Traffic, s.TCP)...))
		// A zero would claim that some proxy looked.
		if s.ScrapedPods+s.Requests+s.Connections+s.TCP.Opened+s.TCP.Refused == 0 {
			counts = slices.Repeat([]string{unknown}, len(counts))
		}
		rows = append(rows, slices.Concat([]string{s.Object.Namespace, ShortName(s.Object), meshed}, trafficCells(s.Traffic, ""), counts,
			layout.wide(rate(sent.RequestRate), sentShare(sent))))
	}
	return rows.text(layout.AllNamespaces && !onlyNamespaces)
}

// sentShare does not let requests that were all under mutual TLS hide a connection that was not.
func sentShare(sent *metricsapi.Sent) string {
	if sent.Plaintext && (sent.MTLSShare == nil || *sent.MTLSShare >= 1) {
		return "<100%"
	}
	return percent(sent.MTLSShare)
}

// shortAuthority leaves the cluster's domain out of a Service's name.
func shortAuthority(authority string) string {
	name, domain, ok := strings.Cut(authority, ".svc.")
	if !ok {
		return authority
	}
	_, port, _ := strings.Cut(domain, ":")
	return name + ":" + port
}

// RouteTable returns the text of `linkerd routes`.
func RouteTable(stats []metricsapi.RouteStat, layout Layout) string {
	rows := table{slices.Concat([]string{"NAMESPACE", "NAME", "ROUTE", "SERVICE", "KIND"}, trafficHeadings(), refusalHeadings(), layout.wide("REQUESTS"))}
	for _, s := range stats {
		route, service, kind, bound := s.Route, cmp.Or(shortAuthority(s.Authority), unknown), cmp.Or(s.Kind, unknown), ""
		if s.RouteNamespace != "" && s.RouteNamespace != s.Object.Namespace {
			route = s.RouteNamespace + "/" + route
		}
		switch {
		case s.EgressNetwork != "":
			service = "egressnetwork/" + s.EgressNetwork
		case s.Port != 0:
			service = ":" + strconv.Itoa(s.Port)
		}
		if kind == metricsapi.KindDefault {
			kind = unknown
		}
		if s.CoarseLatency {
			bound = "<"
		}
		rows = append(rows, slices.Concat([]string{s.Object.Namespace, ShortName(s.Object), route, service, kind}, trafficCells(s.Traffic, bound),
			refusalCells(s.Traffic, metricsapi.TCP{}), layout.wide(strconv.Itoa(s.Requests))))
	}
	return rows.text(layout.AllNamespaces)
}

// EdgeTable returns the text of `linkerd edges`. Both ends always show their namespace.
func EdgeTable(stats []metricsapi.EdgeStat, layout Layout) string {
	end := func(o *metricsapi.Object, absent string) []string {
		if o == nil {
			return []string{absent, unknown}
		}
		return []string{ShortName(*o), o.Namespace}
	}
	rows := table{slices.Concat([]string{"FROM", "FROM_NS", "TO", "TO_NS", "SECURED"}, trafficHeadings(), []string{"CONNECTIONS"}, refusalHeadings(),
		layout.wide(wideHeadings()...))}
	for _, s := range stats {
		secured := "mtls"
		if s.Plaintext {
			secured = "PLAINTEXT"
		} else if s.To != nil && s.To.Kind == metricsapi.KindService {
			// Nothing was sent, as the Service had no endpoint.
			secured = unknown
		}
		rows = append(rows, slices.Concat(end(s.From, "(unmeshed)"), end(s.To, cmp.Or(s.Host, "(external)")), []string{secured},
			trafficCells(s.Traffic, ""), []string{strconv.Itoa(s.Connections)}, refusalCells(s.Traffic, s.TCP), layout.wide(wideCells(s.Traffic, s.TCP)...)))
	}
	return rows.text(true)
}

// AuthzTable returns the traffic table of `linkerd viz authz`. It names the objects only if there are several.
func AuthzTable(stats []metricsapi.AuthzStat) string {
	name := func(ref *metricsapi.PolicyRef, absent string) string {
		switch {
		case ref == nil || ref.Kind == metricsapi.KindDefault && ref.Name == "default":
			return absent
		case ref.Kind == metricsapi.KindDefault:
			return ref.Kind + ":" + ref.Name
		}
		return ref.Name
	}
	rows, several := table{{"NAME", "PORT", "SERVER", "ROUTE", "CLIENT", "OUTCOME", "BY", "CALLS", "PER_SECOND", "SUCCESS"}}, false
	for _, s := range stats {
		several = several || s.Object != stats[0].Object
		client, outcome, calls, route := cmp.Or(s.Identity, "(unmeshed)"), string(s.Outcome), strconv.Itoa(s.Count), unknown
		if s.Caller != nil {
			client = s.Caller.Name + "." + s.Caller.Namespace
		}
		if s.Outcome != metricsapi.Allowed {
			outcome = strings.ToUpper(outcome)
		}
		if s.Opaque {
			calls += " tcp"
		}
		if s.Route != nil {
			route = name(s.Route, "*")
		}
		rows = append(rows, []string{ShortName(s.Object), strconv.Itoa(s.Port), name(&s.Server, unknown), route, client, outcome,
			name(cmp.Or(s.Authorization, s.RateLimit), unknown), calls, rate(s.Rate), percent(s.SuccessRate)})
	}
	return rows.text(several)
}
