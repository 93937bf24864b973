// Package failover moves a sick replica's clients to a healthy one. A replica that has lost the API server stands aside,
// but only while another replica has not: when all have lost it, an old answer is better than none.
package failover

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/internal/names"
)

const (
	// A watch is silent both when nothing changes and when its packets are dropped, so a replica probes the API server.
	probeInterval = time.Second
	probeTimeout  = 2 * time.Second
	// probeSpacing bounds the extra probes that Confirm asks for.
	probeSpacing = 100 * time.Millisecond
	// lostAfter is how many probes in a row must fail, so that one slow answer moves no one.
	lostAfter = 2
	// catchUpTime is given to the watches after a fault, because one that has just reopened has yet to bring what it missed.
	catchUpTime = 3 * time.Second
)

var errCatchingUp = errors.New("the watches are catching up")

var errStandingAside = errors.New("it has lost the API server, and stands aside for a replica that has not")

// A Monitor follows one replica's contact with the API server.
type Monitor struct {
	app   *app.App
	probe func(context.Context) error
	peers *peers

	// next is the probe that has yet to start, and wake starts it early.
	next     atomic.Pointer[round]
	wake     chan struct{}
	failures atomic.Int32
	// alone says that the replica has lost the API server, and has found no peer to stand aside for.
	alone atomic.Bool
}

type round struct {
	done chan struct{}
	err  error
}

// Start monitors the replica until ctx ends. Each of watches returns an error while a cache is not being kept current.
func Start(ctx context.Context, a *app.App, watches ...func() error) *Monitor {
	probe := func(ctx context.Context) error {
		if err := pingAPIServer(ctx, a); err != nil {
			return err
		}
		for _, current := range watches {
			if err := current(); err != nil {
				return err
			}
		}
		return nil
	}
	return start(ctx, a, probe, newPeers(a))
}

func start(ctx context.Context, a *app.App, probe func(context.Context) error, peers *peers) *Monitor {
	m := &Monitor{app: a, probe: probe, peers: peers, wake: make(chan struct{}, 1)}
	m.next.Store(&round{done: make(chan struct{})})
	a.Metrics.MustRegister(
		flag(names.MetricAPIServerLost, "1 while the replica cannot reach the API server, or its watches are down.", m.lost),
		flag(names.MetricStandingAside, "1 while the replica sends its clients to the other replicas.", a.StandsAside),
	)
	a.ReadyWhen(func() error {
		if a.StandsAside() {
			return errStandingAside
		}
		return nil
	})
	a.Admin.HandleFunc("GET "+pathCurrent, func(w http.ResponseWriter, _ *http.Request) {
		if m.failures.Load() > 0 || a.NotReady() != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	a.Go(func() error { m.run(ctx); return nil })
	a.Go(func() error { peers.follow(ctx); return nil })
	return m
}

func flag(name, help string, set func() bool) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
		if set() {
			return 1
		}
		return 0
	})
}

// pingAPIServer asks over the connection that the watches share. The path covers the API server's own contact with etcd,
// needs no grant, and is exempt from throttling. A refusal still proves that the server is there.
func pingAPIServer(ctx context.Context, a *app.App) error {
	code, err := get(ctx, a.Client.HTTP, a.Client.Core.Get().AbsPath("/livez").URL().String())
	if err == nil && code >= http.StatusInternalServerError {
		return fmt.Errorf("the API server's /livez answers %d", code)
	}
	return err
}

func get(ctx context.Context, client *http.Client, url string) (code int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return 0, err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

// Confirm returns nil if the API server answers a probe that starts after this call, and the watches are open.
func (m *Monitor) Confirm(ctx context.Context) error {
	next := m.next.Load()
	select {
	case m.wake <- struct{}{}:
	default:
	}
	select {
	case <-next.done:
		return next.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Alone reports whether the replica has lost the API server and serves on, because no other replica is better off.
func (m *Monitor) Alone() bool { return m.alone.Load() }

func (m *Monitor) lost() bool { return m.failures.Load() >= lostAfter }

func (m *Monitor) run(ctx context.Context) {
	var lastFailure time.Time
	for ctx.Err() == nil {
		current := m.next.Swap(&round{done: make(chan struct{})})
		deadline, cancel := context.WithTimeout(ctx, probeTimeout)
		current.err = m.probe(deadline)
		cancel()
		catchingUp := current.err == nil && m.app.Clock.Since(lastFailure) < catchUpTime
		if catchingUp {
			current.err = errCatchingUp
		} else if current.err != nil {
			lastFailure = m.app.Clock.Now()
		}
		// Catching up prolongs a loss of contact, and does not turn one slow answer into a loss.
		if ctx.Err() == nil && catchingUp && !m.lost() {
			m.record(ctx, nil)
		} else if ctx.Err() == nil {
			m.record(ctx, current.err)
		}
		close(current.done)
		if current.err != nil {
			// Callers must not hurry the next probe, or a short fault would count twice.
			live.Sleep(ctx, m.app.Clock, probeInterval/2)
			continue
		}
		live.Sleep(ctx, m.app.Clock, probeSpacing)
		live.Sleep(ctx, m.app.Clock, probeInterval-probeSpacing, m.wake)
	}
}

func (m *Monitor) record(ctx context.Context, err error) {
	if err == nil {
		if m.failures.Swap(0) >= lostAfter {
			m.app.Log.Info("back in contact with the API server")
		}
	} else if m.failures.Add(1) == lostAfter {
		m.app.Log.Warn("out of contact with the API server", "error", err)
	}
	aside := m.lost() && m.peers.anyCurrent(ctx)
	m.alone.Store(m.lost() && !aside)
	if aside != m.app.StandsAside() {
		m.app.Log.Info("changed its part among the replicas", "standingAside", aside)
		m.app.Aside.Set(aside)
	}
}
