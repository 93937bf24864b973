package cmd

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/check"
	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/components"
	"example.com/linkerd/internal/viz/metricsapi"
)

const dashboardPort = 50750

type dashboardFlags struct {
	port            uint16
	namespace, show string
	open            bool
}

func newDashboard(e *env) *cobra.Command {
	var f dashboardFlags
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Open a page with the install's checks, certificates, workloads and traffic",
		Long: `Open a page with the install's checks, certificates, workloads and traffic.
Each workload and each edge has a page of its own, with its routes, its policy, what it refuses and its live requests.
It is served to this machine only, until you interrupt the command, and shows what you may read.`,
		Example: `  linkerd dashboard
  linkerd dashboard -n shop
  linkerd dashboard --show grafana`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), e) },
	}
	flags := cmd.Flags()
	flags.Uint16VarP(&f.port, "port", "p", dashboardPort, "the local port; 0 takes a free one")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the namespace to show first (default: all)")
	flags.StringVar(&f.show, "show", "linkerd", "linkerd, grafana or prometheus; url is linkerd with --open=false")
	flags.BoolVar(&f.open, "open", true, "open a browser")
	return cmd
}

func (f *dashboardFlags) run(ctx context.Context, e *env) error {
	if err := (metricsapi.Query{Namespace: f.namespace, Window: metricsapi.DefaultWindow}).Validate(); err != nil {
		return err
	}
	page, err := f.page(ctx, e)
	if err != nil {
		return err
	}
	return viz.Serve(ctx, int(f.port), page, func(addr string) {
		address := url.URL{Scheme: "http", Host: addr, Path: "/"}
		if f.namespace != "" {
			address.RawQuery = "namespace=" + f.namespace
		}
		fmt.Fprintln(e.Out, address.String())
		e.notef("Serving until you press Ctrl-C.")
		if f.open && f.show != "url" {
			if err := viz.OpenBrowser(address.String()); err != nil {
				e.notef("Open that address yourself, as no browser could be started: %v", err)
			}
		}
	})
}

func (f *dashboardFlags) page(ctx context.Context, e *env) (http.Handler, error) {
	component, _ := components.Find(f.show)
	if !component.Stock && f.show != "linkerd" && f.show != "url" {
		return nil, fmt.Errorf("--show %q: use linkerd, grafana, prometheus or url", f.show)
	}
	connection, err := e.cluster.Connect(ctx)
	if err != nil {
		return nil, err
	}
	client, err := viz.NewClient(connection, e.namespace)
	if err != nil {
		return nil, err
	}
	if component.Stock {
		return client.StockPage(ctx, component)
	}
	return client.Page(func() string {
		return check.Run(ctx, e.cluster, check.Options{Namespace: e.namespace, CNINamespace: e.cniNamespace}).JSON()
	}), nil
}
