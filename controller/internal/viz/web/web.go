// Package web is the linkerd-web component: the dashboard, for those who port-forward to it.
package web

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"example.com/linkerd/controller/internal/app"
	"example.com/linkerd/controller/internal/meshhttp"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/dashboard"
	"example.com/linkerd/internal/viz/metricsapi"
)

// Command returns the web subcommand.
func Command() *cobra.Command {
	component := app.Component{Name: names.Web, Short: "Serve the dashboard on the pod's loopback address", Port: names.WebLocalPort}
	return meshhttp.Command(component, names.Web, func(ctx context.Context, p *meshhttp.Peer) error {
		p.ReadyWhen(p.Certified)
		address, transport := p.Dial(names.API, names.APIMeshPort)
		api := metricsapi.Client{HTTP: &http.Client{Transport: transport}, Server: address, ControlPlane: p.Namespace}
		return p.ServeLocal(ctx, p.Addr, dashboard.Handler(dashboard.Sources{ControlPlane: p.Namespace, Metrics: api.Raw}))
	})
}
