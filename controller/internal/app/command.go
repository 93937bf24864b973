package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"example.com/linkerd/controller/internal/kube"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

// A Component is a subcommand of linkerd-controller that runs in the cluster.
type Component struct {
	Name, Short string
	// Port is the default port of its own API.
	Port int
	// GCPercent, if set, stands in for a GOGC that the environment lacks.
	GCPercent int
	// Start sets the component going with App.Go and App.Serve, and returns. It may wait for what it needs:
	// until it returns the component is alive but not ready.
	Start func(context.Context, *App) error
}

// Options are the settings of a process.
type Options struct {
	Addr, AdminAddr, Peers string
	LogLevel, LogFormat    string
	// DrainDelay is how long to keep serving after a signal, while the cluster stops sending traffic here.
	DrainDelay time.Duration
}

// Command returns the component's subcommand.
func (c Component) Command() *cobra.Command {
	var options Options
	var kubeconfig, namespace string
	cmd := &cobra.Command{
		Use:   c.Name,
		Short: c.Short,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if namespace == "" {
				return errors.New("the control plane's namespace is unknown; set --namespace or POD_NAMESPACE")
			}
			if c.GCPercent != 0 && os.Getenv("GOGC") == "" {
				debug.SetGCPercent(c.GCPercent)
			}
			restConfig, err := kube.FindConfig(kubeconfig)
			if err != nil {
				return err
			}
			restConfig.UserAgent = names.Workload(c.Name) + "/" + version.String()
			client, err := kube.New(restConfig)
			if err != nil {
				return err
			}
			return Run(cmd.Context(), cmd.ErrOrStderr(), options, func(ctx context.Context, a *App) error {
				klog.SetSlogLogger(a.Log)
				a.Client, a.Namespace = client, namespace
				return c.Start(ctx, a)
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig to use outside a cluster")
	flags.StringVar(&namespace, "namespace", os.Getenv("POD_NAMESPACE"), "the control plane's namespace")
	flags.StringVar(&options.Addr, "addr", fmt.Sprint(":", c.Port), "address of the component's API")
	flags.StringVar(&options.AdminAddr, "admin-addr", fmt.Sprint(":", names.AdminPort), "address of /healthz, /ready and /metrics")
	flags.StringVar(&options.Peers, "peers", "", "DNS name and admin port of the component's replicas, if it has several")
	flags.StringVar(&options.LogLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&options.LogFormat, "log-format", "text", "text or json")
	flags.DurationVar(&options.DrainDelay, "drain-delay", 0, "how long to keep serving after SIGTERM")
	return cmd
}

// Run starts a component and returns when it has stopped: after signalled ends and the drain is over, or at its first error.
func Run(signalled context.Context, logs io.Writer, options Options, start func(context.Context, *App) error) error {
	log, err := newLogger(logs, options)
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(context.WithoutCancel(signalled))
	defer stop()
	group, ctx := errgroup.WithContext(running)
	a := &App{
		Addr: options.Addr, Peers: options.Peers, Log: log, Metrics: prometheus.NewRegistry(), Clock: clock.RealClock{},
		Admin: http.NewServeMux(), Draining: signalled.Done(), group: group,
	}
	a.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	var started atomic.Bool
	a.ReadyWhen(func() error {
		switch {
		case signalled.Err() != nil:
			return errors.New("shutting down")
		case !started.Load():
			return errors.New("starting; the log says what it waits for")
		}
		return nil
	})
	if err := a.serveAdmin(ctx, options.AdminAddr); err != nil {
		return err
	}
	a.Go(func() error {
		if err := start(ctx, a); err != nil {
			return err
		}
		started.Store(true)
		log.Info("started", "version", version.String())
		return nil
	})
	a.Go(func() error {
		defer stop()
		select {
		case <-signalled.Done():
		case <-ctx.Done():
			return nil
		}
		if started.Load() {
			log.Info("draining", "delay", options.DrainDelay)
			select {
			case <-a.Clock.After(options.DrainDelay):
			case <-ctx.Done():
			}
		}
		return nil
	})
	if err := group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func newLogger(w io.Writer, options Options) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(options.LogLevel)); err != nil {
		return nil, fmt.Errorf("--log-level %q: use debug, info, warn or error", options.LogLevel)
	}
	handlerOptions := &slog.HandlerOptions{Level: level}
	switch options.LogFormat {
	case "text":
		return slog.New(slog.NewTextHandler(w, handlerOptions)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, handlerOptions)), nil
	}
	return nil, fmt.Errorf("--log-format %q: use text or json", options.LogFormat)
}
