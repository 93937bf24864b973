package inspect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/cluster"
)

// Samples holds the series of some metrics, by name.
type Samples map[string]model.Vector

// Sum adds up the series of one metric.
func (s Samples) Sum(metric string) (total float64) {
	for _, sample := range s[metric] {
		total += float64(sample.Value)
	}
	return total
}

// ReadSamples returns the named metrics from a pod's /metrics.
func ReadSamples(ctx context.Context, client *cluster.Client, pod *corev1.Pod, port int32, metrics ...string) (Samples, error) {
	page, err := client.GetFromPod(ctx, pod.Namespace, pod.Name, port, "/metrics")
	if err != nil {
		return nil, err
	}
	samples, err := parseSamples(page, metrics...)
	if err != nil {
		return nil, fmt.Errorf("reading the metrics of pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return samples, nil
}

func parseSamples(page []byte, metrics ...string) (Samples, error) {
	// The parser knows neither the OpenMetrics types nor the repeated families on a proxy's page, so it gets only the samples.
	var wanted bytes.Buffer
	for line := range bytes.Lines(page) {
		if end := bytes.IndexAny(line, "{ "); end > 0 && slices.Contains(metrics, string(line[:end])) {
			wanted.Write(line)
		}
	}
	decoder := expfmt.SampleDecoder{Dec: expfmt.NewDecoder(&wanted, expfmt.NewFormat(expfmt.TypeTextPlain)), Opts: &expfmt.DecodeOptions{}}
	samples := Samples{}
	for {
		var family model.Vector
		if err := decoder.Decode(&family); errors.Is(err, io.EOF) {
			return samples, nil
		} else if err != nil {
			return nil, err
		}
		for _, sample := range family {
			name := string(sample.Metric[model.MetricNameLabel])
			samples[name] = append(samples[name], sample)
		}
	}
}
