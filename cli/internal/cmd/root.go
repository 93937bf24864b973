// Package cmd holds the commands of the CLI. Each one reads its flags, makes one call and prints.
package cmd

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/names"
)

// Streams are a command's input and outputs. Manifests and results go to Out, everything else to Err.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// env is what every command is given.
type env struct {
	Streams
	// stdout is what Out writes to, for asking whether it is a terminal.
	stdout io.Writer
	args   []string
	getenv func(string) string
	clock  clock.Clock

	// namespace is the control plane's, and namespaceChosen says that it is not the default.
	namespace       string
	namespaceChosen bool
	cniNamespace    string
	verbose         bool
	cluster         cluster.Options
}

func newRoot(e *env) *cobra.Command {
	root := &cobra.Command{
		Use:   "linkerd",
		Short: "Install, check and upgrade a service mesh, in stages split by privilege",
		Long: `An independent control plane for the stock linkerd2-proxy sidecar.
It prints YAML for you to apply, and never writes to a cluster itself.`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return e.resolve(cmd) },
	}
	root.SetIn(e.In)
	root.SetOut(e.Out)
	root.SetErr(e.Err)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", cmp.Or(unknownSubcommand(cmd, e.args), err), cmd.CommandPath())
	})

	flags := root.PersistentFlags()
	flags.StringVarP(&e.namespace, "linkerd-namespace", "l", names.DefaultNamespace,
		"the control plane's namespace (also -L, or $LINKERD_NAMESPACE)")
	// A flag has one short form, so upstream's spelling needs a flag of its own.
	flags.VarPF(flags.Lookup("linkerd-namespace").Value, "control-plane-namespace", "L", "").Hidden = true
	flags.StringVar(&e.cniNamespace, "cni-namespace", names.DefaultCNINamespace, "the namespace of the CNI stage")
	flags.StringVar(&e.cluster.Kubeconfig, "kubeconfig", "", "the kubeconfig file to use")
	flags.StringVar(&e.cluster.Context, "context", "", "the kubeconfig context to use")
	flags.StringVar(&e.cluster.As, "as", "", "a user to impersonate")
	flags.StringArrayVar(&e.cluster.AsGroups, "as-group", nil, "a group to impersonate (repeatable)")
	flags.BoolVar(&e.verbose, "verbose", false, "log each API request to stderr")

	root.AddCommand(
		newInstall(e),
		newUpgrade(e),
		newCheck(e),
		newPrune(e),
		newUninstall(e),
		newMigrate(e),
		newInject(e),
		newUninject(e),
		newProfile(e),
		newAuthz(e),
		newIdentity(e),
		newDiagnostics(e),
		newStat(e),
		newRoutes(e),
		newEdges(e),
		newTap(e),
		newTop(e),
		newDashboard(e),
		newViz(e),
		newVersion(e),
	)
	addCNI(root, e)
	return root
}

// unknownSubcommand reports a word where cmd wants a subcommand. Cobra parses flags first, and would blame one that was meant for it.
func unknownSubcommand(cmd *cobra.Command, commandLine []string) error {
	_, rest, err := cmd.Root().Find(commandLine)
	if err != nil || !cmd.HasSubCommands() {
		return err
	}
	flags := cmd.Flags()
	flags.ParseErrorsAllowlist.UnknownFlags = true
	if parsed := flags.Parse(rest) == nil; parsed && flags.NArg() > 0 {
		return cmd.ValidateArgs(flags.Args())
	}
	return nil
}

// resolve settles the global flags once they are parsed.
func (e *env) resolve(cmd *cobra.Command) error {
	source := "--linkerd-namespace"
	e.namespaceChosen = cmd.Flags().Changed("linkerd-namespace") || cmd.Flags().Changed("control-plane-namespace")
	if fromEnv := e.getenv("LINKERD_NAMESPACE"); fromEnv != "" && !e.namespaceChosen {
		e.namespace, e.namespaceChosen, source = fromEnv, true, "LINKERD_NAMESPACE"
	}
	if len(validation.IsDNS1123Label(e.namespace)) > 0 {
		if strings.Contains(e.namespace, "=") {
			return fmt.Errorf("%s %q is not a namespace: -l names the control plane's namespace, never a selector", source, e.namespace)
		}
		return fmt.Errorf("%s %q is not a namespace: use at most 63 lower-case letters, digits and hyphens", source, e.namespace)
	}
	e.cluster.KubeconfigEnv, e.cluster.Notes = e.getenv("KUBECONFIG"), e.Err
	if e.verbose {
		e.cluster.Trace = e.Err
	}
	return nil
}

// notef prints a line for the user beside the command's output.
func (e *env) notef(format string, args ...any) { fmt.Fprintf(e.Err, format+"\n", args...) }
