package cmd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/authzreport"
	"example.com/linkerd/cli/internal/input"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/policies"
	"example.com/linkerd/cli/internal/viz"
	"example.com/linkerd/internal/viz/metricsapi"
)

// policyFlags are the flags that authz and authz explain share.
type policyFlags struct {
	namespace, output string
	files             []string
	// plain is the name of the output that is not JSON.
	plain string
}

func (f *policyFlags) register(cmd *cobra.Command, plain string) {
	f.plain = plain
	flags := cmd.Flags()
	flags.StringVarP(&f.namespace, "namespace", "n", "",
		`the namespace of the workloads, and of objects in the files that name none (default: that of the context, or "default" with -f)`)
	flags.StringArrayVarP(&f.files, "filename", "f", nil,
		"read this file, folder or URL, or - for standard input, and no cluster (repeatable)")
	flags.StringVarP(&f.output, "output", "o", plain, plain+" or json")
}

// open returns the cluster or the files, and settles the namespace.
func (f *policyFlags) open(ctx context.Context, e *env) (policies.Source, error) {
	if f.output != f.plain && f.output != "json" {
		return nil, fmt.Errorf("--output %q: use %s or json", f.output, f.plain)
	}
	if err := cmp.Or(checkNamespaceFlag(f.namespace), oneStdin(f.files)); err != nil {
		return nil, err
	}
	if len(f.files) == 0 {
		client, err := e.cluster.Connect(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w; to read files in place of a cluster, pass -f", err)
		}
		f.namespace = cmp.Or(f.namespace, client.DefaultNamespace)
		return &policies.Live{Client: client, Plane: e.namespace}, nil
	}
	files, err := input.Manifests(ctx, f.files, e.In)
	if err != nil {
		return nil, err
	}
	f.namespace = cmp.Or(f.namespace, metav1.NamespaceDefault)
	return policies.ReadFiles(ctx, files, f.namespace, e.namespace)
}

func (e *env) printJSON(data any) error {
	encoder := json.NewEncoder(e.Out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(data)
}

func newAuthz(e *env) *cobra.Command {
	cmd := newAuthzList(e, nil)
	cmd.AddCommand(newAuthzExplain(e), newAuthzGenerateCommand(e))
	return cmd
}

// newAuthzList returns the list, with the traffic that calls reads if that is not nil.
func newAuthzList(e *env, calls *authzCalls) *cobra.Command {
	var f policyFlags
	cmd := &cobra.Command{
		Use:   "authz TYPE/NAME",
		Short: "List the Servers, routes and authorizations of a workload",
		Long: `List who may call each port of a workload, with one row for each authorization.

The route * stands for the whole port, and its authorizations hold on every route too. A name that starts with "default:" is
not an object: it is a default policy, or a route that the mesh adds for the kubelet's probes or for Prometheus.`,
		Example: `  linkerd authz -n shop deploy/api
  linkerd authz -n shop deploy/api -f manifests/ -o json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 || len(args) == 1 && strings.Contains(args[0], "/") {
				return nil
			}
			return fmt.Errorf("name one workload as TYPE/NAME, such as deploy/web; see '%s --help'", cmd.CommandPath())
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.list(cmd.Context(), e, strings.Join(args, "/"), calls)
		},
	}
	f.register(cmd, "table")
	return cmd
}

func (f *policyFlags) list(ctx context.Context, e *env, workload string, calls *authzCalls) error {
	target, err := inspect.ParseTarget(workload, "")
	if err != nil {
		return err
	}
	source, err := f.open(ctx, e)
	if err != nil {
		return err
	}
	target.Namespace = f.namespace
	rows, notes, err := authzreport.List(ctx, source, target)
	if err != nil {
		return err
	}
	var stats []metricsapi.AuthzStat
	if live, ok := source.(*policies.Live); ok && calls != nil && len(rows) > 0 {
		var more []string
		if stats, more, err = calls.read(ctx, e, live.Client, target, rows); err != nil {
			return err
		}
		notes = append(notes, more...)
	}
	if f.output == "json" {
		err = e.printJSON(authzreport.WithCalls(rows, stats))
	} else if len(rows) > 0 {
		err = authzreport.WriteTable(e.Out, rows)
		if err == nil && len(stats) > 0 {
			_, err = fmt.Fprint(e.Out, "\n", viz.AuthzTable(stats))
		}
	}
	for _, note := range notes {
		e.notef("Note: %s", note)
	}
	return err
}

func newAuthzExplain(e *env) *cobra.Command {
	var f policyFlags
	var call authzreport.Flags
	cmd := &cobra.Command{
		Use:   "explain --from CALLER --to TYPE/NAME --port PORT",
		Short: "Say whether a call is allowed and why, and print the policy that would allow it",
		Long: `Say whether the proxy allows a call, and by which objects. No call is made.

The verdict goes to standard error. For a refused call, standard output gets the narrowest policy that would allow it, and the
verdict says what else that policy changes. The exit status is 0 only if every pod of the caller may make the call to every
pod of the target. A call that only audit mode allows, or that no proxy sees, counts as allowed.

If the target's pods do not declare the port, and a Service leads from it to another of theirs, the answer is for a call
through that Service.

If the caller's address is not known, the call must be allowed from every address in the cluster's networks.

With -f no cluster is needed. The workloads, Namespaces, Services and policy come from the files, each pod gets the settings
that the injector would give it, and a policy object that is not valid is an error. The mesh has the default settings, unless
the files include the output of 'linkerd install control-plane'. An error also exits with 1, so a test that expects a refusal
should read "allowed" from -o json.`,
		Example: `  linkerd authz explain -n shop --from deploy/web --to deploy/api --port 8080 --method POST --path /orders
  linkerd authz explain -n shop --from deploy/web --to svc/voting --port grpc --protocol grpc --path /shop.Voting/Vote
  linkerd authz explain -n shop --from 10.1.2.3 --to sts/db --port 5432 --protocol tcp -f manifests/`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.explain(cmd.Context(), e, call) },
	}
	f.register(cmd, "text")
	flags := cmd.Flags()
	flags.StringVar(&call.From, "from", "",
		"the caller: TYPE/NAME, serviceaccount/NAME, a mesh identity, or the IP address of an unmeshed client")
	flags.StringVar(&call.FromNamespace, "from-namespace", "", "the caller's namespace (default: --namespace)")
	flags.StringVar(&call.FromIP, "from-ip", "", "the caller's address (default: those of its pods)")
	flags.StringVar(&call.To, "to", "", "the workload, pod or Service that is called, as TYPE/NAME")
	flags.StringVar(&call.ToNamespace, "to-namespace", "", "the target's namespace (default: --namespace)")
	flags.StringVar(&call.Port, "port", "", "the number or name of the pod's port, or of the Service's if the target is one")
	flags.StringVar(&call.Protocol, "protocol", "", "http, http2, grpc, or tcp for anything else (default: the HTTP that the port expects)")
	flags.StringVar(&call.Method, "method", "", "the request's method (default: GET, or POST for gRPC)")
	flags.StringVar(&call.Path, "path", "", "the request's path, with any query; for gRPC, /SERVICE/METHOD (default: /)")
	flags.StringVar(&call.Host, "host", "", "the request's host")
	flags.StringArrayVarP(&call.Headers, "header", "H", nil, "a header of the request, as 'NAME: VALUE' (repeatable)")
	return cmd
}

func (f *policyFlags) explain(ctx context.Context, e *env, call authzreport.Flags) error {
	if err := cmp.Or(call.Check(), checkNamespaceFlag(call.FromNamespace), checkNamespaceFlag(call.ToNamespace)); err != nil {
		return err
	}
	source, err := f.open(ctx, e)
	if err != nil {
		return err
	}
	call.FromNamespace, call.ToNamespace = cmp.Or(call.FromNamespace, f.namespace), cmp.Or(call.ToNamespace, f.namespace)
	answer, err := authzreport.Explain(ctx, source, call)
	if err != nil {
		return err
	}
	if f.output == "json" {
		err = e.printJSON(answer)
	} else {
		err = printAnswer(e, answer)
	}
	if err == nil && !answer.Allowed {
		return errReported
	}
	return err
}

func printAnswer(e *env, answer *authzreport.Answer) error {
	manifest, err := answer.Policy.YAML()
	if err != nil {
		return err
	}
	if err := answer.WriteText(e.Err); err != nil {
		return err
	}
	_, err = e.Out.Write(manifest)
	return err
}
