package cmd

import (
	"context"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/injectfile"
	"example.com/linkerd/cli/internal/input"
)

func newUninject(e *env) *cobra.Command {
	var format injectfile.Format
	cmd := &cobra.Command{
		Use:   "uninject INPUT...",
		Short: "Take the workloads of a manifest out of the mesh",
		Long: `Remove what inject or the webhook added, and keep all that you wrote. No cluster is needed.

INPUT is a YAML or JSON file, a folder, a URL, or - for standard input.`,
		Example: `  kubectl get deployments -o yaml | linkerd uninject - | kubectl apply -f -`,
		Args:    needsInput,
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := input.Manifests(cmd.Context(), args, e.In)
			if err != nil {
				return err
			}
			options := injectfile.UninjectOptions{Format: format}
			// The cluster only improves the report, so a missing kubeconfig is no fault.
			if client, err := e.cluster.Client(); err == nil {
				options.Cluster, options.Namespace = &optionalCluster{client: client}, client.DefaultNamespace
			}
			return e.printEdited(injectfile.Uninject(cmd.Context(), files, options))
		},
	}
	cmd.Flags().VarP((*manifestFormat)(&format), "output", "o", manifestFormatUsage)
	return cmd
}

// optionalTimeout is how long uninject waits for a cluster that it can do without.
const optionalTimeout = 3 * time.Second

// An optionalCluster is first contacted when something is read, and is not tried again if it does not answer.
type optionalCluster struct {
	client  *cluster.Client
	once    sync.Once
	pingErr error
}

func (c *optionalCluster) Get(ctx context.Context, reference *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	c.once.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, optionalTimeout)
		defer cancel()
		_, c.pingErr = c.client.Ping(ctx)
	})
	if c.pingErr != nil {
		return nil, c.pingErr
	}
	return c.client.Get(ctx, reference)
}
