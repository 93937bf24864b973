package stats

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/scrape"
)

// A History has this many readings, and spans about ten windows.
const (
	historySteps   = 40
	stepsPerWindow = 4
)

type workloadRow struct {
	metricsapi.WorkloadStat

	latency latency
}

type workloadRows = rows[metricsapi.Object, workloadRow]

// Workloads describes each object that has pods, or that had calls in the window.
// With From or To, and for Services, it describes only those that had such calls, as the callers' proxies count them.
func (r *Reader) Workloads(ctx context.Context, q metricsapi.Query) ([]metricsapi.WorkloadStat, error) {
	b, found := r.newBatch(ctx, q), workloadRows{}
	byCallers := q.From != nil || q.To != nil || q.Kind == metricsapi.KindService
	if q.Kind != metricsapi.KindService {
		b.pods(q, found)
	}
	read := b.atServers
	if byCallers {
		read = b.atCallers
	}
	tallies, err := read(ctx, q, found)
	if err != nil {
		return nil, err
	}
	for object := range tallies {
		found.at(object)
	}
	stats := []metricsapi.WorkloadStat{}
	for _, row := range found.sorted(compareObjects, func(object metricsapi.Object, row *workloadRow) bool {
		t := tallies.at(object)
		row.Object, row.ScrapedPods = object, min(row.ScrapedPods, row.MeshedPods)
		row.Traffic, row.TCP, row.Connections = t.traffic(q.Window, row.latency), t.tcp(q.Window), whole(t.open)
		if !byCallers && row.Sent == nil {
			row.Sent = &metricsapi.Sent{}
		}
		return object.Name != "" && q.Matches(object) && (row.Pods > 0 && !byCallers || t.active())
	}) {
		stats = append(stats, row.WorkloadStat)
	}
	return stats, nil
}

// own is the pattern of the pods that a query is about.
func own(q metricsapi.Query) metricsapi.Object {
	if q.Owner == nil {
		return metricsapi.Object{Namespace: q.Namespace}
	}
	// The caller's access is to the query's namespace, so the owner's cannot replace that.
	return metricsapi.Object{Namespace: cmp.Or(q.Namespace, q.Owner.Namespace), Kind: q.Owner.Kind, Name: q.Owner.Name}
}

// pods counts each object's pods, and those that Prometheus reaches.
func (b *batch) pods(q metricsapi.Query, found workloadRows) {
	l := level(q.Kind)
	b.total(b.job(scrape.ProxyJob).on("", own(q)).of("up"), l.labels(""),
		func(result labels, n float64) { found.at(l.object(result, "")).ScrapedPods = int(n) })
	b.group.Go(func() error {
		pods, err := b.reader.Pods(b.ctx, q.Namespace, "")
		b.mu.Lock()
		defer b.mu.Unlock()
		for i := range pods {
			pod := &pods[i]
			owner := anyWorkload.ofPod(pod)
			if pod.Labels[names.LabelComponent] != "" || !matches(own(q), owner) {
				continue
			}
			row := found.at(l.ofPod(pod))
			if row.Pods++; pod.Labels[names.LabelNamespace] == b.reader.ControlPlane {
				row.MeshedPods++
			}
			if l == metricsapi.KindPod {
				row.Owner = &owner
			}
		}
		return err
	})
}

// atServers finishes the batch, and returns what each object's own proxies received.
func (b *batch) atServers(_ context.Context, q metricsapi.Query, found workloadRows) (rows[metricsapi.Object, tally], error) {
	l, proxies := level(q.Kind), b.job(scrape.ProxyJob).on("", own(q))
	row := func(result labels) *workloadRow { return found.at(l.object(result, "")) }
	received, sent := b.received(proxies, l), rows[metricsapi.Object, tally]{}
	b.latencies(proxies.and(inbound, notProbe), responseLatency, l.labels(""), func(result labels) *latency { return &row(result).latency })
	b.sent(proxies.and(outbound), l.labels(""), func(result labels) *tally { return sent.at(l.object(result, "")) })
	if q.History {
		b.history(proxies, l.labels(""), row)
	}
	if err := b.group.Wait(); err != nil {
		return nil, err
	}
	for object, t := range sent {
		found.at(object).Sent = &metricsapi.Sent{
			RequestRate: perSecond(t.requests, q.Window), MTLSShare: cmp.Or(t.mtlsShare(), t.tcp(q.Window).MTLSShare), Plaintext: t.plaintext,
		}
	}
	return received(), nil
}

// atCallers finishes the batch, and returns what each object sent to the query's To, or was sent by its From.
func (b *batch) atCallers(ctx context.Context, q metricsapi.Query, found workloadRows) (rows[metricsapi.Object, tally], error) {
	l, g := level(q.Kind), leg{to: own(q)}
	if q.From != nil {
		g.from = *q.From
	}
	from, to, by, objectOf := anyWorkload, l, l.labels(peerPrefix), func(key flow) metricsapi.Object { return key.to }
	switch {
	case q.To != nil:
		g = leg{from: own(q), to: *q.To}
		from, to, by, objectOf = l, anyWorkload, l.labels(""), func(key flow) metricsapi.Object { return key.from }
	case q.Kind == metricsapi.KindService:
		g.to.Kind = metricsapi.KindService
		to, by = anyWorkload, []string{peerPrefix + scrape.Namespace, peerPrefix + metricsapi.KindService}
		objectOf = func(key flow) metricsapi.Object { return key.address.service }
	}
	f := b.flows(from, to, g)
	b.latencies(g.sent(b.job(scrape.ProxyJob)), responseLatency, by, func(result labels) *latency { return &found.at(objectOf(f.flowOf(result))).latency })
	if err := b.group.Wait(); err != nil {
		return nil, err
	}
	if err := f.settle(ctx); err != nil {
		return nil, err
	}
	tallies := rows[metricsapi.Object, tally]{}
	for key, t := range f.tallies {
		tallies.at(objectOf(key)).add(t)
	}
	return tallies, nil
}

// history uses plain rates, which miss a series' first burst. Counting that too would cost four times as much at each step.
func (b *batch) history(proxies selector, by []string, row func(labels) *workloadRow) {
	step := max(time.Second, (b.window / stepsPerWindow).Truncate(time.Second))
	of := func(result labels) *metricsapi.History {
		stat := row(result)
		if stat.History == nil {
			stat.History = &metricsapi.History{StepSeconds: step.Seconds()}
		}
		return stat.History
	}
	responses := proxies.and(inbound, notProbe)
	rates := []string{b.rate(responses.of("response_total"))}
	for _, v := range verdicts() {
		if !v.opaque {
			rates = append(rates, b.rate(proxies.and(notProbe).of(v.metric)))
		}
	}
	// Each of these counters has labels of its own, so "or" drops none of their series.
	all, successes := sum(by, strings.Join(rates, " or ")), sum(by, b.rate(responses.and(`classification="success"`).of("response_total")))
	b.eachSeries(all, historySteps, step, func(result labels, readings []*float64) { of(result).RequestRate = readings })
	b.eachSeries(fmt.Sprintf("(%s or 0 * %s) / %[2]s", successes, all), historySteps, step,
		func(result labels, readings []*float64) { of(result).SuccessRate = readings })
	b.eachSeries(percentile(0.95, by, b.rate(responses.of(responseLatency+"_bucket"))), historySteps, step,
		func(result labels, readings []*float64) { of(result).LatencyP95Ms = readings })
}
