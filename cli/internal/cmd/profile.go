package cmd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/input"
	"example.com/linkerd/cli/internal/profile"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/serviceprofile"
)

type profileOptions struct {
	profile.Service
	template       bool
	openAPI, proto string
	ignoreCluster  bool
	format         outputFormat
	routes         bool
	gateway        profile.RouteOptions
}

func newProfile(e *env) *cobra.Command {
	var o profileOptions
	cmd := &cobra.Command{
		Use:   "profile (--template | --open-api FILE | --proto FILE) SERVICE",
		Short: "Print a ServiceProfile or Gateway API routes, which give a Service's operations metrics, timeouts and retries",
		Example: `  linkerd profile -n shop --template web > web-profile.yaml
  linkerd profile -n shop --open-api openapi.yaml web | kubectl apply -f -
  linkerd profile -n shop --proto cart.proto cart | kubectl apply -f -
  linkerd profile -n shop --routes --open-api openapi.yaml web | kubectl apply -f -`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one Service, as in 'linkerd profile --template web'")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Name = args[0]
			if err := o.checkRouteFlags(cmd.Flags()); err != nil {
				return err
			}
			return o.run(cmd.Context(), e)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.template, "template", false, "print a commented profile to start from")
	flags.StringVar(&o.openAPI, "open-api", "", "take the routes from this Swagger 2 or OpenAPI 3 file, URL, or - for standard input")
	flags.StringVar(&o.proto, "proto", "", "take the routes from this Protocol Buffers file, URL, or - for standard input")
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "the Service's namespace; by default that of the kubeconfig's context")
	flags.StringVar(&o.ClusterDomain, "cluster-domain", "", "the cluster's DNS domain; by default that of the control plane")
	flags.BoolVar(&o.ignoreCluster, "ignore-cluster", false, "never contact a cluster")
	o.registerRouteFlags(flags)
	o.format.register(flags)
	cmd.MarkFlagsMutuallyExclusive("template", "open-api", "proto")
	return cmd
}

func (o *profileOptions) run(ctx context.Context, e *env) error {
	switch {
	case !o.template && o.openAPI == "" && o.proto == "":
		return errors.New("choose where the routes come from: --template, --open-api FILE or --proto FILE")
	case len(validation.IsDNS1123Label(o.Name)) > 0:
		return fmt.Errorf("%q is not a Service's name; give the short name, and its namespace with -n", o.Name)
	case o.ClusterDomain != "" && len(validation.IsDNS1123Subdomain(o.ClusterDomain)) > 0:
		return fmt.Errorf("--cluster-domain %q is not a DNS name such as cluster.local", o.ClusterDomain)
	}
	if err := checkNamespaceFlag(o.Namespace); err != nil {
		return err
	}
	if err := o.complete(ctx, e); err != nil {
		return err
	}
	if o.routes {
		return o.printRoutes(ctx, e)
	}
	text, err := o.render(ctx, e.In)
	if err != nil {
		return err
	}
	// A client-side apply keeps a copy of the object, as JSON, in an annotation.
	if len(text) > apivalidation.TotalAnnotationSizeLimitB {
		e.notef("This profile may be too large for a client-side apply; use 'kubectl apply --server-side'.")
	}
	out := bytes.NewBufferString(text)
	if o.format.json {
		compact, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			return err
		}
		out.Reset()
		if err := json.Indent(out, append(compact, '\n'), "", "  "); err != nil {
			return err
		}
	}
	_, err = out.WriteTo(e.Out)
	return err
}

// complete fills in the namespace and the cluster domain.
func (o *profileOptions) complete(ctx context.Context, e *env) error {
	client, err := e.cluster.Client()
	if err == nil {
		o.Namespace = cmp.Or(o.Namespace, client.DefaultNamespace)
	}
	o.Namespace = cmp.Or(o.Namespace, metav1.NamespaceDefault)
	if o.ClusterDomain != "" || o.routes {
		return nil
	}
	mesh, defaultsErr := config.DefaultMesh(e.namespace)
	if defaultsErr != nil {
		return defaultsErr
	}
	if o.ClusterDomain = mesh.ClusterDomain; o.ignoreCluster {
		return nil
	}
	if err == nil {
		_, err = client.Ping(ctx)
	}
	if err == nil {
		mesh, err = stored.Mesh(ctx, client, e.namespace)
	}
	switch {
	case err == nil:
		o.ClusterDomain = mesh.ClusterDomain
	case errors.Is(err, cluster.ErrNoKubeconfig), apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		e.notef("Warning: cannot read the settings of a control plane in %s, so the cluster domain is taken to be %s; "+
			"set it with --cluster-domain", e.namespace, o.ClusterDomain)
	default:
		return fmt.Errorf("finding the cluster domain, which --cluster-domain or --ignore-cluster would avoid: %w", err)
	}
	return nil
}

func (o *profileOptions) render(ctx context.Context, stdin io.Reader) (string, error) {
	if o.template {
		return profile.Template(o.Service), nil
	}
	file, err := input.Read(ctx, cmp.Or(o.openAPI, o.proto), stdin)
	if err != nil {
		return "", err
	}
	var routes []serviceprofile.Route
	if o.proto != "" {
		routes, err = profile.ProtoRoutes(file.Text)
	} else {
		routes, err = profile.OpenAPIRoutes(file.Text)
	}
	text := ""
	if err == nil {
		text, err = profile.Render(o.Service, routes)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", file.Name, err)
	}
	return text, nil
}
