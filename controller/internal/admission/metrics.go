package admission

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type result string

const (
	allowed   result = "allowed"
	patched   result = "patched"
	refused   result = "refused"
	failed    result = "failed"
	malformed result = "malformed"
)

// Metrics counts and times the reviews of a process's webhooks.
type Metrics struct {
	reviews  *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	m := &Metrics{
		reviews: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "linkerd_admission_reviews_total", Help: "Admission reviews, by webhook and result.",
		}, []string{"webhook", "result"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "linkerd_admission_duration_seconds", Help: "Time from an admission request's headers to its answer.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
		}, []string{"webhook"}),
	}
	registry.MustRegister(m.reviews, m.duration)
	return m
}

// A recorder holds one webhook's series, so that each exists from the start and none is looked up per request.
type recorder struct {
	reviews  map[result]prometheus.Counter
	duration prometheus.Observer
}

func (m *Metrics) recorder(webhook string) recorder {
	r := recorder{reviews: map[result]prometheus.Counter{}, duration: m.duration.WithLabelValues(webhook)}
	for _, outcome := range []result{allowed, patched, refused, failed, malformed} {
		r.reviews[outcome] = m.reviews.WithLabelValues(webhook, string(outcome))
	}
	return r
}

func (r recorder) observe(outcome result, start time.Time) {
	r.reviews[outcome].Inc()
	r.duration.Observe(time.Since(start).Seconds())
}
