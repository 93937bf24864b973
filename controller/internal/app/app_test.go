package app_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/app/apptest"
	"example.com/linkerd/controller/internal/live"
)

func options() app.Options {
	return app.Options{AdminAddr: "127.0.0.1:0", LogLevel: "info", LogFormat: "json", DrainDelay: time.Hour}
}

func TestReadinessFollowsGatesAndSignal(t *testing.T) {
	var gate live.Value[bool]
	gate.Fail(errors.New("the cache is cold"))
	p := apptest.Start(t, clock.RealClock{}, func(_ context.Context, a *app.App) error {
		a.ReadyWhen(gate.Err)
		return nil
	})
	if code, body := p.Admin("/ready"); code != http.StatusServiceUnavailable || !strings.Contains(body, "the cache is cold") {
		t.Errorf("/ready = %d %q, want the gate's reason", code, body)
	}
	gate.Set(true)
	apptest.Eventually(t, "readiness", p.Ready)

	p.Signal()
	if code, body := p.Admin("/ready"); code != http.StatusServiceUnavailable || !strings.Contains(body, "shutting down") {
		t.Errorf("/ready = %d %q while draining", code, body)
	}
	if code, _ := p.Admin("/healthz"); code != http.StatusOK {
		t.Errorf("/healthz = %d while draining; the kubelet would kill the pod", code)
	}
}

func TestServesUntilTheDrainIsOver(t *testing.T) {
	clk := clocktesting.NewFakeClock(time.Now())
	signalled, signal := context.WithCancel(t.Context())
	contexts, ended := make(chan context.Context, 1), make(chan error, 1)
	logs, logWriter := io.Pipe()
	go func() {
		ended <- app.Run(signalled, logWriter, options(), func(ctx context.Context, a *app.App) error {
			a.Clock = clk
			contexts <- ctx
			return nil
		})
	}()
	for line := make([]byte, 1024); !strings.Contains(string(line), `"msg":"started"`); {
		apptest.Must(logs.Read(line))
	}
	go func() { _, _ = io.Copy(io.Discard, logs) }()
	defer logWriter.Close()

	signal()
	apptest.Eventually(t, "the drain", clk.HasWaiters)
	if ctx := <-contexts; ctx.Err() != nil {
		t.Fatal("the component stopped before its drain delay")
	}
	clk.Step(time.Hour)
	if err := <-ended; err != nil {
		t.Errorf("Run = %v after a signal", err)
	}
}

func TestSignalWhileStartingSkipsTheDrain(t *testing.T) {
	signalled, signal := context.WithCancel(t.Context())
	err := app.Run(signalled, io.Discard, options(), func(ctx context.Context, _ *app.App) error {
		signal()
		<-ctx.Done()
		return ctx.Err()
	})
	if err != nil {
		t.Errorf("Run = %v", err)
	}
}

func TestFailedTaskStopsTheComponent(t *testing.T) {
	fault := errors.New("fault")
	err := app.Run(t.Context(), io.Discard, options(), func(_ context.Context, a *app.App) error {
		a.Go(func() error { return fault })
		return nil
	})
	if !errors.Is(err, fault) {
		t.Errorf("Run = %v, want the task's error", err)
	}
}

func TestRequestInFlightSurvivesShutdown(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	p := apptest.Start(t, clock.RealClock{}, func(ctx context.Context, a *app.App) error {
		return a.Serve(ctx, a.Addr, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			close(entered)
			<-release
			w.WriteHeader(http.StatusAccepted)
		})})
	})
	codes := make(chan int, 1)
	go func() {
		defer close(codes)
		if answer, err := http.Get("http://" + p.Addr()); err == nil {
			codes <- answer.StatusCode
			_ = answer.Body.Close()
		}
	}()
	<-entered
	p.Stop()
	apptest.Eventually(t, "the port to close", func() bool {
		conn, err := net.Dial("tcp", p.Addr())
		return err != nil || conn.Close() != nil
	})
	close(release)
	if code := <-codes; code != http.StatusAccepted {
		t.Errorf("the request ended with %d", code)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for want, change := range map[string]func(*app.Options){
		`--log-level "loud"`: func(o *app.Options) { o.LogLevel = "loud" },
		`--log-format "xml"`: func(o *app.Options) { o.LogFormat = "xml" },
		"missing port":       func(o *app.Options) { o.AdminAddr = "127.0.0.1" },
	} {
		o := options()
		change(&o)
		if err := app.Run(t.Context(), io.Discard, o, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Run = %v, want %s", err, want)
		}
	}
}

func TestDrainingMovesClientsOffTheirConnections(t *testing.T) {
	p := apptest.Start(t, clock.RealClock{}, func(ctx context.Context, a *app.App) error {
		return a.Serve(ctx, a.Addr, &http.Server{Handler: http.NotFoundHandler()})
	})
	toldToClose := func() bool {
		answer, err := http.Get("http://" + p.Addr())
		if err != nil {
			t.Fatal(err)
		}
		defer answer.Body.Close()
		return answer.Close
	}
	if toldToClose() {
		t.Error("a running server does not keep connections alive")
	}
	p.Signal()
	if !toldToClose() {
		t.Error("a draining server keeps connections alive")
	}
}
