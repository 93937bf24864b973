package stats

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"example.com/linkerd/internal/viz/metricsapi"
)

// An emptyPrometheus shows each query to a test, and has no results.
type emptyPrometheus struct {
	promv1.API

	see func(query string) error
}

func (p emptyPrometheus) Query(_ context.Context, query string, _ time.Time, _ ...promv1.Option) (model.Value, promv1.Warnings, promv1.Infos, error) {
	return model.Vector{}, nil, nil, p.see(query)
}

func TestKindsAndNamesStayOutOfQueries(t *testing.T) {
	r := &Reader{
		ControlPlane: "linkerd", Clock: clock.RealClock{},
		Pods: func(context.Context, string, string) ([]metav1.PartialObjectMetadata, error) { return nil, nil },
		Prometheus: emptyPrometheus{see: func(query string) error {
			if strings.Contains(query, "typed") || !strings.Contains(query, `control_plane_ns="linkerd"`) {
				return errors.New(query)
			}
			return nil
		}},
	}
	for _, kind := range []string{"typed", metricsapi.KindPod, metricsapi.KindService} {
		q := metricsapi.Query{Namespace: "shop", Kind: kind, Names: []string{"typed"}, Window: time.Minute}
		workloads, workloadsErr := r.Workloads(t.Context(), q)
		routes, routesErr := r.Routes(t.Context(), q)
		edges, edgesErr := r.Edges(t.Context(), q)
		if err := errors.Join(workloadsErr, routesErr, edgesErr); err != nil || workloads == nil || routes == nil || edges == nil {
			t.Errorf("kind %s: want three empty lists, got %#v, %#v, %#v, %v", kind, workloads, routes, edges, err)
		}
	}
}

func TestAddressOf(t *testing.T) {
	for authority, want := range map[string]string{
		"web.shop.svc.cluster.local:80": "shop/web", "db-0.db.shop.svc.example:1": "shop/db", "svc.svc.svc.cluster.local:80": "svc/svc", "example.com:80": "/",
	} {
		if got := addressOf(authority).service; got.Namespace+"/"+got.Name != want {
			t.Errorf("%s: got %+v, want %s", authority, got, want)
		}
	}
}
