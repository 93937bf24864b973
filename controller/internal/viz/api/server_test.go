package api

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/viz/metricsapi"
)

func TestAWatchIsRefusedHoweverSpelt(t *testing.T) {
	r := &routes{server: newServer("linkerd", time.Second, func() *config.Setup { return &config.Setup{} }), admit: anyone}
	for query, watch := range map[string]bool{"": false, "watch=0": false, "watch=False": false, "watch=true": true, "watch=1": true, "watch": true} {
		_, err := r.question(httptest.NewRequest(http.MethodGet, "/?"+query, nil), metricsapi.Workloads)
		if watch && !apierrors.IsMethodNotSupported(err) || !watch && err != nil {
			t.Errorf("%q: got %v", query, err)
		}
	}
}
