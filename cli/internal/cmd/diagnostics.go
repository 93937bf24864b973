package cmd

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/inspect"
)

func newDiagnostics(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "diagnostics",
		Aliases: []string{"dg"},
		Short:   "Show what the control plane tells the proxies, and what both report",
		// Without these, cobra answers a misspelt subcommand with the help text and success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		newEndpointsDiagnostic(e),
		newProfileDiagnostic(e),
		newPolicyDiagnostic(e),
		newProxyMetrics(e),
		newControllerMetrics(e),
		newBundle(e),
	)
	return cmd
}

func newProxyMetrics(e *env) *cobra.Command {
	var namespace string
	cmd := &cobra.Command{
		Use:     "proxy-metrics (POD | KIND/NAME)...",
		Short:   "Print the metrics of a workload's proxies",
		Example: "  linkerd diagnostics proxy-metrics -n shop deploy/web",
		Args:    needArgs(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := e.cluster.Connect(cmd.Context())
			if err != nil {
				return err
			}
			pods, err := podsOf(cmd.Context(), client, cmp.Or(namespace, client.DefaultNamespace), args)
			if err != nil {
				return err
			}
			return printAnswers(e, inspect.ProxyMetrics(cmd.Context(), client, pods), metricsText)
		},
	}
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", podNamespaceUsage)
	return cmd
}

func newControllerMetrics(e *env) *cobra.Command {
	return &cobra.Command{
		Use:     "controller-metrics",
		Aliases: []string{"cp-metrics"},
		Short:   "Print the metrics of the control plane's pods",
		Example: "  linkerd diagnostics controller-metrics | grep linkerd_certificate",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := e.cluster.Connect(cmd.Context())
			if err != nil {
				return err
			}
			pods, err := inspect.Controllers(cmd.Context(), client, e.namespace, "")
			if err != nil {
				return err
			}
			return printAnswers(e, inspect.ControllerMetrics(cmd.Context(), client, pods), metricsText)
		},
	}
}

func metricsText(_ *corev1.Pod, text []byte) string { return string(text) }

// needArgs shows the usage line when the count is wrong. A negative most means any number.
func needArgs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}
