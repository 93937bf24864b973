package stats

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/scrape"
)

// An edge has an end with no name where that is outside the mesh's sight.
type edge struct{ from, to metricsapi.Object }

type edgeRow struct {
	metricsapi.EdgeStat

	connected bool
}

// Edges describes who called whom in the window, where the query asks for either end.
// A client's proxy reports its own edges. Only a server's proxy can report a client that has none.
func (r *Reader) Edges(ctx context.Context, q metricsapi.Query) ([]metricsapi.EdgeStat, error) {
	b, l := r.newBatch(ctx, q), level(q.Kind)
	found := rows[edge, edgeRow]{}
	proxies := b.job(scrape.ProxyJob)

	clients := []selector{proxies.in(scrape.Namespace, q.Namespace)}
	if q.Namespace != "" {
		clients = append(clients, proxies.in(peerPrefix+scrape.Namespace, q.Namespace).and(scrape.Namespace+"!="+strconv.Quote(q.Namespace)))
	}
	for _, series := range clients {
		sent := measure{series: series.and(outbound), by: slices.Concat(l.labels(""), l.labels(peerPrefix))}
		row := func(metric model.Metric) *edgeRow {
			return found.at(edge{l.object(metric, ""), l.object(metric, peerPrefix)})
		}
		b.traffic(sent, mutualOutbound, func(metric model.Metric) *metricsapi.Traffic { return &row(metric).Traffic })
		connections := sent.series.and(`peer="dst"`)
		b.each(sum(sent.by, connections.of("tcp_open_connections")), func(metric model.Metric, value float64) { row(metric).Connections = int(value) })
		b.each(sum(sent.by, b.connected(connections)), func(metric model.Metric, _ float64) { row(metric).connected = true })
		b.each(sum(sent.by, b.connected(connections.and(plainOutbound))), func(metric model.Metric, _ float64) { row(metric).Plaintext = true })
	}

	unmeshed := proxies.in(scrape.Namespace, q.Namespace).and(inbound, plainInbound)
	received := measure{series: unmeshed.and(notProbe), by: l.labels("")}
	row := func(metric model.Metric) *edgeRow { return found.at(edge{to: l.object(metric, "")}) }
	b.traffic(received, mutualInbound, func(metric model.Metric) *metricsapi.Traffic { return &row(metric).Traffic })
	connections := unmeshed.and(`peer="src"`)
	b.each(sum(received.by, connections.of("tcp_open_connections")), func(metric model.Metric, value float64) { row(metric).Connections = int(value) })
	// On a port that the kubelet probes, only requests tell a caller from a probe.
	unprobed := fmt.Sprintf("(%s) unless on (namespace,pod,target_port) %s", b.connected(connections), unmeshed.and(`route_name="probe"`).of("response_total"))
	b.each(sum(received.by, unprobed), func(metric model.Metric, _ float64) { row(metric).connected = true })

	if err := b.group.Wait(); err != nil {
		return nil, err
	}
	compare := func(a, b edge) int { return cmp.Or(compareObjects(a.from, b.from), compareObjects(a.to, b.to)) }
	edges := []metricsapi.EdgeStat{}
	for _, row := range found.sorted(compare, func(e edge, row *edgeRow) bool { return row.finish(e, q) }) {
		edges = append(edges, row.EdgeStat)
	}
	return edges, nil
}

// finish completes a row, and reports whether it belongs in the answer.
func (r *edgeRow) finish(e edge, q metricsapi.Query) bool {
	asked := false
	if e.from.Name != "" {
		r.From, asked = &e.from, q.Matches(e.from)
	}
	if e.to.Name != "" {
		r.To, asked = &e.to, asked || q.Matches(e.to)
	}
	r.Plaintext = r.Plaintext || r.From == nil || r.MTLSShare != nil && *r.MTLSShare < 1
	return asked && (r.connected || r.RequestRate > 0)
}

// connected selects the series that had a connection in the window. A series is born with its first connection
// already counted, so a new one counts though it has not increased.
func (b *batch) connected(s selector) string {
	return fmt.Sprintf("max_over_time(%s[%s]) > 0 or increase(%s[%[2]s]) > 0 or (%[3]s > 0 unless %[3]s offset %[2]s)",
		s.of("tcp_open_connections"), b.seconds(), s.of("tcp_open_total"))
}
