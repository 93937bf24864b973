// Package stats answers the questions of the metrics API, from Prometheus and the list of pods.
//
// Its PromQL is made of constants, a number of seconds, and namespaces as quoted strings.
// Kinds and names pick among the results, and never reach a query.
package stats

import (
	"context"
	"errors"
	"fmt"
	"math"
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
	ControlPlane string
	Prometheus   promv1.API
	// Pods lists the pods in scope that have not finished, in one namespace or in all.
	Pods  func(ctx context.Context, namespace string) ([]metav1.PartialObjectMetadata, error)
	Clock clock.PassiveClock
}

// A selector is a list of label matchers.
type selector []string

func (s selector) and(matchers ...string) selector { return append(s[:len(s):len(s)], matchers...) }

// in narrows a selector to the series whose label names a namespace, unless that is empty.
func (s selector) in(label, namespace string) selector {
	if namespace == "" {
		return s
	}
	return s.and(label + "=" + strconv.Quote(namespace))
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
}

func (r *Reader) newBatch(ctx context.Context, q metricsapi.Query) *batch {
	group, ctx := errgroup.WithContext(ctx)
	return &batch{reader: r, ctx: ctx, group: group, now: r.Clock.Now(), window: q.Window}
}

func (b *batch) job(name string) selector {
	return selector{"job=" + strconv.Quote(name)}.in(scrape.ControlPlane, b.reader.ControlPlane)
}

func (b *batch) seconds() string { return fmt.Sprintf("%ds", b.window/time.Second) }

func (b *batch) rate(series string) string { return "rate(" + series + "[" + b.seconds() + "])" }

func sum(by []string, expression string) string {
	return "sum by (" + strings.Join(by, ",") + ") (" + expression + ")"
}

func finite(value model.SampleValue) bool {
	return !math.IsNaN(float64(value)) && !math.IsInf(float64(value), 0)
}

// each calls found with every finite result of a query.
func (b *batch) each(query string, found func(model.Metric, float64)) {
	run(b, func() (model.Value, promv1.Warnings, promv1.Infos, error) {
		return b.reader.Prometheus.Query(b.ctx, query, b.now)
	}, func(samples model.Vector) {
		for _, sample := range samples {
			if finite(sample.Value) {
				found(sample.Metric, float64(sample.Value))
			}
		}
	})
}

// eachSeries calls found with the readings of every result of a query, at the steps that end now.
func (b *batch) eachSeries(query string, steps int, step time.Duration, found func(model.Metric, []*float64)) {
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
			found(series.Metric, readings)
		}
	})
}

func run[V model.Value](b *batch, query func() (model.Value, promv1.Warnings, promv1.Infos, error), use func(V)) {
	b.group.Go(func() error {
		value, _, _, err := query()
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
