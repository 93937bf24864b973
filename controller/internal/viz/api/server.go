package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/controller/internal/apiext"
	"example.com/linkerd/controller/internal/viz/stats"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
)

const (
	// answerTimeout is shorter than the CLI's, so that the user hears the cause.
	answerTimeout = 25 * time.Second
	// maxInFlight bounds the memory that lists of pods and series can take. Further questions wait.
	maxInFlight = 4
)

// An admitter says whether a request's caller may list a resource in a namespace, or with no resource, ask what there is.
type admitter func(r *http.Request, resource metricsapi.Resource, namespace string) error

// anyone admits the callers of a listener that has already vetted them.
func anyone(*http.Request, metricsapi.Resource, string) error { return nil }

type server struct {
	namespace      string
	version        schema.GroupVersion
	scrapeInterval time.Duration
	setup          func() *config.Setup
	reader         *stats.Reader
	slots          chan struct{}
}

func newServer(namespace string, scrapeInterval time.Duration, setup func() *config.Setup) *server {
	return &server{
		namespace: namespace, version: schema.GroupVersion{Group: names.MetricsGroup(namespace), Version: names.MetricsVersion},
		scrapeInterval: scrapeInterval, setup: setup, slots: make(chan struct{}, maxInFlight),
	}
}

// routes are the paths of one listener.
type routes struct {
	*server

	mux       *http.ServeMux
	admit     admitter
	resources []metav1.APIResource
}

func (s *server) handler(admit admitter) http.Handler {
	r := &routes{server: s, mux: http.NewServeMux(), admit: admit}
	serve(r, metricsapi.Workloads, "WorkloadStat", s.reader.Workloads)
	serve(r, metricsapi.Routes, "RouteStat", s.reader.Routes)
	serve(r, metricsapi.Edges, "EdgeStat", s.reader.Edges)
	serve(r, metricsapi.Authz, "AuthzStat", s.reader.Authz)
	serve(r, metricsapi.Certificates, "CertificateStat", s.reader.Certificates)

	apiext.Describe(r.mux, s.version, r.resources, func(request *http.Request) error { return admit(request, "", "") })
	return r.mux
}

func serve[T any](r *routes, resource metricsapi.Resource, kind string, read func(context.Context, metricsapi.Query) ([]T, error)) {
	r.resources = append(r.resources, metav1.APIResource{Name: string(resource), Kind: kind, Namespaced: true, Verbs: []string{"list"}})
	list := func(request *http.Request) ([]T, error) {
		q, err := r.question(request, resource)
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(request.Context(), answerTimeout)
		defer cancel()
		select {
		case r.slots <- struct{}{}:
			defer func() { <-r.slots }()
		case <-ctx.Done():
			return nil, apierrors.NewTooManyRequests("the metrics API is busy with other questions; try again", 0)
		}
		return read(ctx, q)
	}
	for _, scope := range []string{"/", "/namespaces/{namespace}/"} {
		r.mux.HandleFunc("GET "+metricsapi.Root(r.namespace)+scope+string(resource), func(w http.ResponseWriter, request *http.Request) {
			items, err := list(request)
			if err != nil {
				metricsapi.WriteError(w, err)
				return
			}
			metricsapi.WriteJSON(w, http.StatusOK, metricsapi.List[T]{TypeMeta: metav1.TypeMeta{APIVersion: r.version.String(), Kind: kind + "List"}, Items: items})
		})
	}
}

// question returns what a request asks, if its caller may ask it and it has an answer.
func (r *routes) question(request *http.Request, resource metricsapi.Resource) (metricsapi.Query, error) {
	namespace := request.PathValue("namespace")
	if err := r.admit(request, resource, namespace); err != nil {
		return metricsapi.Query{}, err
	}
	q, err := metricsapi.ParseQuery(namespace, request.URL.RawQuery)
	switch setup := r.setup(); {
	case err != nil:
		return q, apierrors.NewBadRequest(err.Error())
	case isWatch(request):
		return q, apierrors.NewMethodNotSupported(r.version.WithResource(string(resource)).GroupResource(), "watch")
	case namespace != "" && setup.Scope != config.ScopeCluster && !setup.Covers(namespace):
		return q, apierrors.NewBadRequest(fmt.Sprintf("namespace %q is not in this mesh, which covers %s", namespace, strings.Join(setup.DataPlaneNamespaces, ", ")))
	case q.Window < 2*r.scrapeInterval:
		return q, apierrors.NewBadRequest(fmt.Sprintf("a time window of %s holds too few samples, as proxies are scraped every %s; use %s or more",
			q.Window, r.scrapeInterval, 2*r.scrapeInterval))
	case unanswerable(resource, q) != "":
		return q, apierrors.NewBadRequest(unanswerable(resource, q))
	}
	return q, nil
}

// unanswerable says which part of a query a resource would otherwise have to ignore, or returns "".
func unanswerable(resource metricsapi.Resource, q metricsapi.Query) string {
	switch hasCallers := resource == metricsapi.Workloads || resource == metricsapi.Routes; {
	case q.Kind == metricsapi.KindService && !hasCallers:
		return "a Service has only traffic and routes; for anything else, name its workload"
	case q.To != nil && !hasCallers:
		return "only workloadstats and routestats take the parameter to"
	case q.From != nil && resource != metricsapi.Workloads, q.Owner != nil && resource != metricsapi.Workloads:
		return "only workloadstats take the parameters from and owner"
	case q.RefusedOnly && resource != metricsapi.Authz:
		return "only authzstats take the parameter refused"
	}
	return ""
}

// isWatch reads the parameter as the API server did when it authorized the request: watch=1 is a watch too.
func isWatch(request *http.Request) (watch bool) {
	values := request.URL.Query()["watch"]
	return runtime.Convert_Slice_string_To_bool(&values, &watch, nil) == nil && watch
}
