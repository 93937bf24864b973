package failover

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/names"
)

const (
	// pathCurrent answers 200 on the admin port while a replica is ready and its last probe of the API server succeeded.
	pathCurrent = "/current"

	peerInterval = 2 * time.Second
	peerTimeout  = 2 * time.Second
)

// peers are the ready replicas of a component, which may include this one. They are found by DNS, which needs no API server.
type peers struct {
	app *app.App
	// find returns the addresses of their admin ports.
	find      func(context.Context) ([]string, error)
	client    *http.Client
	reachable *prometheus.GaugeVec

	mu    sync.Mutex
	addrs []string
}

func newPeers(a *app.App) *peers {
	p := &peers{
		app: a, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: peerTimeout},
		reachable: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: names.MetricPeerReachable, Help: "Whether a ready replica of the same component answers this one.",
		}, []string{"address"}),
	}
	a.Metrics.MustRegister(p.reachable)
	if host, port, err := net.SplitHostPort(a.Peers); err == nil {
		p.find = func(ctx context.Context) ([]string, error) {
			addrs, err := net.DefaultResolver.LookupHost(ctx, host)
			for i := range addrs {
				addrs[i] = net.JoinHostPort(addrs[i], port)
			}
			return addrs, err
		}
	}
	return p
}

// follow keeps the list of peers, and the metric from which check learns of a replica that pods cannot reach.
func (p *peers) follow(ctx context.Context) {
	for p.find != nil && ctx.Err() == nil {
		deadline, cancel := context.WithTimeout(ctx, peerTimeout)
		// While DNS is failing, the last list stands.
		if found, err := p.find(deadline); err == nil {
			p.replace(found)
		}
		cancel()
		for addr, code := range p.ask(ctx) {
			p.reachable.WithLabelValues(addr).Set(float64(min(code, 1)))
		}
		live.Sleep(ctx, p.app.Clock, peerInterval)
	}
}

func (p *peers) replace(found []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, addr := range p.addrs {
		if !slices.Contains(found, addr) {
			p.reachable.DeleteLabelValues(addr)
		}
	}
	p.addrs = found
}

// ask returns each peer's answer as it comes: an HTTP status, or zero for none.
func (p *peers) ask(ctx context.Context) func(yield func(addr string, code int) bool) {
	p.mu.Lock()
	addrs := p.addrs
	p.mu.Unlock()
	type answer struct {
		addr string
		code int
	}
	answers := make(chan answer, len(addrs))
	for _, addr := range addrs {
		go func() {
			code, _ := get(ctx, p.client, "http://"+addr+pathCurrent)
			answers <- answer{addr, code}
		}()
	}
	return func(yield func(string, int) bool) {
		for range addrs {
			if next := <-answers; !yield(next.addr, next.code) {
				return
			}
		}
	}
}

func (p *peers) anyCurrent(ctx context.Context) bool {
	for _, code := range p.ask(ctx) {
		if code == http.StatusOK {
			return true
		}
	}
	return false
}
