package cmd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/viz/metricsapi"
)

// metricsFlags are the flags that stat, routes and edges share.
type metricsFlags struct {
	query         metricsapi.Query
	allNamespaces bool
	output        string
}

func (f *metricsFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.query.Namespace, "namespace", "n", "", "the namespace to look in (default: that of the kubeconfig's context)")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in every namespace that the mesh covers")
	flags.DurationVarP(&f.query.Window, "time-window", "t", metricsapi.DefaultWindow, "how far back to look, such as 30s, 5m or 24h")
	flags.StringVarP(&f.output, "output", "o", "table", "table or json")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
}

// connect completes the query from the arguments and the kubeconfig. What the user typed is checked first.
func (f *metricsFlags) connect(ctx context.Context, e *env, args []string) (*viz.Client, error) {
	if f.output != "table" && f.output != "json" {
		return nil, fmt.Errorf("--output %q: use table or json", f.output)
	}
	q := &f.query
	var err error
	if q.Kind, q.Names, err = viz.ParseTarget(args); err != nil {
		return nil, err
	}
	// A namespace is not in a namespace. Asking for one within it needs no more than the right to see that one.
	if q.Kind == metricsapi.KindNamespace && q.Namespace == "" {
		if f.allNamespaces = len(q.Names) != 1; !f.allNamespaces {
			q.Namespace = q.Names[0]
		}
	}
	if err := q.Validate(); err != nil {
		return nil, err
	}
	client, err := e.cluster.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if !f.allNamespaces {
		q.Namespace = cmp.Or(q.Namespace, client.DefaultNamespace)
	}
	return viz.NewClient(client, e.namespace)
}

// A metricsView is how one command shows one resource.
type metricsView[T any] struct {
	resource metricsapi.Resource
	// nothing says what an empty list lacks.
	nothing string
	table   func(items []T, allNamespaces bool) string
}

func (v metricsView[T]) show(ctx context.Context, e *env, f *metricsFlags, args []string) ([]T, error) {
	client, err := f.connect(ctx, e, args)
	if err != nil {
		return nil, err
	}
	items, err := viz.List[T](ctx, client, v.resource, f.query)
	switch {
	case apierrors.IsServiceUnavailable(err):
		return nil, fmt.Errorf("%w\n'%s' says why", err, stage.Command("check", e.namespace))
	case err != nil:
		return nil, err
	case f.output == "json":
		encoder := json.NewEncoder(e.Out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(items)
	case len(items) > 0:
		_, err = io.WriteString(e.Out, v.table(items, f.allNamespaces))
	default:
		e.notef("Found %s in %s.", v.nothing, f.place())
	}
	return items, err
}

func (f *metricsFlags) place() string {
	if f.allNamespaces {
		return "any namespace that the mesh covers"
	}
	return fmt.Sprintf("namespace %q", f.query.Namespace)
}
