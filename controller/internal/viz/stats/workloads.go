package stats

import (
	"context"
	"time"

	"github.com/prometheus/common/model"

	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/scrape"
)

// A History has this many readings, and spans about ten windows.
const (
	historySteps   = 40
	stepsPerWindow = 4
)

// Workloads describes each object that has pods, or that answered requests in the window.
func (r *Reader) Workloads(ctx context.Context, q metricsapi.Query) ([]metricsapi.WorkloadStat, error) {
	b, l := r.newBatch(ctx, q), level(q.Kind)
	found := rows[metricsapi.Object, metricsapi.WorkloadStat]{}
	row := func(metric model.Metric) *metricsapi.WorkloadStat { return found.at(l.object(metric, "")) }

	proxies := b.job(scrape.ProxyJob).in(scrape.Namespace, q.Namespace)
	received := measure{series: proxies.and(inbound, notProbe), by: l.labels("")}
	b.traffic(received, mutualInbound, func(metric model.Metric) *metricsapi.Traffic { return &row(metric).Traffic })
	b.each(sum(received.by, proxies.and(inbound, `peer="src"`).of("tcp_open_connections")),
		func(metric model.Metric, value float64) { row(metric).Connections = int(value) })
	b.each(sum(received.by, proxies.of("up")), func(metric model.Metric, value float64) { row(metric).ScrapedPods = int(value) })
	if q.History {
		b.history(received, row)
	}
	b.group.Go(func() error {
		pods, err := r.Pods(b.ctx, q.Namespace)
		b.mu.Lock()
		defer b.mu.Unlock()
		for i := range pods {
			pod := &pods[i]
			if pod.Labels[names.LabelComponent] != "" {
				continue
			}
			kind, name := workload.InMetrics(pod)
			stat := found.at(l.pick(pod.Namespace, pod.Name, kind, name))
			if stat.Pods++; pod.Labels[names.LabelNamespace] == r.ControlPlane {
				stat.MeshedPods++
			}
		}
		return err
	})
	if err := b.group.Wait(); err != nil {
		return nil, err
	}
	return found.sorted(compareObjects, func(object metricsapi.Object, stat *metricsapi.WorkloadStat) bool {
		stat.Object, stat.ScrapedPods = object, min(stat.ScrapedPods, stat.MeshedPods)
		return q.Matches(object) && (stat.Pods > 0 || stat.RequestRate > 0)
	}), nil
}

func (b *batch) history(m measure, row func(model.Metric) *metricsapi.WorkloadStat) {
	step := max(time.Second, (b.window / stepsPerWindow).Truncate(time.Second))
	of := func(metric model.Metric) *metricsapi.History {
		stat := row(metric)
		if stat.History == nil {
			stat.History = &metricsapi.History{StepSeconds: step.Seconds()}
		}
		return stat.History
	}
	b.eachSeries(b.requestRate(m), historySteps, step, func(metric model.Metric, readings []*float64) { of(metric).RequestRate = readings })
	b.eachSeries(b.share(m, success), historySteps, step, func(metric model.Metric, readings []*float64) { of(metric).SuccessRate = readings })
	b.eachSeries(b.latency(m, 0.95), historySteps, step, func(metric model.Metric, readings []*float64) { of(metric).LatencyP95Ms = readings })
}
