package stats

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/internal/meshpod/workload"
	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/scrape"
)

// Label matchers on the proxy's series.
const (
	inbound  = `direction="inbound"`
	outbound = `direction="outbound"`
	notProbe = `route_name!="probe"`
	// A server's proxy knows TLS to be mutual when it has a client's identity, and a client's proxy always offers its own.
	plainInbound = `client_id=""`
)

// mutualLabel is a label of our own, which is "true" on a server's series that have a client's identity.
const mutualLabel = "mutual"

// responseLatency is the histogram that goes with response_total.
const responseLatency = "response_latency_ms"

// peerPrefix begins the labels by which a client's proxy names the server.
const peerPrefix = "dst_"

// A level is what series are summed by: a pod, a namespace or, if it is any other kind, a workload.
type level string

const anyWorkload level = ""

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
func (l level) object(result labels, prefix string) metricsapi.Object {
	label := func(name string) string { return result.get(prefix + name) }
	return l.pick(label(scrape.Namespace), label(scrape.Pod), label(scrape.WorkloadKind), label(scrape.Workload))
}

func (l level) ofPod(pod *metav1.PartialObjectMetadata) metricsapi.Object {
	kind, name := workload.InMetrics(pod)
	return l.pick(pod.Namespace, pod.Name, kind, name)
}

func (l level) pick(namespace, pod, workloadKind, workloadName string) metricsapi.Object {
	switch l {
	case metricsapi.KindNamespace:
		return metricsapi.Object{Namespace: namespace, Kind: string(l), Name: namespace}
	case metricsapi.KindPod:
		return metricsapi.Object{Namespace: namespace, Kind: string(l), Name: pod}
	}
	// The scrape jobs leave a custom kind as Kubernetes spells it.
	return metricsapi.Object{Namespace: namespace, Kind: strings.ToLower(workloadKind), Name: workloadName}
}

func compareObjects(a, b metricsapi.Object) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

// matches reports whether an object is one of those that a pattern such as a query's To stands for.
func matches(pattern, o metricsapi.Object) bool {
	return o.Name != "" && cmp.Or(pattern.Namespace, o.Namespace) == o.Namespace &&
		cmp.Or(pattern.Kind, o.Kind) == o.Kind && cmp.Or(pattern.Name, o.Name) == o.Name
}

// A latency holds the 50th, 95th and 99th percentiles, in milliseconds.
type latency [3]*float64

func percentile(quantile float64, by []string, buckets string) string {
	return fmt.Sprintf("histogram_quantile(%g, %s)", quantile, sum(with(by, "le"), buckets))
}

// latencies fills in the percentiles of a histogram, whose name gives its unit.
func (b *batch) latencies(s selector, histogram string, by []string, at func(labels) *latency) {
	scale := 1.0
	if strings.HasSuffix(histogram, "_seconds") {
		scale = 1000
	}
	for i, quantile := range []float64{0.5, 0.95, 0.99} {
		b.each(percentile(quantile, by, b.rate(s.of(histogram+"_bucket"))), func(result labels, value float64) { at(result)[i] = rounded(value * scale) })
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
