package cmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/cli/internal/injectfile"
	"example.com/linkerd/cli/internal/input"
	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/yamledit"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/pkg/podmutation"
)

type injectOptions struct {
	injectfile.Options
	fromManifests []string
	podMutations  []string
	ignoreCluster bool
}

func newInject(e *env) *cobra.Command {
	var o injectOptions
	cmd := &cobra.Command{
		Use:   "inject INPUT...",
		Short: "Add the workloads of a manifest to the mesh",
		Long: `Add the workloads and namespaces of a manifest to the mesh, changing only the lines that must change.

INPUT is a YAML or JSON file, a folder, a URL, or - for standard input.
By default each pod gets the annotation that asks the webhook for a proxy, and no cluster is needed.`,
		Example: `  linkerd inject app.yaml | kubectl apply -f -
  kubectl get deployments -o yaml | linkerd inject - | kubectl apply -f -
  linkerd inject --manual --from-manifests install.yaml app/`,
		Args: needsInput,
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, e, args) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.Manual, "manual", false, "write the whole sidecar, so that the pods need no webhook")
	flags.StringArrayVar(&o.fromManifests, "from-manifests", nil,
		"read the control plane's settings from this saved install YAML, not from the cluster (repeatable)")
	flags.StringArrayVar(&o.podMutations, "pod-mutation", nil, "with --manual, also apply the PodMutations in this file (repeatable)")
	flags.BoolVar(&o.ignoreCluster, "ignore-cluster", false, "never contact a cluster")
	flags.StringVarP(&o.Namespace, "namespace", "n", "",
		"the namespace of objects that name none; with --manual and a cluster, the context's by default")
	flags.VarP((*manifestFormat)(&o.Format), "output", "o", manifestFormatUsage)
	addSidecarFlags(flags)
	return cmd
}

func (o *injectOptions) run(cmd *cobra.Command, e *env, args []string) (err error) {
	if len(o.podMutations) > 0 && !o.Manual {
		return errors.New("--pod-mutation shows a PodMutation's effect on the whole sidecar; add --manual")
	}
	if o.Manual && o.ignoreCluster && len(o.fromManifests) == 0 {
		return errors.New("--manual needs the mesh's trust anchors; " +
			"with --ignore-cluster, pass the saved output of 'linkerd install' as --from-manifests FILE")
	}
	if err := checkNamespaceFlag(o.Namespace); err != nil {
		return err
	}
	if err := oneStdin(args, o.fromManifests, o.podMutations); err != nil {
		return err
	}
	if o.Annotations, err = sidecarAnnotations(cmd.Flags(), e.getenv); err != nil {
		return err
	}
	files, err := input.Manifests(cmd.Context(), args, e.In)
	if err != nil {
		return err
	}
	if o.Manual || len(o.fromManifests) > 0 {
		if err := o.loadInstall(cmd.Context(), e); err != nil {
			return err
		}
	}
	return e.printEdited(injectfile.Inject(cmd.Context(), files, o.Options))
}

func (o *injectOptions) loadInstall(ctx context.Context, e *env) error {
	var mutations []*podmutation.Mutation
	for _, path := range o.podMutations {
		file, err := input.Read(ctx, path, e.In)
		if err != nil {
			return err
		}
		parsed, err := podmutation.Parse([]byte(file.Text))
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name, yamledit.Explain(file.Text, err))
		}
		mutations = append(mutations, parsed...)
	}
	source, namespace, err := o.installSource(ctx, e)
	if err != nil {
		return err
	}
	o.Install, err = injectfile.LoadInstall(ctx, source, namespace, mutations)
	switch {
	case apierrors.IsNotFound(err) && len(o.fromManifests) > 0:
		return fmt.Errorf("--from-manifests holds no control plane for namespace %s; pass the output of 'linkerd install control-plane'",
			namespace)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the cluster has no control plane in namespace %s; install one, or name its namespace with -l", namespace)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w; ask its owner for the saved install YAML and pass --from-manifests, or leave out --manual", err)
	}
	return err
}

// installSource returns where the control plane's settings are, and its namespace.
func (o *injectOptions) installSource(ctx context.Context, e *env) (stored.Source, string, error) {
	if len(o.fromManifests) == 0 {
		client, err := e.cluster.Connect(ctx)
		if err != nil {
			return nil, "", fmt.Errorf("--manual reads the control plane's settings from the cluster, "+
				"or from --from-manifests FILE: %w", err)
		}
		if o.Namespace == "" {
			o.Namespace = client.DefaultNamespace
		}
		return client, e.namespace, move.Guard(ctx, client, e.namespace)
	}
	saved, err := readManifests(e, "--from-manifests", o.fromManifests...)
	if mesh := objects.List(saved).Find("ConfigMap", names.MeshConfigMap); mesh != nil && !e.namespaceChosen {
		return saved, mesh.GetNamespace(), nil
	}
	return saved, e.namespace, err
}

func needsInput(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("name a file, a folder or a URL, or - for standard input; see '%s --help'", cmd.CommandPath())
	}
	return nil
}

func checkNamespaceFlag(namespace string) error {
	if namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		return fmt.Errorf("--namespace %q is not a namespace: use at most 63 lower-case letters, digits and hyphens", namespace)
	}
	return nil
}

func oneStdin(sourceLists ...[]string) error {
	seen := false
	for _, sources := range sourceLists {
		for _, source := range sources {
			if source == "-" && seen {
				return errors.New("standard input can be read only once; pass - for one input")
			}
			seen = seen || source == "-"
		}
	}
	return nil
}

func (e *env) printEdited(result *injectfile.Result, err error) error {
	if err != nil {
		return err
	}
	if _, err := e.Out.Write(result.Manifest); err != nil {
		return fmt.Errorf("writing the manifest: %w", err)
	}
	fmt.Fprint(e.Err, result.Report)
	return nil
}

const manifestFormatUsage = "yaml or json; by default each document stays as it is written"

// manifestFormat is the value of --output for a command that edits manifests.
type manifestFormat injectfile.Format

func (f *manifestFormat) String() string { return string(*f) }
func (f *manifestFormat) Type() string   { return "format" }

func (f *manifestFormat) Set(value string) error {
	if format := injectfile.Format(value); format != injectfile.YAML && format != injectfile.JSON {
		return errors.New("use yaml or json")
	}
	*f = manifestFormat(value)
	return nil
}
