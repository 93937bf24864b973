package apiext

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/meshhttp"
	"example.com/linkerd/controller/internal/servingcert"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
)

// An Extension is a component's listener for the API server.
type Extension struct {
	Component, Addr string
	// Registered reports whether a setup stage has an APIService for it.
	Registered func(*config.Setup) bool
}

// Serve runs the listener until ctx ends. The handler must put each request to the Gatekeeper. setup must hold a record.
func (e Extension) Serve(ctx context.Context, p *meshhttp.Peer, setup *live.Value[*config.Setup], handler func(*Gatekeeper) http.Handler) error {
	tlsConfig, err := servingcert.Start(ctx, p.App, names.Workload(e.Component), p.Mesh, setup)
	if err != nil {
		return err
	}
	// webhook.clientCA is for the API server's other client certificate. This one is judged at each request.
	tlsConfig.VerifyConnection = nil
	callers := newGatekeeper(ctx, p.App)
	// A replica that has lost its grant with a narrowed scope has no APIService to be ready for.
	p.ReadyWhen(func() error {
		if current, _ := setup.Get(); !e.Registered(current) {
			return nil
		}
		return callers.ready()
	})
	// The API server sends a header for each of the caller's groups.
	return p.Serve(ctx, e.Addr, &http.Server{Handler: handler(callers), TLSConfig: tlsConfig, MaxHeaderBytes: 256 << 10})
}

type emptyOpenAPI struct {
	Swagger string   `json:"swagger,omitempty"`
	Paths   struct{} `json:"paths"`
}

// Describe adds the discovery documents of an API to mux, for the requests that admit lets through.
func Describe(mux *http.ServeMux, api schema.GroupVersion, resources []metav1.APIResource, admit func(*http.Request) error) {
	version := metav1.GroupVersionForDiscovery{GroupVersion: api.String(), Version: api.Version}
	for path, document := range map[string]any{
		"/apis/" + api.Group: metav1.APIGroup{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroup"},
			Name:     api.Group, Versions: []metav1.GroupVersionForDiscovery{version}, PreferredVersion: version,
		},
		"/apis/" + api.String(): metav1.APIResourceList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: api.String(), APIResources: resources,
		},
		// The API server logs an error every minute for an extension that has no OpenAPI documents, though they may be empty.
		"/openapi/v2": emptyOpenAPI{Swagger: "2.0"},
		"/openapi/v3": emptyOpenAPI{},
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, request *http.Request) {
			if err := admit(request); err != nil {
				metricsapi.WriteError(w, err)
				return
			}
			metricsapi.WriteJSON(w, http.StatusOK, document)
		})
	}
}
