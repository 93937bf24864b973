package cmd

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/cli/internal/check"
	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/internal/names"
)

// checkFlags are the flags of check and its subcommands.
type checkFlags struct {
	check.Options

	output string
	// pre, crds, proxy and cni are upstream's ways to choose the checks.
	pre, crds, proxy, cni bool
}

func newCheck(e *env) *cobra.Command {
	f := &checkFlags{}
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the cluster and the install, and say what to run next",
		Long: `Check the cluster, each stage of the install and the meshed pods.

Each failure has a cause, a command that fixes it and a section in docs/troubleshooting.md.
What you may not read is listed as "could not verify". That fails the run only if it hides
what you asked about: the mesh, a namespace, or the certificates of --min-cert-lifetime.
The exit status is 1 if a check failed, and otherwise 0.`,
		Example: `  linkerd check
  linkerd check data-plane -n shop
  linkerd check --fail-on-warning --min-cert-lifetime 720h -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.chooseAsUpstream(); err != nil {
				return err
			}
			return f.run(cmd, e)
		},
	}
	shared := cmd.PersistentFlags()
	shared.StringVarP(&f.output, "output", "o", "table", "table, short (only what needs attention) or json")
	shared.DurationVar(&f.Wait, "wait", 5*time.Minute, "how long to retry failures that time may fix, such as a pod that is starting")
	shared.BoolVar(&f.FailOnWarning, "fail-on-warning", false, "exit with status 1 on a warning too")
	shared.DurationVar(&f.MinCertLifetime, "min-cert-lifetime", 0, "fail if a CA, issuer or trust anchor expires sooner than this")
	shared.StringVar(&f.ExpectedVersion, "expected-version", "", "the release that the install should be at, if not this CLI's")
	flags := cmd.Flags()
	flags.BoolVar(&f.pre, "pre", false, "the same as 'check pre'")
	flags.BoolVar(&f.crds, "crds", false, "check only that the CRDs are served")
	flags.BoolVar(&f.proxy, "proxy", false, "run 'check control-plane' and 'check data-plane'")
	flags.BoolVar(&f.cni, "linkerd-cni-enabled", false, "with --pre, also run 'check cni'")

	sub := func(category check.Category, short string) *cobra.Command {
		sub := &cobra.Command{Use: string(category), Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, args []string) error {
			f.Categories, f.Stage = []check.Category{category}, names.Stage(strings.Join(args, ""))
			return f.run(cmd, e)
		}}
		cmd.AddCommand(sub)
		return sub
	}
	pre := sub(check.Pre, "Check that you can install a stage, by default the next one")
	pre.Use, pre.ValidArgs = "pre [setup|control-plane]", []string{string(names.StageSetup), string(names.StageControlPlane)}
	pre.Args = cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs)
	sub(check.Setup, "Check what the cluster admin installed").Aliases = []string{"config"}
	sub(check.CNI, "Check the CNI stage")
	sub(check.ControlPlane, "Check the control plane, and send a dry-run pod through its webhook")
	for _, command := range []*cobra.Command{cmd, sub(check.DataPlane, "Check the proxies, and the pods that should have one")} {
		command.Flags().StringVarP(&f.DataPlaneNamespace, "namespace", "n", "", "check the workloads of this namespace only")
	}
	return cmd
}

func (f *checkFlags) chooseAsUpstream() error {
	switch {
	case f.pre && (f.proxy || f.crds) || f.proxy && f.crds:
		return errors.New("--pre, --crds and --proxy exclude each other; with none of them, check runs everything")
	case f.cni && !f.pre:
		return errors.New("--linkerd-cni-enabled goes with --pre; to check an installed CNI stage, run 'linkerd check cni'")
	case f.cni:
		f.Categories = []check.Category{check.Pre, check.CNI}
	case f.pre:
		f.Categories = []check.Category{check.Pre}
	case f.crds:
		f.IDs = []string{check.CRDs}
	case f.proxy:
		f.Categories = []check.Category{check.ControlPlane, check.DataPlane}
	}
	return nil
}

func (f *checkFlags) run(cmd *cobra.Command, e *env) error {
	switch {
	case !slices.Contains([]string{"table", "short", "json"}, f.output):
		return fmt.Errorf("--output %q: use table, short or json", f.output)
	case f.Wait < 0 || f.MinCertLifetime < 0:
		return errors.New("--wait and --min-cert-lifetime cannot be negative")
	case f.DataPlaneNamespace != "" && len(validation.IsDNS1123Label(f.DataPlaneNamespace)) > 0:
		return fmt.Errorf("--namespace %q is not a namespace: use at most 63 lower-case letters, digits and hyphens", f.DataPlaneNamespace)
	}
	if f.MinCertLifetime > 0 && !f.JudgesCertificates() {
		e.notef("--min-cert-lifetime has no effect here, as these checks read no certificate; 'linkerd check' does.")
	}
	progress := report.NewProgress(e.Err, e.clock)
	f.Namespace, f.CNINamespace, f.Clock, f.Waiting = e.namespace, e.cniNamespace, e.clock, progress.Waiting
	result := check.Run(cmd.Context(), e.cluster, f.Options)
	progress.Stop()

	text := result.JSON()
	if f.output != "json" {
		text = result.Text(report.Style{Short: f.output == "short", Color: report.WantsColor(e.stdout, e.getenv)})
	}
	if _, err := io.WriteString(e.Out, text); err != nil {
		return err
	}
	if !result.Success {
		return errReported
	}
	return cmd.Context().Err()
}
