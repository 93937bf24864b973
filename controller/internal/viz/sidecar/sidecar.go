// Package sidecar holds the sidecars of the stock Prometheus and Grafana. Both of those listen on loopback only, so
// their sidecars answer the kubelet's probes for them and carry their queries over mutual TLS.
package sidecar

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/meshhttp"
	"example.com/linkerd/internal/loopback"
	"example.com/linkerd/internal/names"
)

const (
	probeTimeout = 4 * time.Second
	maxQuery     = 1 << 20
)

// GrafanaCommand returns the subcommand that runs beside Grafana.
func GrafanaCommand() *cobra.Command {
	component := app.Component{Name: "grafana-gateway", Short: "Take Grafana's queries to Prometheus", Port: names.PrometheusLocalPort}
	return meshhttp.Command(component, names.Grafana, func(ctx context.Context, p *meshhttp.Peer) error {
		address, transport, err := p.Prometheus()
		if err != nil {
			return err
		}
		queries, err := queryProxy(address, transport, p.Log)
		if err != nil {
			return err
		}
		if err := p.ServeLocal(ctx, p.Addr, queries); err != nil {
			return err
		}
		standBy(ctx, p, local(names.GrafanaLocalPort)+"/api/health")
		return nil
	})
}

// standBy lets the kubelet start the stock container, and ties the pod's readiness to its health.
func standBy(ctx context.Context, p *meshhttp.Peer, healthURL string) {
	p.ReadyWhen(p.Certified)
	p.ReadyWhen(func() error { return call(ctx, http.MethodGet, healthURL) })
	p.Admin.HandleFunc("GET /started", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
}

func local(port int) string { return "http://" + loopback.Addr(port) }

func call(ctx context.Context, method, address string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(io.LimitReader(response.Body, 1024)); response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s: %s", address, response.Status, strings.TrimSpace(string(body)))
	}
	return nil
}

// queryProxy passes on the calls of Prometheus's API that only read series, and no other.
func queryProxy(address string, transport http.RoundTripper, log *slog.Logger) (http.Handler, error) {
	target, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	mux := http.NewServeMux()
	for path := range strings.FieldsSeq("query query_range query_exemplars series labels label/{name}/values metadata rules status/buildinfo") {
		mux.Handle("/api/v1/"+path, http.MaxBytesHandler(proxy, maxQuery))
	}
	return mux, nil
}
