package cmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/linkerd/charts"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/viz/scrape"
)

func newViz(e *env) *cobra.Command {
	cmd := &cobra.Command{Use: "viz", Short: "See the mesh's traffic, or set up your own Prometheus for it", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(newStat(e), newRoutes(e), newEdges(e), newDashboard(e), newVizAuthz(e), newVizCheck(e),
		printing(e, "scrape-config", "Print the scrape_configs for your own Prometheus", e.forInstall(scrape.Jobs)),
		printing(e, "pod-monitors", "Print the same as PodMonitors, for the Prometheus operator", e.forInstall(scrape.PodMonitors)),
		printing(e, "alert-rules", "Print the alert rules, as a Prometheus rule file", func(context.Context) ([]byte, error) {
			return charts.FS.ReadFile("control-plane/files/alerts.yaml")
		}),
		// Upstream's users will try this first.
		&cobra.Command{Use: "install", Hidden: true, DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error {
			return fmt.Errorf("viz is part of the install: give --viz to both stages, as in '%s', or '%s' if the mesh is installed",
				stage.Command("install --viz", e.namespace), stage.Command("upgrade --viz", e.namespace))
		}},
	)
	cmd.AddCommand(newTap(e), newTop(e))
	return cmd
}

func printing(e *env, use, short string, text func(context.Context) ([]byte, error)) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		out, err := text(cmd.Context())
		if err == nil {
			_, err = e.Out.Write(out)
		}
		return err
	}}
}

// forInstall renders something for the scope and the settings of the installed control plane.
func (e *env) forInstall(render func(*config.Setup, *config.Mesh) ([]byte, error)) func(context.Context) ([]byte, error) {
	return func(ctx context.Context) ([]byte, error) {
		client, err := e.cluster.Connect(ctx)
		if err != nil {
			return nil, err
		}
		setup, err := stored.SetupCopy(ctx, client, e.namespace)
		if err != nil {
			return nil, notInstalled(err)
		}
		mesh, err := stored.Mesh(ctx, client, e.namespace)
		if err != nil {
			return nil, notInstalled(err)
		}
		if mesh.Prometheus.URL == "" {
			e.notef("The install has no --viz --prometheus-url, so only inbound policies that admit anyone let your Prometheus scrape.")
		}
		if mesh.Prometheus.ScrapeInterval.Duration == 0 {
			defaults, err := config.DefaultMesh(e.namespace)
			if err != nil {
				return nil, err
			}
			mesh.Prometheus = defaults.Prometheus
		}
		return render(setup, mesh)
	}
}

// notInstalled adds the next step to a failed read, if what it looked for is missing.
func notInstalled(err error) error {
	if stored.StateOf(err) == stored.Missing {
		return fmt.Errorf("%w; install the control plane first, or pass -l", err)
	}
	return err
}
