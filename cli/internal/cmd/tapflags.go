package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/viz/metricsapi"
	"example.com/linkerd/internal/viz/tapapi"
)

// tapFlags are the flags that tap and top share.
type tapFlags struct {
	query    tapapi.Query
	to       string
	duration time.Duration
}

// selectorOrNamespace is the value of -l, which upstream's tap takes for a selector and this CLI for the control plane's namespace.
// Text with an operator cannot be a namespace, so both can be served.
type selectorOrNamespace struct {
	selector, namespace *string
	namespaceChosen     bool
}

func (v *selectorOrNamespace) String() string { return names.DefaultNamespace }
func (v *selectorOrNamespace) Type() string   { return "string" }

func (v *selectorOrNamespace) Set(text string) error {
	if strings.ContainsAny(text, "=!(") {
		*v.selector = text
	} else {
		*v.namespace, v.namespaceChosen = text, true
	}
	return nil
}

func (f *tapFlags) register(cmd *cobra.Command, e *env) {
	flags, q := cmd.Flags(), &f.query
	flags.StringVarP(&q.Target.Namespace, "namespace", "n", "", "the namespace of the pods (default: that of the kubeconfig's context)")
	flags.StringVar(&q.Selector, "selector", "", "tap only the pods with these labels, as in app=web,tier!=cache")
	flags.StringVar(&f.to, "to", "", "show only requests to this, such as deploy/db, svc/db or ns/data")
	flags.StringVar(&q.To.Namespace, "to-namespace", "", "the namespace of --to (default: that of the pods)")
	flags.Float64Var(&q.MaxRPS, "max-rps", tapapi.DefaultRPS, fmt.Sprintf("show at most this many requests a second, from %v to %v", tapapi.MinRPS, tapapi.MaxRPS))
	flags.StringVar(&q.Scheme, "scheme", "", "show only requests with this scheme")
	flags.StringVar(&q.Method, "method", "", "show only requests with this HTTP method")
	flags.StringVar(&q.Authority, "authority", "", "show only requests with exactly this :authority")
	flags.StringVar(&q.Path, "path", "", "show only requests whose path starts with this")
	flags.DurationVar(&f.duration, "duration", 0, "stop after this long, such as 30s (default: until interrupted)")

	either := &selectorOrNamespace{selector: &q.Selector, namespace: &e.namespace}
	flag := flags.VarPF(either, "linkerd-namespace", "l", "the control plane's namespace (also -L); -l KEY=VALUE is short for --selector")
	cmd.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		flag.Changed = either.namespaceChosen
		return e.resolve(cmd)
	}
}

// parseTapTarget reads one KIND, KIND/NAME or KIND NAME. A namespace's name stands in for the flag that would give it.
func parseTapTarget(args []string, target *tapapi.Target) error {
	targets, err := viz.ParseTargets(args)
	switch {
	case err != nil:
		return err
	case len(targets) > 1 || len(targets[0].Names) > 1:
		return errors.New("name one object, or choose several with --selector")
	case len(targets[0].Names) == 1:
		target.Name = targets[0].Names[0]
	}
	target.Kind = targets[0].Kind
	if target.Kind == tapapi.KindNamespace {
		target.Namespace = cmp.Or(target.Namespace, target.Name)
	}
	return nil
}

// connect completes the query from the arguments and the kubeconfig. What the user typed is checked first.
func (f *tapFlags) connect(ctx context.Context, e *env, args []string) (*viz.Client, error) {
	q := &f.query
	if err := parseTapTarget(args, &q.Target); err != nil {
		return nil, err
	}
	if f.to != "" {
		if err := parseTapTarget([]string{f.to}, &q.To); err != nil {
			return nil, fmt.Errorf("--to: %w", err)
		}
	}
	switch {
	case !tapapi.ValidRPS(q.MaxRPS):
		return nil, fmt.Errorf("--max-rps %v: use %v to %v", q.MaxRPS, tapapi.MinRPS, tapapi.MaxRPS)
	case f.duration < 0:
		return nil, fmt.Errorf("--duration %s: use a time such as 30s", f.duration)
	}
	if err := f.in("default").Validate(); err != nil {
		return nil, err
	}
	client, err := e.cluster.Connect(ctx)
	if err != nil {
		return nil, err
	}
	f.query = f.in(client.DefaultNamespace)
	// A filter that matches nothing would look like a tap of idle pods. It is not known yet whether any request will match,
	// so the flag is left out, which spares a user who may only tap a note on every run.
	noteMissing(ctx, e, client.Metadata, []typedName{nameOf(metricsapi.Object(q.To), "")})
	return viz.NewClient(client, e.namespace)
}

// in returns the query for a kubeconfig whose context has that namespace.
func (f *tapFlags) in(namespace string) tapapi.Query {
	q := f.query
	q.Target.Namespace = cmp.Or(q.Target.Namespace, namespace)
	if f.to != "" {
		q.To.Namespace = cmp.Or(q.To.Namespace, q.Target.Namespace)
	}
	return q
}

// stream runs a tap until it fails, the user interrupts it or --duration is over. Only the first is an error.
// The duration starts with the first message, so that a slow cluster does not use it up.
func (f *tapFlags) stream(ctx context.Context, client *viz.Client, handle func(tapapi.Message) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var timer *time.Timer
	err := client.Tap(ctx, f.query, func(message tapapi.Message) error {
		if timer == nil && f.duration > 0 {
			timer = time.AfterFunc(f.duration, stop)
		}
		return handle(message)
	})
	if timer != nil {
		timer.Stop()
	}
	if ctx.Err() != nil {
		err = nil
	}
	return err
}
