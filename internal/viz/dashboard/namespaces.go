package dashboard

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/internal/suggest"
	"example.com/linkerd/internal/viz/metricsapi"
)

// namespacesWindow is long enough for the API to accept it at any usual scrape interval.
const namespacesWindow = 5 * time.Minute

// The sources of a list of namespaces, from the most complete to the least.
const (
	// fromCluster lists every namespace that exists.
	fromCluster = "cluster"
	// fromMetrics lists those in the mesh's scope that have pods.
	fromMetrics = "metrics"
	// fromContext is for a user who may list neither.
	fromContext = "context"
)

type namespaceList struct {
	Items   []string `json:"items"`
	Source  string   `json:"source"`
	Context string   `json:"context,omitempty"`
	// Nearest is the item of which the parameter near may be a misspelling.
	Nearest string `json:"nearest,omitempty"`
}

// namespaces returns the most complete list that the user may have.
func (s Sources) namespaces(r *http.Request) (any, error) {
	list := namespaceList{Items: []string{}, Context: s.ContextNamespace}
	names, source, err := s.listNamespaces(r.Context())
	switch {
	case err == nil:
		list.Items, list.Source = append(list.Items, names...), source
	case apierrors.IsForbidden(err) || apierrors.IsNotFound(err):
		list.Source = fromContext
		if s.ContextNamespace != "" {
			list.Items = append(list.Items, s.ContextNamespace)
		}
	default:
		return nil, err
	}
	slices.Sort(list.Items)
	if near := r.URL.Query().Get("near"); near != "" {
		list.Nearest = suggest.Near(near, list.Items)
	}
	return list, nil
}

func (s Sources) listNamespaces(ctx context.Context) (names []string, source string, err error) {
	if s.Namespaces != nil {
		if names, err = s.Namespaces(ctx); !apierrors.IsForbidden(err) {
			return names, fromCluster, err
		}
	}
	body, err := s.Metrics(ctx, metricsapi.Workloads, metricsapi.Query{Kind: metricsapi.KindNamespace, Window: namespacesWindow})
	if err != nil {
		return nil, "", err
	}
	var stats metricsapi.List[metricsapi.WorkloadStat]
	err = json.Unmarshal(body, &stats)
	for _, stat := range stats.Items {
		names = append(names, stat.Object.Name)
	}
	return names, fromMetrics, err
}
