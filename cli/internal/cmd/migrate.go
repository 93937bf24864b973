package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/migrate/takeover"
	"example.com/linkerd/cli/internal/values"
)

const maxDNSWait = time.Hour

func newMigrate(e *env) *cobra.Command {
	cmd := &cobra.Command{
		Use: "migrate", Short: "Take over a running upstream Linkerd, with no restart of its meshed pods", Args: noUnknownStage,
		Long: `Report what taking over upstream Linkerd would change, and what stops it. The report goes to stderr, and changes nothing.
Each step prints a shell script of kubectl commands for a cluster admin to run, and can be repeated.`,
		Example: `  linkerd migrate                # the report
  linkerd migrate start  | sh    # run this control plane beside upstream's
  linkerd migrate switch | sh    # send the proxies to it
  linkerd migrate --back | sh    # return to upstream, or
  linkerd migrate finish | sh    # remove upstream's control plane for good`,
	}
	flags := newMoveFlags(cmd, true)
	back := cmd.Flags().Bool("back", false, "print the script that returns to upstream, instead of the report")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *back {
			return flags.printScript(cmd, e, (*takeover.Install).Back)
		}
		install, err := flags.find(cmd, e)
		if err != nil {
			return err
		}
		report, err := install.Report(cmd.Context())
		if err != nil {
			return err
		}
		return report.Write(e.Err)
	}
	for _, name := range []string{"accept", "values", "set", "set-string", "set-file"} {
		cmd.MarkFlagsMutuallyExclusive("back", name)
	}

	var skipChecks bool
	finish := newMoveStep(e, "finish", "Print the last step, which removes upstream's control plane and cannot be undone", false,
		func(install *takeover.Install, ctx context.Context) (string, error) {
			return install.Finish(ctx, skipChecks)
		})
	finish.Flags().BoolVar(&skipChecks, "skip-checks", false, "go on even if the proxies do not work with this control plane")
	cmd.AddCommand(
		newMoveStep(e, "start", "Print the first step, which runs this control plane beside upstream's", true, (*takeover.Install).Start),
		newMoveStep(e, "switch", "Print the second step, which sends the proxies to this control plane", false, (*takeover.Install).Switch),
		finish, newMigrateValues(e))
	return cmd
}

// A moveStep returns the script of one step.
type moveStep func(*takeover.Install, context.Context) (string, error)

func newMoveStep(e *env, use, short string, takesValues bool, step moveStep) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, Example: "  linkerd migrate " + use + " | sh"}
	flags := newMoveFlags(cmd, takesValues)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return flags.printScript(cmd, e, step) }
	return cmd
}

// moveFlags are the flags of the report and of the steps.
type moveFlags struct {
	// values is nil for a step that uses the stored ones.
	values  *valueFlags
	accept  []string
	dnsWait time.Duration
}

func newMoveFlags(cmd *cobra.Command, takesValues bool) *moveFlags {
	f := &moveFlags{}
	cmd.Flags().StringSliceVar(&f.accept, "accept", nil, "go on despite the risks of these names that the report has now; later steps remember them")
	cmd.Flags().DurationVar(&f.dnsWait, "dns-wait", takeover.DefaultDNSWait, "how long a pod may keep an answer of cluster DNS; later steps remember it")
	if takesValues {
		f.values = &valueFlags{}
		table := slices.DeleteFunc(valueFlagTable(), func(flag valueFlag) bool {
			return !slices.Contains([]string{"registry", "controller-image", "proxy-image", "exclude-namespaces"}, flag.name)
		})
		f.values.register(cmd.Flags(), table, values.SchemaOf[values.Setup](), values.SchemaOf[values.ControlPlane]())
	}
	return f
}

func (f *moveFlags) find(cmd *cobra.Command, e *env) (*takeover.Install, error) {
	options := takeover.Options{Namespace: e.namespace, Now: e.clock.Now(), Accept: f.accept}
	if cmd.Flags().Changed("dns-wait") {
		if f.dnsWait < time.Second || f.dnsWait > maxDNSWait {
			return nil, errors.New("--dns-wait: use 1s to 1h")
		}
		options.DNSWait = &f.dnsWait
	}
	if f.values != nil {
		given, err := f.values.read(e)
		if err != nil {
			return nil, err
		}
		choices, err := values.Split(given, values.SchemaOf[values.Setup](), values.SchemaOf[values.ControlPlane]())
		if err != nil {
			return nil, fmt.Errorf("invalid values:\n%w", err)
		}
		options.Setup, options.ControlPlane = choices[0], choices[1]
	}
	var err error
	if options.Client, err = e.cluster.Connect(cmd.Context()); err != nil {
		return nil, err
	}
	return takeover.Find(cmd.Context(), options)
}

func (f *moveFlags) printScript(cmd *cobra.Command, e *env, step moveStep) error {
	install, err := f.find(cmd, e)
	if err != nil {
		return err
	}
	script, err := step(install, cmd.Context())
	if err != nil {
		return err
	}
	_, err = io.WriteString(e.Out, script)
	return err
}
