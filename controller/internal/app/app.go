// Package app gives every component the same flags, logs, health endpoints, settings and shutdown.
package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/pki"
)

const (
	// ShutdownTimeout bounds how long requests in flight may take once a server stops accepting.
	ShutdownTimeout = 10 * time.Second
	// A client gets this long to send a request and to take the answer; the API server gives up on a webhook sooner.
	exchangeTimeout = 35 * time.Second
	headerTimeout   = 10 * time.Second
	// Longer than the API server keeps an idle connection, so that it is never the server that closes one under a request.
	idleTimeout = 2 * time.Minute
	// maxHeaderBytes is what each slow client can make a server hold.
	maxHeaderBytes = 32 << 10
)

// An App is one running component.
type App struct {
	// Namespace is the control plane's.
	Namespace string
	// Addr is where the component serves its own API.
	Addr string
	// SecondAddr, if set, is a further address of the same API. Only meshtls.Serve listens on it.
	SecondAddr string
	Client     *kube.Client
	Log        *slog.Logger
	Metrics    *prometheus.Registry
	Clock      clock.Clock
	// Admin serves /healthz, /ready and /metrics in plain HTTP.
	Admin *http.ServeMux
	// Draining closes when the component is told to stop. It serves on until its context ends,
	// and should ask clients to reconnect elsewhere.
	Draining <-chan struct{}
	// Peers is the DNS name and admin port of the component's replicas. It is empty where there is only one.
	Peers string
	// Aside holds true while the replica leaves its clients to the others.
	Aside live.Value[bool]

	group *errgroup.Group
	mu    sync.Mutex
	gates []func() error
}

// Go runs task beside the others. An error from any of them stops the component.
func (a *App) Go(task func() error) { a.group.Go(task) }

// StandsAside reports whether the replica leaves its clients to the others.
func (a *App) StandsAside() bool {
	aside, _ := a.Aside.Get()
	return aside
}

// ReadyWhen keeps /ready failing while gate returns an error.
func (a *App) ReadyWhen(gate func() error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.gates = append(a.gates, gate)
}

// Serve runs server on addr until ctx ends, with TLS if the server has a TLSConfig, and with limits on slow clients.
func (a *App) Serve(ctx context.Context, addr string, server *http.Server) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	server.ReadHeaderTimeout, server.IdleTimeout = headerTimeout, idleTimeout
	server.ReadTimeout, server.WriteTimeout = exchangeTimeout, exchangeTimeout
	server.MaxHeaderBytes = cmp.Or(server.MaxHeaderBytes, maxHeaderBytes)
	server.Handler = a.closingWhenDraining(server.Handler)
	server.ConnState = newConnections(maxConnections).track
	server.ErrorLog = slog.NewLogLogger(a.Log.Handler(), slog.LevelWarn)
	a.Log.Info("listening", "addr", listener.Addr().String(), "tls", server.TLSConfig != nil)
	a.Go(func() error {
		var err error
		if server.TLSConfig != nil {
			err = server.ServeTLS(listener, "", "")
		} else {
			err = server.Serve(listener)
		}
		if errors.Is(err, http.ErrServerClosed) {
			return nil
		}
		return err
	})
	a.Go(func() error {
		<-ctx.Done()
		deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), ShutdownTimeout)
		defer cancel()
		if server.Shutdown(deadline) != nil {
			return server.Close()
		}
		return nil
	})
	return nil
}

// closingWhenDraining moves busy clients to another replica between two of their requests. Left on a kept-alive
// connection, one could send a request just as the shutdown closes it, and a POST is not sent again.
func (a *App) closingWhenDraining(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-a.Draining:
			w.Header().Set("Connection", "close")
		default:
			if a.StandsAside() {
				w.Header().Set("Connection", "close")
			}
		}
		next.ServeHTTP(w, r)
	})
}

func (a *App) serveAdmin(ctx context.Context, addr string) error {
	a.Admin.Handle("GET /metrics", promhttp.HandlerFor(a.Metrics, promhttp.HandlerOpts{}))
	a.Admin.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	a.Admin.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if err := a.NotReady(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return a.Serve(ctx, addr, &http.Server{Handler: a.Admin})
}

// NotReady returns why the component is not ready, or nil if it is.
func (a *App) NotReady() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	var reasons []error
	for _, gate := range a.gates {
		reasons = append(reasons, gate())
	}
	return errors.Join(reasons...)
}

// ConfigMap follows a ConfigMap of the control plane.
func ConfigMap[T any](ctx context.Context, a *App, name string, parse func(*corev1.ConfigMap) (T, error)) *live.Value[T] {
	return live.Watch(ctx, a.Log, live.Source{Group: a.Client.Core, Resource: "configmaps", Namespace: a.Namespace, Name: name}, parse)
}

// Secret follows a Secret of the control plane.
func Secret[T any](ctx context.Context, a *App, name string, parse func(*corev1.Secret) (T, error)) *live.Value[T] {
	return live.Watch(ctx, a.Log, live.Source{Group: a.Client.Core, Resource: "secrets", Namespace: a.Namespace, Name: name}, parse)
}

// WatchMesh follows the install's settings.
func (a *App) WatchMesh(ctx context.Context) *live.Value[*config.Mesh] {
	return ConfigMap(ctx, a, names.MeshConfigMap, config.ParseMesh)
}

// WatchSetup follows the copy of the admin's record, which holds the scope and the CA mode.
func (a *App) WatchSetup(ctx context.Context) *live.Value[*config.Setup] {
	return ConfigMap(ctx, a, names.SetupConfigMap, config.ParseSetup)
}

// WatchTrustAnchors follows the mesh's roots, as the PEM text that is stored.
func (a *App) WatchTrustAnchors(ctx context.Context) *live.Value[string] {
	return ConfigMap(ctx, a, names.TrustRootsConfigMap, func(configMap *corev1.ConfigMap) (string, error) {
		anchors := configMap.Data[names.TrustRootsKey]
		if _, err := pki.ParseCerts([]byte(anchors)); err != nil {
			return "", fmt.Errorf("%s: %w", names.TrustRootsKey, err)
		}
		return anchors, nil
	})
}
