package cmd

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/linkerd/cli/internal/install"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/suggest"
)

// stages says which stages a command acts on.
type stages struct{ setup, controlPlane bool }

// stageTexts describe a command and its two subcommands.
type stageTexts struct{ use, both, setup, controlPlane, example string }

// newStaged returns a command that acts on both stages, with a subcommand for each.
func newStaged(texts stageTexts, build func(*cobra.Command, stages)) *cobra.Command {
	parent := &cobra.Command{Use: texts.use, Short: texts.both, Example: texts.example, Args: noUnknownStage}
	build(parent, stages{setup: true, controlPlane: true})
	setup := &cobra.Command{Use: "setup", Aliases: []string{"config"}, Short: texts.setup, Args: cobra.NoArgs}
	build(setup, stages{setup: true})
	controlPlane := &cobra.Command{Use: "control-plane", Short: texts.controlPlane, Args: cobra.NoArgs}
	build(controlPlane, stages{controlPlane: true})
	parent.AddCommand(setup, controlPlane)
	return parent
}

func noUnknownStage(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var known []string
	for _, stage := range cmd.Commands() {
		known = append(known, stage.Name())
	}
	return fmt.Errorf("%q is not a stage; the nearest is '%s %s'", args[0], cmd.CommandPath(), suggest.Nearest(args[0], known))
}

// outputFormat is the -o flag of a command that prints manifests.
type outputFormat struct{ json bool }

func (o *outputFormat) register(flags *pflag.FlagSet) { flags.VarP(o, "output", "o", "yaml or json") }

func (o *outputFormat) Type() string { return "string" }

func (o *outputFormat) String() string {
	if o.json {
		return "json"
	}
	return "yaml"
}

func (o *outputFormat) Set(text string) error {
	if o.json = text == "json"; !o.json && text != "yaml" {
		return errors.New("use yaml or json")
	}
	return nil
}

// write prints the objects in one piece, so that a failure never leaves half a manifest.
func (o *outputFormat) write(e *env, list objects.List) error {
	encode := list.YAML
	if o.json {
		encode = list.JSON
	}
	text, err := encode()
	if err != nil {
		return err
	}
	if _, err := e.Out.Write(text); err != nil {
		return fmt.Errorf("writing the manifests: %w", err)
	}
	return nil
}

func (e *env) printNotes(plan *install.Plan) {
	for _, note := range plan.Notes {
		e.notef("%s", note)
	}
}
