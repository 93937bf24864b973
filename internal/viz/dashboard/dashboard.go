// Package dashboard is the web page, with the read-only endpoints that it polls.
// It asks for no credentials: serve it on loopback, behind loopback.Guard.
package dashboard

import (
	"context"
	"embed"
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/internal/version"
	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/tapapi"
)

//go:embed page
var page embed.FS

// With Trusted Types required and no policy, a browser refuses to turn any text into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Sources are what the page shows. All but Metrics read as a user, and are nil where there is none.
type Sources struct {
	ControlPlane string
	// Metrics returns the JSON of a list. NotFound means that the install has no metrics API.
	Metrics func(context.Context, metricsapi.Resource, metricsapi.Query) ([]byte, error)
	// Checks returns the JSON of `linkerd check`.
	Checks func(context.Context) ([]byte, error)
	// Namespaces lists all those of the cluster, and ContextNamespace is that of the user's kubeconfig.
	Namespaces       func(context.Context) ([]string, error)
	ContextNamespace string
	Policies         Policies
	Tap              tapapi.StreamFunc
}

type about struct {
	ControlPlane string `json:"controlPlane"`
	Version      string `json:"version"`
	HasChecks    bool   `json:"hasChecks"`
	HasPolicy    bool   `json:"hasPolicy"`
	HasTap       bool   `json:"hasTap"`
}

// Handler serves the page. It answers only GET and HEAD.
func Handler(sources Sources) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/index.html") })
	mux.HandleFunc("GET /{file}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page"+r.URL.Path) })
	endpoint := func(name string, read func(*http.Request) (any, error)) {
		mux.HandleFunc("GET /api/"+name, func(w http.ResponseWriter, r *http.Request) {
			if body, err := read(r); err != nil {
				metricsapi.WriteError(w, err)
			} else {
				metricsapi.WriteJSON(w, http.StatusOK, body)
			}
		})
	}
	endpoint("about", func(*http.Request) (any, error) {
		return about{sources.ControlPlane, version.String(), sources.Checks != nil, sources.Policies != nil, sources.Tap != nil}, nil
	})
	endpoint("namespaces", sources.namespaces)
	for _, resource := range []metricsapi.Resource{metricsapi.Workloads, metricsapi.Edges, metricsapi.Routes, metricsapi.Authz, metricsapi.Certificates} {
		endpoint(string(resource), func(r *http.Request) (any, error) {
			q, err := metricsapi.ParseQuery(r.URL.Query().Get("namespace"), r.URL.RawQuery)
			if err != nil {
				return nil, apierrors.NewBadRequest(err.Error())
			}
			body, err := sources.Metrics(r.Context(), resource, q)
			return json.RawMessage(body), err
		})
	}
	if sources.Checks != nil {
		endpoint("checks", func(r *http.Request) (any, error) {
			body, err := sources.Checks(r.Context())
			return json.RawMessage(body), err
		})
	}
	if sources.Policies != nil {
		endpoint("policy", sources.policy)
		endpoint("explanation", sources.explanation)
	}
	if sources.Tap != nil {
		mux.HandleFunc("GET /api/tap", sources.live)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}
