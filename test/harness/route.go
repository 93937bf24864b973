package harness

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection:
    proxyProtocol: HTTPConnect
    transport: {uds: {udsName: %q}}
`

// router stands in for the pod network where there is no node. The API server asks it, by HTTP
// CONNECT, for a Service's address, and it connects to a loopback port instead.
type router struct {
	cluster *Cluster

	mu     sync.Mutex
	routes []*route
}

type route struct {
	service types.NamespacedName
	addr    string
	// removed ends the route's open connections.
	removed context.Context
}

// Route sends the API server's connections to a Service, on any port, to a loopback address
// instead, so that a webhook works with its manifests unchanged. Several routes for one Service
// take turns, like replicas. A route lasts until remove is called or the test ends.
// A Service with no route refuses connections.
func (c *Cluster) Route(t testing.TB, namespace, service, addr string) (remove func()) {
	t.Helper()
	if c.router == nil {
		t.Fatal("Route is for the API-server tier: on a node, Services lead to pods")
	}
	removed, cancel := context.WithCancel(context.Background())
	added := &route{service: types.NamespacedName{Namespace: namespace, Name: service}, addr: addr, removed: removed}
	r := c.router
	r.mu.Lock()
	defer r.mu.Unlock()
	r.routes = append(r.routes, added)
	remove = func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.routes = slices.DeleteFunc(r.routes, func(other *route) bool { return other == added })
		cancel()
	}
	t.Cleanup(remove)
	return remove
}

// startRouter returns the path of the API server's egress configuration.
func (c *Cluster) startRouter() (string, error) {
	socket := c.path("egress.sock")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return "", err
	}
	c.router = &router{cluster: c}
	server := &http.Server{Handler: c.router, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	c.onClose(func() { _ = server.Close() })
	return c.path("egress.yaml"), c.writeFiles(map[string]string{"egress.yaml": fmt.Sprintf(egressConfig, socket)})
}

func (r *router) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	backend, removed, err := r.dial(request.Context(), request.RequestURI)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer backend.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	defer context.AfterFunc(removed, func() { _ = backend.Close() })()

	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(backend, buffered)
		_ = backend.Close()
	}()
	_, _ = io.Copy(client, backend)
}

func (r *router) dial(ctx context.Context, target string) (net.Conn, context.Context, error) {
	host, _, err := net.SplitHostPort(target)
	if err != nil {
		return nil, nil, err
	}
	// A webhook may name a loopback URL in place of a Service.
	candidates := []*route{{addr: target, removed: context.Background()}}
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		if candidates, err = r.routesTo(ctx, host); err != nil {
			return nil, nil, err
		}
	}
	for _, candidate := range candidates {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", candidate.addr); err == nil {
			return conn, candidate.removed, nil
		}
	}
	return nil, nil, fmt.Errorf("nothing answers for %s", target)
}

// routesTo lists the routes of the Service with a cluster IP, and sends the first to the back of the queue.
func (r *router) routesTo(ctx context.Context, clusterIP string) ([]*route, error) {
	services, err := r.cluster.own.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var name types.NamespacedName
	for _, service := range services.Items {
		if service.Spec.ClusterIP == clusterIP {
			name = types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	matching := slices.DeleteFunc(slices.Clone(r.routes), func(other *route) bool { return other.service != name })
	if len(matching) > 0 {
		r.routes = append(slices.DeleteFunc(r.routes, func(other *route) bool { return other == matching[0] }), matching[0])
	}
	return matching, nil
}
