package cmd

import (
	"cmp"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/generate"
)

func newAuthzGenerateCommand(e *env) *cobra.Command {
	var options generate.Options
	cmd := &cobra.Command{
		Use:   "generate",
		Short: "Print least-privilege policy for the traffic that a namespace's proxies have seen",
		Long: `Print a Server for each port that has been called, with authorizations for its callers.
The callers come from the proxies' own metrics, so you need to be allowed to port-forward, and need no Prometheus.

The Servers start in audit mode, which logs other callers and admits them. A port whose default policy is stricter keeps that
policy, and a port that has a Server of yours is left alone. Clients with no proxy are marked REVIEW.
Once the output is applied, the command prints it again, with your edits and with any new callers.`,
		Example: `  linkerd authz generate -n shop | kubectl apply -f -
  linkerd authz generate -n shop --enforce | kubectl apply -f -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := e.cluster.Connect(cmd.Context())
			if err != nil {
				return err
			}
			options.ControlPlane, options.Namespace, options.Now = e.namespace, cmp.Or(options.Namespace, client.DefaultNamespace), e.clock.Now()
			result, err := generate.Run(cmd.Context(), client, options)
			if err != nil {
				return err
			}
			_, err = e.Out.Write(result.YAML)
			for _, note := range result.Notes {
				e.notef("%s", note)
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&options.Namespace, "namespace", "n", "", podNamespaceUsage)
	cmd.Flags().BoolVar(&options.Enforce, "enforce", false, "print the Servers so that they refuse every caller that is not authorized")
	return cmd
}
