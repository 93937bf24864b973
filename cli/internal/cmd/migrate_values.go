package cmd

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/migrate"
	"example.com/linkerd/cli/internal/values"
)

func newMigrateValues(e *env) *cobra.Command {
	var from, stage string
	cmd := &cobra.Command{
		Use:   "values FILE...",
		Short: "Convert upstream's Helm values, and list each key as mapped, not needed or unsupported",
		Long: `Convert upstream's Helm values, with no cluster. Later files override earlier ones, and - is standard input.
The values go to stdout, and a line for each key to stderr. The exit status is 1 if an unsupported key
weakens security, or if install would refuse the result.`,
		Example: `  linkerd migrate values upstream.yaml > values.yaml
  linkerd migrate values --from stable-2.14 upstream.yaml upstream-ha.yaml > values.yaml
  linkerd migrate values --stage cni upstream-cni.yaml > cni.yaml`,
		Args: func(_ *cobra.Command, files []string) error {
			if len(files) == 0 {
				return errors.New("give a file of upstream's Helm values, or - for standard input")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&from, "from", "edge", "the upstream release whose defaults the files rely on: edge or stable-2.14")
	cmd.Flags().StringVar(&stage, "stage", "",
		"setup or control-plane prints only that chart's keys, for plain Helm; cni converts the values of upstream's CNI chart")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if from != "edge" && from != "stable-2.14" {
			return fmt.Errorf("--from %q: use edge or stable-2.14", from)
		}
		only, ok := map[string]*values.Schema{
			"": nil, "cni": nil, "setup": new(values.SchemaOf[values.Setup]()), "control-plane": new(values.SchemaOf[values.ControlPlane]()),
		}[stage]
		if !ok {
			return fmt.Errorf("--stage %q: use setup, control-plane or cni", stage)
		}
		given, err := migrate.ReadFiles(files, e.In)
		if err != nil {
			return err
		}
		converted, err := migrate.Convert(given, migrate.Source{CNI: stage == "cni", Stable: from != "edge"})
		if err != nil {
			return err
		}
		text, err := converted.YAML(only)
		if err != nil {
			return err
		}
		// The values are printed whatever follows, as a pipe into install would take no output for the defaults.
		if _, err := e.Out.Write(text); err != nil {
			return err
		}
		if err := errors.Join(converted.Report(e.Err, only != nil), converted.TryInstall(cmd.Context(), e.clock.Now())); err != nil {
			return err
		}
		if converted.WeakensSecurity() {
			return errors.New("the result is less secure than the input; deal with each key marked WEAKENS SECURITY, then take it out of the input")
		}
		return nil
	}
	return cmd
}
