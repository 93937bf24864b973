package stats

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/scrape"
)

// An edge has an end with no name where that is outside the mesh's sight.
type edge struct {
	from, to metricsapi.Object
	host     string
}

func edgeOf(key flow) edge {
	switch {
	case key.undelivered:
		return edge{from: key.from, to: key.address.service}
	case key.to.Name == "":
		return edge{from: key.from, host: key.authority}
	}
	return edge{from: key.from, to: key.to}
}

type edgeRow struct {
	metricsapi.EdgeStat

	tally   tally
	latency latency
}

// Edges describes who called whom in the window, where the query asks for either end.
// A client's proxy reports its own edges. Only a server's proxy can report a client that has none.
func (r *Reader) Edges(ctx context.Context, q metricsapi.Query) ([]metricsapi.EdgeStat, error) {
	b, l, found := r.newBatch(ctx, q), level(q.Kind), rows[edge, edgeRow]{}
	proxies := b.job(scrape.ProxyJob)
	here := proxies.in(scrape.Namespace, q.Namespace)

	legs := []leg{{from: own(q)}}
	if q.Namespace != "" {
		legs = append(legs, leg{to: own(q), notFrom: q.Namespace})
	}
	meshed, unmeshed, egress := b.flows(l, l, legs...), b.received(here.and(plainInbound), l), b.egress(here, l)
	at := func(result labels) *latency { return &found.at(edgeOf(meshed.flowOf(result))).latency }
	for _, g := range legs {
		// The last of a level's labels holds the name.
		name := l.labels(peerPrefix)[len(l.labels(peerPrefix))-1]
		b.latencies(g.sent(proxies).and(fmt.Sprintf(`%s!=""`, name)), responseLatency, slices.Concat(l.labels(""), l.labels(peerPrefix)), at)
		b.latencies(g.sent(proxies).and(fmt.Sprintf(`%s=""`, name)), responseLatency, with(l.labels(""), "authority"), at)
	}
	b.latencies(here.and(inbound, plainInbound, notProbe), responseLatency, l.labels(""),
		func(result labels) *latency { return &found.at(edge{to: l.object(result, "")}).latency })
	if err := b.group.Wait(); err != nil {
		return nil, err
	}
	if err := meshed.settle(ctx); err != nil {
		return nil, err
	}

	for key, t := range meshed.tallies {
		found.at(edgeOf(key)).tally.add(t)
	}
	for _, c := range meshed.unmatched {
		found.at(edge{from: c.account, to: c.server}).tally.addRefusals(c.verdict, true, meshed.complaints[c])
	}
	for object, t := range unmeshed() {
		found.at(edge{to: object}).tally.add(t)
	}
	egress.splitByHost(found)

	compare := func(a, b edge) int {
		return cmp.Or(compareObjects(a.from, b.from), compareObjects(a.to, b.to), cmp.Compare(a.host, b.host))
	}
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
	if r.tally.requests == 0 {
		r.latency = latency{}
	}
	r.Host, r.Plaintext, r.Connections = e.host, r.tally.plaintext, whole(r.tally.open)
	r.Traffic, r.TCP = r.tally.traffic(q.Window, r.latency), r.tally.tcp(q.Window)
	return asked && r.tally.active()
}
