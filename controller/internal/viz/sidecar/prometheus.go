package sidecar

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/live"
	"example.com/linkerd/controller/internal/meshhttp"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/scrape"
)

// The paths that the chart gives to Prometheus.
const (
	configFile = "/etc/linkerd/config/prometheus.yml"
	ruleFile   = "/etc/linkerd/rules/alerts.yaml"
)

const reloadRetry = time.Second

// PrometheusCommand returns the subcommand that runs beside Prometheus.
func PrometheusCommand() *cobra.Command {
	component := app.Component{Name: "prometheus-gateway", Short: "Configure Prometheus for the scope, and let its clients in", Port: names.PrometheusMeshPort}
	return meshhttp.Command(component, names.Prometheus, func(ctx context.Context, p *meshhttp.Peer) error {
		c := &configurer{Peer: p, setup: p.WatchSetup(ctx)}
		if _, err := c.setup.Wait(ctx); err != nil {
			return err
		}
		if err := c.write(); err != nil {
			return err
		}
		p.Go(func() error { return c.follow(ctx) })
		queries, err := queryProxy(local(names.PrometheusLocalPort), http.DefaultTransport, p.Log)
		if err != nil {
			return err
		}
		standBy(ctx, p, local(names.PrometheusLocalPort)+"/-/ready")
		return p.ServeToGuests(ctx, queries, c.clients, names.API, names.Grafana)
	})
}

// clients returns the mesh identities of prometheus.clients.
func (c *configurer) clients() (identities []string) {
	settings := c.Settings()
	for _, client := range settings.Prometheus.Clients {
		account, namespace := config.SplitClient(client)
		identities = append(identities, names.MeshIdentity(account, namespace, c.Namespace, settings.IdentityTrustDomain))
	}
	return identities
}

// A configurer keeps Prometheus's configuration in step with the scope, which the admin can change without the owner.
type configurer struct {
	*meshhttp.Peer

	setup   *live.Value[*config.Setup]
	written []byte
	// unread says that Prometheus may not have read what was written.
	unread bool
}

func (c *configurer) write() error {
	setup, _ := c.setup.Get()
	text, err := scrape.Config(setup, c.Settings(), ruleFile)
	if err != nil || bytes.Equal(text, c.written) {
		return err
	}
	// Prometheus must never read half a file.
	if err := os.WriteFile(configFile+".new", text, 0o644); err != nil {
		return err
	}
	c.written, c.unread = text, true
	return os.Rename(configFile+".new", configFile)
}

func (c *configurer) follow(ctx context.Context) error {
	for ctx.Err() == nil {
		setupChanged, meshChanged := c.setup.Changed(), c.Mesh.Changed()
		if err := c.write(); err != nil {
			return err
		}
		wait := time.Hour
		if c.unread {
			err := call(ctx, http.MethodPost, local(names.PrometheusLocalPort)+"/-/reload")
			if c.unread = err != nil; c.unread {
				wait = reloadRetry
			}
			// It refuses connections until it has started.
			if err != nil && !errors.Is(err, syscall.ECONNREFUSED) {
				c.Log.Warn("Prometheus has not reloaded its configuration; retrying", "error", err)
			}
		}
		live.Sleep(ctx, c.Clock, wait, setupChanged, meshChanged)
	}
	return nil
}
