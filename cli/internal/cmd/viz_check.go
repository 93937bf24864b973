package cmd

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
)

func newVizCheck(e *env) *cobra.Command {
	f := &checkFlags{}
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Run only those checks of 'linkerd check' that metrics depend on",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// The checks skip what is not installed, which here must not pass. They report any other trouble themselves.
			if client, err := e.cluster.Connect(cmd.Context()); err == nil {
				if mesh, err := stored.Mesh(cmd.Context(), client, e.namespace); err == nil && mesh.Prometheus.ScrapeInterval.Duration == 0 {
					return fmt.Errorf("the install has no metrics: give --viz to both stages, as in '%s'", stage.Command("upgrade --viz", e.namespace))
				}
			}
			f.IDs = []string{"api-extension", "metrics-api"}
			if f.proxy || f.DataPlaneNamespace != "" {
				f.IDs = append(f.IDs, "data-plane-metrics")
			}
			return f.run(cmd, e)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.output, "output", "o", "table", "table, short (only what needs attention) or json")
	flags.DurationVar(&f.Wait, "wait", 5*time.Minute, "how long to retry failures that time may fix, such as a pod that is starting")
	flags.BoolVar(&f.proxy, "proxy", false, "also check that Prometheus scrapes the proxies")
	flags.StringVarP(&f.DataPlaneNamespace, "namespace", "n", "", "as --proxy, for the proxies of this namespace only")
	return cmd
}
