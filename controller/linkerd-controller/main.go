// Command linkerd-controller runs one component of the control plane.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"example.com/linkerd/controller/internal/destination"
	"example.com/linkerd/controller/internal/identity"
	"example.com/linkerd/controller/internal/injector"
	"example.com/linkerd/controller/internal/podmutator"
	"example.com/linkerd/controller/internal/profilejob"
	"example.com/linkerd/controller/internal/viz/api"
	"example.com/linkerd/controller/internal/viz/sidecar"
	"example.com/linkerd/controller/internal/viz/tap"
	"example.com/linkerd/controller/internal/viz/web"
	"example.com/linkerd/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newRoot().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:               "linkerd-controller",
		Short:             "Run one component of the linkerd control plane",
		Version:           version.String(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(
		destination.Command(),
		identity.Command(),
		injector.Command(),
		podmutator.Command(),
		profilejob.Command(),
		api.Command(),
		tap.Command(),
		web.Command(),
		sidecar.PrometheusCommand(),
		sidecar.GrafanaCommand(),
	)
	return root
}
