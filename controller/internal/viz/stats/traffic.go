package stats

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/scrape"
)

// Label matchers on the proxy's series.
const (
	inbound  = `direction="inbound"`
	outbound = `direction="outbound"`
	notProbe = `route_name!="probe"`
	success  = `classification="success"`
	// A server's proxy knows TLS to be mutual when it has a client's identity, and a client's proxy always offers its own.
	mutualInbound  = `client_id!=""`
	plainInbound   = `client_id=""`
	mutualOutbound = `tls="true"`
	plainOutbound  = `tls!="true"`
)

// peerPrefix begins the labels by which a client's proxy names the server.
const peerPrefix = "dst_"

// A level is what series are summed by: a pod, a namespace, a Service or, if it is any other kind, a workload.
type level string

func (l level) labels(prefix string) []string {
	switch l {
	case metricsapi.KindNamespace:
		return []string{prefix + scrape.Namespace}
	case metricsapi.KindPod:
		return []string{prefix + scrape.Namespace, prefix + scrape.Pod}
	}
	return []string{prefix + scrape.Namespace, prefix + scrape.WorkloadKind, prefix + scrape.Workload}
}

// object returns what a result is about. Its name is empty if the series do not say.
func (l level) object(metric model.Metric, prefix string) metricsapi.Object {
	label := func(name string) string { return string(metric[model.LabelName(prefix+name)]) }
	return l.pick(label(scrape.Namespace), label(scrape.Pod), label(scrape.WorkloadKind), label(scrape.Workload))
}

func (l level) pick(namespace, pod, workloadKind, workload string) metricsapi.Object {
	switch l {
	case metricsapi.KindNamespace:
		return metricsapi.Object{Namespace: namespace, Kind: string(l), Name: namespace}
	case metricsapi.KindPod:
		return metricsapi.Object{Namespace: namespace, Kind: string(l), Name: pod}
	}
	// The scrape jobs leave a custom kind as Kubernetes spells it.
	return metricsapi.Object{Namespace: namespace, Kind: strings.ToLower(workloadKind), Name: workload}
}

func compareObjects(a, b metricsapi.Object) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

// A measure is a set of responses, and the labels that tell its rows apart.
type measure struct {
	// family is empty for the proxy's series by endpoint, and "route_" for those by route.
	family string
	series selector
	by     []string
}

func (b *batch) requestRate(m measure, matchers ...string) string {
	return sum(m.by, b.rate(m.series.and(matchers...).of(m.family+"response_total")))
}

// share is zero, not absent, where no response matches.
func (b *batch) share(m measure, matcher string) string {
	return fmt.Sprintf("(%s or 0 * %s) / %[2]s", b.requestRate(m, matcher), b.requestRate(m))
}

func (b *batch) latency(m measure, quantile float64) string {
	buckets := b.rate(m.series.of(m.family + "response_latency_ms_bucket"))
	return fmt.Sprintf("histogram_quantile(%g, %s)", quantile, sum(slices.Concat(m.by, []string{"le"}), buckets))
}

// traffic fills in the rows that row returns. It leaves out the share under mutual TLS if mutual is empty.
func (b *batch) traffic(m measure, mutual string, row func(model.Metric) *metricsapi.Traffic) {
	b.each(b.requestRate(m), func(metric model.Metric, value float64) { row(metric).RequestRate = *rounded(value) })
	b.each(b.share(m, success), func(metric model.Metric, value float64) { row(metric).SuccessRate = rounded(value) })
	b.each(b.latency(m, 0.5), func(metric model.Metric, value float64) { row(metric).LatencyP50Ms = rounded(value) })
	b.each(b.latency(m, 0.95), func(metric model.Metric, value float64) { row(metric).LatencyP95Ms = rounded(value) })
	b.each(b.latency(m, 0.99), func(metric model.Metric, value float64) { row(metric).LatencyP99Ms = rounded(value) })
	if mutual != "" {
		b.each(b.share(m, mutual), func(metric model.Metric, value float64) { row(metric).MTLSShare = rounded(value) })
	}
}

// rows gathers an answer's rows as the results of several queries come in.
type rows[K comparable, R any] map[K]*R

func (r rows[K, R]) at(key K) *R {
	if r[key] == nil {
		r[key] = new(R)
	}
	return r[key]
}

// sorted returns the rows that finish completes and keeps. It is never nil, so that JSON has a list.
func (r rows[K, R]) sorted(compare func(a, b K) int, finish func(K, *R) bool) []R {
	keys := make([]K, 0, len(r))
	for key, row := range r {
		if finish(key, row) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, compare)
	list := make([]R, len(keys))
	for i, key := range keys {
		list[i] = *r[key]
	}
	return list
}
