package cmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/cli/internal/authzreport"
	"example.com/linkerd/cli/internal/discovery"
)

// discoveryOptions are shared by the commands that ask linkerd-destination.
type discoveryOptions struct {
	pod, output, namespace string
	// formats are the values of output, the default first.
	formats []string
	// port is the one that the arguments name, if they name one of a Service or a workload. Its namespace defaults to that of the flags.
	port portOf
}

func (o *discoveryOptions) register(cmd *cobra.Command, formats ...string) {
	o.formats = formats
	cmd.Flags().StringVar(&o.pod, "destination-pod", "", "ask this replica of linkerd-destination")
	cmd.Flags().StringVarP(&o.output, "output", "o", formats[0], "one of: "+strings.Join(formats, ", "))
}

func (o *discoveryOptions) connect(ctx context.Context, e *env) (*discovery.Client, error) {
	if !slices.Contains(o.formats, o.output) {
		return nil, fmt.Errorf("--output %q: use one of %s", o.output, strings.Join(o.formats, ", "))
	}
	client, err := e.cluster.Connect(ctx)
	if err != nil {
		return nil, err
	}
	o.namespace = cmp.Or(o.namespace, client.DefaultNamespace)
	o.port.Namespace = cmp.Or(o.port.Namespace, o.namespace)
	o.port.noteMixUp(ctx, e, client)
	return discovery.Connect(ctx, client, e.namespace, o.pod)
}

// show prints the one answer that ask gets.
func (o *discoveryOptions) show(ctx context.Context, e *env, ask func(*discovery.Client) (proto.Message, error)) error {
	client, err := o.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Close()
	answer, err := ask(client)
	if err != nil {
		return err
	}
	data, err := discovery.Readable(answer)
	if err != nil {
		return err
	}
	return o.print(e, data)
}

func (o *discoveryOptions) print(e *env, data any) error {
	if o.output == "json" {
		encoder := json.NewEncoder(e.Out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(data)
	}
	text, err := yaml.Marshal(data)
	if err == nil {
		_, err = e.Out.Write(text)
	}
	return err
}

func newEndpointsDiagnostic(e *env) *cobra.Command {
	var o discoveryOptions
	cmd := &cobra.Command{
		Use:     "endpoints SERVICE.NAMESPACE[:PORT]...",
		Aliases: []string{"ep"},
		Short:   "List the endpoints that proxies are given for a Service",
		Example: `  linkerd diagnostics endpoints web.shop:80
  linkerd diagnostics endpoints db-0.db.shop.svc.cluster.local:5432 -o json`,
		Args: needArgs(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := o.connect(cmd.Context(), e)
			if err != nil {
				return err
			}
			defer client.Close()
			all := []discovery.Endpoint{}
			for _, authority := range args {
				endpoints, err := client.Endpoints(cmd.Context(), authority)
				if err != nil {
					return err
				}
				if len(endpoints) == 0 {
					e.notef("%s has no ready endpoints; check that the Service has this port, and that its pods are ready.", authority)
				}
				all = append(all, endpoints...)
			}
			if o.output != "table" {
				return o.print(e, all)
			}
			return printEndpoints(e, all)
		},
	}
	o.register(cmd, "table", "json", "yaml")
	return cmd
}

func printEndpoints(e *env, endpoints []discovery.Endpoint) error {
	if len(endpoints) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(e.Out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAMESPACE\tIP\tPORT\tPOD\tSERVICE\tIDENTITY")
	for _, p := range endpoints {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%s\n", p.Namespace, p.IP, p.Port, cmp.Or(p.Pod, "-"), p.Service,
			cmp.Or(p.Identity, "none (plaintext)"))
	}
	return table.Flush()
}

func newProfileDiagnostic(e *env) *cobra.Command {
	var o discoveryOptions
	cmd := &cobra.Command{
		Use:     "profile (SERVICE.NAMESPACE[:PORT] | IP:PORT)",
		Short:   "Show the routes, retries and splits that proxies are given for an address",
		Example: "  linkerd diagnostics profile web.shop:80 -n frontend",
		Args:    needArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.port = portOfAuthority(args[0])
			return o.show(cmd.Context(), e, func(client *discovery.Client) (proto.Message, error) {
				return client.Profile(cmd.Context(), args[0], o.namespace)
			})
		},
	}
	o.register(cmd, "json", "yaml")
	cmd.Flags().StringVarP(&o.namespace, "namespace", "n", "",
		"ask as a client in this namespace, whose own ServiceProfile wins (default: that of the kubeconfig's context)")
	return cmd
}

func newPolicyDiagnostic(e *env) *cobra.Command {
	var o discoveryOptions
	var call authzreport.Flags
	cmd := &cobra.Command{
		Use:   "policy (KIND/NAME | IP) PORT",
		Short: "Show the policy of a workload's port or a Service's, or the route that a request takes",
		Long: `Show the inbound policy of a workload's port, or the outbound policy that clients get for a Service or an address.

With --path, --method, --host, --header or -o text, say in words which route that request takes, and what is done with it.`,
		Example: `  linkerd diagnostics policy -n shop deploy/web 8080
  linkerd diagnostics policy -n shop svc/web 80 --path /books/1 -H 'x-canary: always'
  linkerd diagnostics policy -n shop 203.0.113.7 443 --host api.example.com`,
		Args: needArgs(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			q, err := discovery.ParsePolicyQuestion(args[0], args[1])
			if err != nil {
				return err
			}
			if call.FromNamespace != "" && !q.IsOutbound() {
				return errors.New("--from-namespace needs svc/NAME or an address, since a pod's inbound policy is the same for every client")
			}
			o.port = portOf{q.Target, q.Port}
			ask := func(client *discovery.Client) (proto.Message, error) {
				q.Target.Namespace, q.ClientNamespace = o.namespace, cmp.Or(call.FromNamespace, o.namespace)
				return client.Policy(cmd.Context(), q)
			}
			if !slices.ContainsFunc([]string{"path", "method", "host", "header"}, cmd.Flags().Changed) && o.output != "text" {
				return o.show(cmd.Context(), e, ask)
			}
			if cmd.Flags().Changed("output") && o.output != "text" {
				return fmt.Errorf("--output %s prints the whole policy, so leave out --path, --method, --host and --header", o.output)
			}
			return o.showRoute(cmd.Context(), e, call, ask)
		},
	}
	o.register(cmd, "yaml", "json", "text")
	flags := cmd.Flags()
	flags.StringVarP(&o.namespace, "namespace", "n", "", "the namespace of the workload or Service (default: that of the kubeconfig's context)")
	flags.StringVar(&call.FromNamespace, "from-namespace", "", "the client's namespace, which may have routes of its own (default: --namespace)")
	flags.StringVar(&call.Method, "method", "", "the request's method (default: GET)")
	flags.StringVar(&call.Path, "path", "", "the request's path, with any query; for gRPC, /SERVICE/METHOD (default: /)")
	flags.StringVar(&call.Host, "host", "", "the request's host, or the server name of a TLS connection")
	flags.StringArrayVarP(&call.Headers, "header", "H", nil, "a header of the request, as 'NAME: VALUE' (repeatable)")
	return cmd
}

func (o *discoveryOptions) showRoute(ctx context.Context, e *env, call authzreport.Flags, ask func(*discovery.Client) (proto.Message, error)) error {
	request, err := call.Request(false)
	if err != nil {
		return err
	}
	request.Method = cmp.Or(request.Method, http.MethodGet)
	client, err := o.connect(ctx, e)
	if err != nil {
		return err
	}
	defer client.Close()
	policy, err := ask(client)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(e.Out, 0, 0, 2, ' ', 0)
	for _, line := range discovery.Route(policy, request) {
		fmt.Fprintf(table, "%s:\t%s\n", line.Label, line.Text)
	}
	return table.Flush()
}
