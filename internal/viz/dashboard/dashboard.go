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
)

//go:embed page
var page embed.FS

// With Trusted Types required and no policy, a browser refuses to turn any text into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Sources are what the page shows.
type Sources struct {
	ControlPlane string
	// Metrics returns the JSON of a list. NotFound means that the install has no metrics API.
	Metrics func(context.Context, metricsapi.Resource, metricsapi.Query) ([]byte, error)
	// Checks returns the JSON of `linkerd check`. It is nil where there is no user to run them as.
	Checks func(context.Context) ([]byte, error)
}

type about struct {
	ControlPlane string `json:"controlPlane"`
	Version      string `json:"version"`
	HasChecks    bool   `json:"hasChecks"`
}

// Handler serves the page. It answers only GET and HEAD.
func Handler(sources Sources) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/index.html") })
	mux.HandleFunc("GET /{file}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page"+r.URL.Path) })
	endpoint := func(name string, read func(*http.Request) ([]byte, error)) {
		mux.HandleFunc("GET /api/"+name, func(w http.ResponseWriter, r *http.Request) {
			if body, err := read(r); err != nil {
				metricsapi.WriteError(w, err)
			} else {
				metricsapi.WriteJSON(w, http.StatusOK, json.RawMessage(body))
			}
		})
	}
	endpoint("about", func(*http.Request) ([]byte, error) {
		return json.Marshal(about{sources.ControlPlane, version.String(), sources.Checks != nil})
	})
	if sources.Checks != nil {
		endpoint("checks", func(r *http.Request) ([]byte, error) { return sources.Checks(r.Context()) })
	}
	for _, resource := range []metricsapi.Resource{metricsapi.Workloads, metricsapi.Edges, metricsapi.Certificates} {
		endpoint(string(resource), func(r *http.Request) ([]byte, error) {
			q, err := metricsapi.ParseQuery(r.URL.Query().Get("namespace"), r.URL.RawQuery)
			if err != nil {
				return nil, apierrors.NewBadRequest(err.Error())
			}
			return sources.Metrics(r.Context(), resource, q)
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}
