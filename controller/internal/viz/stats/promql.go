// Package stats answers the questions of the metrics API, from Prometheus and the list of pods.
//
// Its PromQL is made of constants, a number of seconds, and quoted strings: the namespace, and the objects in From, To and Owner.
// A query's own kind and names pick among the results, and never reach Prometheus.
package stats

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/scrape"
)

// A Reader answers for one control plane.
type Reader struct {
	ControlPlane, ClusterDomain string
	Prometheus                  promv1.API
	// Pods lists the pods in scope that have not finished, in one namespace or in all. An account keeps only those that run as it.
	Pods  func(ctx context.Context, namespace, account string) ([]metav1.PartialObjectMetadata, error)
	Clock clock.PassiveClock
}

// A selector is a list of label matchers.
type selector []string

func (s selector) and(matchers ...string) selector { return append(s[:len(s):len(s)], matchers...) }

// in narrows a selector to the series whose label has a value, unless that is empty.
func (s selector) in(label, value string) selector {
	if value == "" {
		return s
	}
	return s.and(label + "=" + strconv.Quote(value))
}

// on narrows a selector to the series of some objects or, with peerPrefix, to those of calls to them.
func (s selector) on(prefix string, o metricsapi.Object) selector {
	s = s.in(prefix+scrape.Namespace, o.Namespace)
	switch o.Kind {
	case metricsapi.KindNamespace, metricsapi.KindPod, metricsapi.KindService:
		// Each of these kinds is also the name of its label.
		return s.and(prefix+o.Kind+`!=""`).in(prefix+o.Kind, o.Name)
	case "":
	default:
		s = s.and(prefix + scrape.WorkloadKind + "=~" + strconv.Quote("(?i)"+regexp.QuoteMeta(o.Kind)))
	}
	return s.in(prefix+scrape.Workload, o.Name)
}

func (s selector) of(metric string) string { return metric + "{" + strings.Join(s, ",") + "}" }

// A batch runs the queries of one answer at once, and for one instant.
type batch struct {
	reader *Reader
	ctx    context.Context
	group  *errgroup.Group
	// mu is held around the callbacks, which share the answer.
	mu     sync.Mutex
	now    time.Time
	window time.Duration
	// namespace is the one that the caller may see, or empty for all.
	namespace string
	// running has room for each query that may be under way.
	running chan struct{}
}

// maxRunning keeps one answer from taking all of the 20 queries that Prometheus runs at once by default.
const maxRunning = 4

func (r *Reader) newBatch(ctx context.Context, q metricsapi.Query) *batch {
	group, ctx := errgroup.WithContext(ctx)
	return &batch{reader: r, ctx: ctx, group: group, now: r.Clock.Now(), window: q.Window, namespace: q.Namespace, running: make(chan struct{}, maxRunning)}
}

func (b *batch) job(name string) selector {
	return selector{"job=" + strconv.Quote(name)}.in(scrape.ControlPlane, b.reader.ControlPlane)
}

func (b *batch) seconds() string { return fmt.Sprintf("%ds", b.window/time.Second) }

func (b *batch) rate(series string) string { return "rate(" + series + "[" + b.seconds() + "])" }

// counted is how much each series of a counter grew in the window.
//
// A proxy makes a series at its first event, so increase() misses all that happened before the next scrape, which may be a whole burst.
// A series that began in the window therefore counts from zero. It began there if some scrape of its pod lacks it, or if its proxy started.
// That leaves out an old series that is merely new to this Prometheus, whose past would otherwise count as present traffic.
// A scrape also lacks a series that the proxy has since forgotten, so such a series counts from zero only if its pod was watched throughout.
func (b *batch) counted(series string) string {
	const target = "(" + scrape.Namespace + "," + scrape.Pod + ",instance)"
	proxies, window := b.job(scrape.ProxyJob), b.seconds()
	if own := scrape.Namespace + "=" + strconv.Quote(b.namespace); strings.Contains(series, ","+own) {
		proxies = proxies.and(own)
	}
	scrapes := fmt.Sprintf("min by %s (sum_over_time(%s[%s]))", target, proxies.of("up"), window)
	started := fmt.Sprintf("max by %s (max_over_time(%s[%s])) > bool time() - %d", target, proxies.of("process_start_time_seconds"), window, b.window/time.Second)
	began := fmt.Sprintf("count_over_time(%s[%s]) < on %s group_left () (%s + (%s) or %[4]s)", series, window, target, scrapes, started)
	watched := fmt.Sprintf("%s offset %s == 1 or (%s) == 1", proxies.of("up"), window, started)
	fromZero := fmt.Sprintf("(max_over_time(%s[%s]) unless %[1]s offset %[2]s) and (%s) and (%[1]s or (count_over_time(%[1]s[%[2]s]) and on %[4]s (%[5]s)))",
		series, window, began, target, watched)
	return fmt.Sprintf("(%s or increase(%s[%s]))", fromZero, series, window)
}

// count calls found with how much a counter grew, summed by some labels. Those may include mutualLabel.
func (b *batch) count(s selector, metric string, by []string, found func(labels, float64)) {
	b.total(b.counted(s.of(metric)), by, found)
}

// total is count for any expression.
func (b *batch) total(expression string, by []string, found func(labels, float64)) {
	if slices.Contains(by, mutualLabel) {
		expression = fmt.Sprintf(`label_replace(%s, %q, "true", "client_id", ".+")`, expression, mutualLabel)
	}
	b.each(sum(by, expression), found)
}

// labels are those of one result.
type labels model.Metric

func (l labels) get(name string) string { return string(l[model.LabelName(name)]) }

// number is zero for a label that is absent.
func (l labels) number(name string) int {
	n, _ := strconv.Atoi(l.get(name))
	return n
}

// with returns a longer list of label names.
func with(by []string, more ...string) []string { return slices.Concat(by, more) }

func sum(by []string, expression string) string {
	return "sum by (" + strings.Join(by, ",") + ") (" + expression + ")"
}

func finite(value model.SampleValue) bool {
	return !math.IsNaN(float64(value)) && !math.IsInf(float64(value), 0)
}

// each calls found with every finite result of a query.
func (b *batch) each(query string, found func(labels, float64)) {
	run(b, func() (model.Value, promv1.Warnings, promv1.Infos, error) {
		return b.reader.Prometheus.Query(b.ctx, query, b.now)
	}, func(samples model.Vector) {
		for _, sample := range samples {
			if finite(sample.Value) {
				found(labels(sample.Metric), float64(sample.Value))
			}
		}
	})
}

// eachSeries calls found with the readings of every result of a query, at the steps that end now.
func (b *batch) eachSeries(query string, steps int, step time.Duration, found func(labels, []*float64)) {
	span := promv1.Range{Start: b.now.Add(-step * time.Duration(steps-1)), End: b.now.Add(step / 2), Step: step}
	run(b, func() (model.Value, promv1.Warnings, promv1.Infos, error) {
		return b.reader.Prometheus.QueryRange(b.ctx, query, span)
	}, func(matrix model.Matrix) {
		for _, series := range matrix {
			readings := make([]*float64, steps)
			for _, point := range series.Values {
				if i := int(point.Timestamp.Time().Sub(span.Start).Round(step) / step); i >= 0 && i < steps && finite(point.Value) {
					readings[i] = rounded(float64(point.Value))
				}
			}
			found(labels(series.Metric), readings)
		}
	})
}

func run[V model.Value](b *batch, query func() (model.Value, promv1.Warnings, promv1.Infos, error), use func(V)) {
	b.group.Go(func() error {
		b.running <- struct{}{}
		value, _, _, err := query()
		<-b.running
		if err != nil {
			return fmt.Errorf("cannot query Prometheus: %w", err)
		}
		result, ok := value.(V)
		if !ok {
			return errors.New("cannot query Prometheus: its answer has the wrong type")
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		use(result)
		return nil
	})
}

// rounded keeps six significant digits, far more than samples can vouch for.
func rounded(value float64) *float64 {
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', 6, 64), 64)
	return &value
}
