package viz

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/internal/components"
	"example.com/linkerd/internal/loopback"
	"example.com/linkerd/internal/viz/dashboard"
)

const headerTimeout = 10 * time.Second

// Page returns the dashboard, on which everything is read as the user. Tabs that ask together share one run of the checks.
func (c *Client) Page(checks func() string) http.Handler {
	var running singleflight.Group
	return dashboard.Handler(dashboard.Sources{
		ControlPlane: c.namespace, Metrics: c.Raw, Tap: c.Tap, Namespaces: c.namespaces, ContextNamespace: c.cluster.DefaultNamespace,
		Policies: pagePolicies{func() policies.Source { return &policies.Live{Client: c.cluster, Plane: c.namespace} }},
		Checks: func(context.Context) ([]byte, error) {
			report, err, _ := running.Do("", func() (any, error) { return []byte(checks()), nil })
			text, _ := report.([]byte)
			return text, err
		},
	})
}

func (c *Client) namespaces(ctx context.Context) (names []string, err error) {
	list, err := c.cluster.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return nil, err
	}
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return names, nil
}

// StockPage returns the pages that Grafana or Prometheus serves, through a port-forward.
func (c *Client) StockPage(ctx context.Context, component components.Component) (http.Handler, error) {
	if _, err := c.readyPod(ctx, component); err != nil {
		return nil, err
	}
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "localhost" },
		Transport: c.tunnel(component),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}, nil
}

// Serve serves a page to this machine alone until ctx ends. It tells listening the address.
func Serve(ctx context.Context, port int, page http.Handler, listening func(addr string)) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback.Addr(port))
	if err != nil {
		return fmt.Errorf("%w; choose another with --port, or any free one with --port 0", err)
	}
	server := &http.Server{Handler: loopback.Guard(page), ReadHeaderTimeout: headerTimeout}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	listening(listener.Addr().String())
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// OpenBrowser asks the desktop to show an address.
func OpenBrowser(address string) error {
	opener := exec.Command("xdg-open", address)
	switch runtime.GOOS {
	case "darwin":
		opener = exec.Command("open", address)
	case "windows":
		opener = exec.Command("rundll32", "url.dll,FileProtocolHandler", address)
	}
	if err := opener.Start(); err != nil {
		return err
	}
	go func() { _ = opener.Wait() }()
	return nil
}
