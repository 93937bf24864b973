// Package prometheus reads Prometheus's samples through the metrics API.
package prometheus

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
)

// ScrapeGrace is long enough for Prometheus to find a new pod and to scrape it, at the longest interval.
const ScrapeGrace = 90 * time.Second

// List queries the metrics API, or skips the check if the install has none.
func List[T any](ctx context.Context, s *snapshot.Snapshot, resource metricsapi.Resource, q metricsapi.Query) ([]T, error) {
	if has, err := s.HasViz(); err != nil {
		return nil, err
	} else if !has {
		return nil, finding.Skipf("the install has no --viz")
	}
	client, err := viz.NewClient(s.Client, s.Namespace)
	if err != nil {
		return nil, err
	}
	q.Window = metricsapi.DefaultWindow
	items, err := viz.List[T](ctx, client, resource, q)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, finding.Failf("%v", err).FixedBy(Fix(s)).Retried(finding.RetryBriefly)
	}
	return items, err
}

// Fix returns the command that helps when Prometheus has no samples.
func Fix(s *snapshot.Snapshot) remedy.Command {
	if mesh, err := s.Mesh(); err == nil && mesh.Prometheus.URL != "" {
		return remedy.Linkerd("viz", "scrape-config", "-l", s.Namespace)
	}
	return s.Repair(names.StageControlPlane)
}
