package cmd

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inspect"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/version"
)

type versionOptions struct {
	short, clientOnly, proxy bool
	namespace                string
}

func newVersion(e *env) *cobra.Command {
	var o versionOptions
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the versions of the CLI, the control plane and the proxies",
		Long: `Print the versions of the CLI, the control plane and the proxies.
With no cluster or no control plane, the server's version is "unavailable" and the command still succeeds.`,
		Example: "  linkerd version --proxy -n shop",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), e) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.short, "short", false, "print the versions without labels")
	flags.BoolVar(&o.clientOnly, "client", false, "print only the CLI's version, without contacting the cluster")
	flags.BoolVar(&o.proxy, "proxy", false, "also count the running proxies by version")
	flags.StringVarP(&o.namespace, "namespace", "n", "", "count the proxies of this namespace only (implies --proxy)")
	cmd.MarkFlagsMutuallyExclusive("client", "proxy")
	cmd.MarkFlagsMutuallyExclusive("client", "namespace")
	return cmd
}

func (o versionOptions) run(ctx context.Context, e *env) error {
	if err := o.print(e, "Client version: ", version.String()); err != nil || o.clientOnly {
		return err
	}
	server := "unavailable"
	client, unreachable := e.cluster.Connect(ctx)
	problem := unreachable
	if unreachable == nil {
		if installed, err := serverVersion(ctx, client, e.namespace); err == nil {
			server = installed
		} else {
			problem = err
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := o.print(e, "Server version: ", server); err != nil {
		return err
	}
	wantProxies := o.proxy || o.namespace != ""
	if wantProxies && unreachable != nil {
		return unreachable
	}
	if problem != nil {
		e.notef("The server's version is unavailable: %v", problem)
	}
	if !wantProxies {
		return nil
	}
	counts, err := inspect.ProxyVersions(ctx, client, e.namespace, o.namespace)
	if err != nil {
		return err
	}
	return o.printProxies(e, counts)
}

func serverVersion(ctx context.Context, client *cluster.Client, namespace string) (string, error) {
	record, err := stored.ControlPlane(ctx, client, namespace)
	if apierrors.IsNotFound(err) {
		return "", fmt.Errorf("the namespace %s has no control plane; name another with -l", namespace)
	} else if err != nil {
		return "", err
	}
	return record.Version, nil
}

func (o versionOptions) printProxies(e *env, counts map[string]int) error {
	if len(counts) == 0 {
		return o.print(e, "Proxy versions: ", "none")
	}
	if !o.short {
		fmt.Fprintln(e.Out, "Proxy versions:")
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		pods := "pods"
		if counts[name] == 1 {
			pods = "pod"
		}
		if err := o.print(e, "\t", fmt.Sprintf("%s (%d %s)", name, counts[name], pods)); err != nil {
			return err
		}
	}
	return nil
}

func (o versionOptions) print(e *env, label, value string) error {
	if o.short {
		label = ""
	}
	_, err := fmt.Fprintln(e.Out, label+value)
	return err
}
