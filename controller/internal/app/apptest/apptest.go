// Package apptest runs a part of a component inside a unit test.
package apptest

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/app"
)

const timeout = 30 * time.Second

// A Process is an App with no Kubernetes client, on loopback ports.
type Process struct {
	App *app.App
	// Signal starts the drain, as SIGTERM would.
	Signal func()

	stop context.CancelFunc
	log  syncBuffer
}

// Start returns once start has. The process drains from Signal until Stop or the end of the test.
func Start(t testing.TB, clk clock.Clock, start func(context.Context, *app.App) error) *Process {
	t.Helper()
	signalled, signal := context.WithCancel(context.Background())
	p := &Process{}
	p.Signal = func() {
		// One that has not yet counted itself started would stop without draining.
		Eventually(t, "the start to be logged", func() bool { return strings.Contains(p.Log(), "msg=started") })
		signal()
	}
	started, ended := make(chan struct{}), make(chan error, 1)
	options := app.Options{Addr: "127.0.0.1:0", AdminAddr: "127.0.0.1:0", LogLevel: "info", LogFormat: "text", DrainDelay: 1000 * 24 * time.Hour}
	go func() {
		ended <- app.Run(signalled, &p.log, options, func(ctx context.Context, a *app.App) error {
			defer close(started)
			a.Clock, a.Namespace, p.App = clk, "linkerd", a
			stopped, stop := context.WithCancel(ctx)
			p.stop = stop
			a.Go(func() error {
				<-stopped.Done()
				return context.Canceled
			})
			return start(ctx, a)
		})
	}()
	select {
	case <-started:
	case err := <-ended:
		t.Fatalf("the component did not start: %v", err)
	}
	t.Cleanup(func() {
		p.Stop()
		signal()
		if err := <-ended; err != nil {
			t.Errorf("the component failed: %v", err)
		}
		if t.Failed() {
			t.Log(p.Log())
		}
	})
	return p
}

// Stop ends the component's context, as the end of the drain would.
func (p *Process) Stop() { p.stop() }

// Log returns what the component has logged.
func (p *Process) Log() string { return p.log.String() }

// Addr returns the address that the component listened on last.
func (p *Process) Addr() string {
	found := regexp.MustCompile(`msg=listening addr=(\S+)`).FindAllStringSubmatch(p.Log(), -1)
	return found[len(found)-1][1]
}

// Admin returns the status and body of a path of the admin server.
func (p *Process) Admin(path string) (int, string) {
	answer := httptest.NewRecorder()
	p.App.Admin.ServeHTTP(answer, httptest.NewRequestWithContext(context.Background(), http.MethodGet, path, nil))
	return answer.Code, answer.Body.String()
}

// Ready reports whether the readiness probe passes.
func (p *Process) Ready() bool {
	code, _ := p.Admin("/ready")
	return code == http.StatusOK
}

// Eventually fails the test unless condition comes true.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Must returns value, and panics on an error in setting up a test.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
