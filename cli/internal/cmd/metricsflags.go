package cmd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/metadata"

	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/viz/metricsapi"
)

// metricsFlags are the flags that stat, routes and edges share.
type metricsFlags struct {
	query         metricsapi.Query
	allNamespaces bool
	output        string
	from, to      peerFlags

	// queries has one for each kind that the arguments name, and client can ask them, once connect has run.
	queries []metricsapi.Query
	client  *viz.Client
	// metadata looks up the names that have no figures.
	metadata metadata.Interface
}

// peerFlags are --from or --to, with the namespace that goes with it.
type peerFlags struct{ flag, object, namespace string }

func (p *peerFlags) register(cmd *cobra.Command, flag, usage string) {
	p.flag = "--" + flag
	cmd.Flags().StringVar(&p.object, flag, "", usage)
	cmd.Flags().StringVar(&p.namespace, flag+"-namespace", "", "the namespace of "+p.flag+" (default: that of -n); alone, every workload there")
}

// parse returns nil if neither flag was given.
func (p *peerFlags) parse(defaultNamespace string) (*metricsapi.Object, error) {
	if p.object == "" && p.namespace == "" {
		return nil, nil
	}
	peer, err := viz.ParsePeer(cmp.Or(p.object, "all"), cmp.Or(p.namespace, defaultNamespace))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", p.flag, err)
	case peer.Kind == metricsapi.KindNamespace && p.namespace != "":
		return nil, fmt.Errorf("%s names a namespace already; drop %[1]s-namespace", p.flag)
	}
	return peer, nil
}

func registerWindow(cmd *cobra.Command, window *time.Duration) {
	cmd.Flags().DurationVarP(window, "time-window", "t", metricsapi.DefaultWindow, "how far back to look, such as 30s, 5m or 24h")
}

func (f *metricsFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.query.Namespace, "namespace", "n", "", "the namespace to look in (default: that of the kubeconfig's context)")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in every namespace that the mesh covers")
	registerWindow(cmd, &f.query.Window)
	flags.StringVarP(&f.output, "output", "o", "table", "table, wide or json")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
}

// connect makes the queries from the arguments and the kubeconfig. What the user typed is checked first.
func (f *metricsFlags) connect(ctx context.Context, e *env, args []string) error {
	if !slices.Contains([]string{"table", "wide", "json"}, f.output) {
		return fmt.Errorf("--output %q: use table, wide or json", f.output)
	}
	targets, err := viz.ParseTargets(args)
	if err != nil {
		return err
	}
	if err := f.plan(targets, ""); err != nil {
		return err
	}
	client, err := e.cluster.Connect(ctx)
	if err != nil {
		return err
	}
	if err := f.plan(targets, client.DefaultNamespace); err != nil {
		return err
	}
	f.metadata = client.Metadata
	f.client, err = viz.NewClient(client, e.namespace)
	return err
}

func (f *metricsFlags) plan(targets []viz.Target, contextNamespace string) (err error) {
	f.queries = nil
	for _, target := range targets {
		q := f.query
		q.Kind, q.Names = target.Kind, target.Names
		switch {
		// A namespace is not in a namespace. Asking for one within it needs no more than the right to see that one.
		case q.Kind == metricsapi.KindNamespace && q.Namespace == "" && len(q.Names) == 1:
			q.Namespace = q.Names[0]
		case q.Kind != metricsapi.KindNamespace && !f.allNamespaces:
			q.Namespace = cmp.Or(q.Namespace, contextNamespace)
		}
		if q.From, err = f.from.parse(q.Namespace); err != nil {
			return err
		}
		if q.To, err = f.to.parse(q.Namespace); err != nil {
			return err
		}
		if err := q.Validate(); err != nil {
			return err
		}
		f.queries = append(f.queries, q)
	}
	return nil
}

// A metricsView is how one command shows one resource.
type metricsView[T any] struct {
	resource metricsapi.Resource
	// nothing says what an empty list lacks.
	nothing string
	table   func(items []T, layout viz.Layout) string
	// key is the same for items that several queries return, which are shown once.
	key func(T) string
	// objects returns those that an item has figures of.
	objects func(T) []metricsapi.Object
}

func (v metricsView[T]) show(ctx context.Context, e *env, f *metricsFlags, args []string) (items []T, err error) {
	if err := f.connect(ctx, e, args); err != nil {
		return nil, err
	}
	items, seen := []T{}, map[string]bool{}
	for _, q := range f.queries {
		more, err := viz.List[T](ctx, f.client, v.resource, q)
		if apierrors.IsServiceUnavailable(err) {
			return nil, fmt.Errorf("%w\n'%s' says why", err, stage.Command("check", e.namespace))
		} else if err != nil {
			return nil, err
		}
		items = append(items, slices.DeleteFunc(more, func(item T) bool { return seen[v.key(item)] })...)
		for _, item := range items {
			seen[v.key(item)] = true
		}
	}
	switch {
	case f.output == "json":
		encoder := json.NewEncoder(e.Out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(items)
	case len(items) > 0:
		_, err = io.WriteString(e.Out, v.table(items, viz.Layout{AllNamespaces: f.queries[0].Namespace == "", Wide: f.output == "wide"}))
	default:
		e.notef("Found %s in %s.", v.nothing, placeOf(f.queries[0]))
	}
	noteMissing(ctx, e, f.metadata, f.namesWithoutFigures(v.objectsOf(items)))
	return items, err
}

func (v metricsView[T]) objectsOf(items []T) (objects []metricsapi.Object) {
	for _, item := range items {
		objects = append(objects, v.objects(item)...)
	}
	return objects
}

func placeOf(q metricsapi.Query) string {
	if q.Namespace == "" {
		return "any namespace that the mesh covers"
	}
	return fmt.Sprintf("namespace %q", q.Namespace)
}
