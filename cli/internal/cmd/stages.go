package cmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/permissions"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stage/cni"
	"example.com/linkerd/cli/internal/stage/controlplane"
	"example.com/linkerd/cli/internal/stage/setup"
	"example.com/linkerd/internal/suggest"
)

// stages says which stages a command acts on.
type stages struct{ setup, controlPlane, cni bool }

// list returns the stages in the order of installation, with no options.
func (s stages) list() (list []stage.Stage) {
	if s.setup {
		list = append(list, setup.Stage{})
	}
	if s.controlPlane {
		list = append(list, controlplane.Stage{})
	}
	if s.cni {
		list = append(list, cni.Stage{})
	}
	return list
}

// namespace returns the namespace that the stages are in.
func (s stages) namespace(e *env) string {
	if s.cni {
		return e.cniNamespace
	}
	return e.namespace
}

// stageTexts describe a command and its two subcommands.
type stageTexts struct{ use, both, setup, controlPlane, example string }

// newStaged returns a command that acts on both stages, with a subcommand for each.
func newStaged(texts stageTexts, build func(*cobra.Command, stages)) *cobra.Command {
	parent := &cobra.Command{Use: texts.use, Short: texts.both, Example: texts.example, Args: noUnknownStage}
	build(parent, stages{setup: true, controlPlane: true})
	admin := &cobra.Command{Use: "setup", Aliases: []string{"config"}, Short: texts.setup, Args: cobra.NoArgs}
	build(admin, stages{setup: true})
	controlPlane := &cobra.Command{Use: "control-plane", Short: texts.controlPlane, Args: cobra.NoArgs}
	build(controlPlane, stages{controlPlane: true})
	parent.AddCommand(admin, controlPlane)
	return parent
}

func noUnknownStage(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var known []string
	for _, subcommand := range cmd.Commands() {
		known = append(known, subcommand.Name())
	}
	if near := suggest.Near(args[0], known); near != "" {
		return fmt.Errorf("%q is not a stage; the nearest is '%s %s'", args[0], cmd.CommandPath(), near)
	}
	return fmt.Errorf("%q is not a stage of '%s'; use one of %s", args[0], cmd.CommandPath(), strings.Join(known, ", "))
}

// outputFormat is the -o flag of a command that prints manifests.
type outputFormat struct{ json, given bool }

func (o *outputFormat) register(flags *pflag.FlagSet) { flags.VarP(o, "output", "o", "yaml or json") }

func (o *outputFormat) Type() string { return "string" }

func (o *outputFormat) String() string {
	if o.json {
		return "json"
	}
	return "yaml"
}

func (o *outputFormat) Set(text string) error {
	o.given = true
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

// writePermissions prints what --explain shows: a table, unless -o asks for a list.
func (o *outputFormat) writePermissions(e *env, list []permissions.Permission) error {
	switch {
	case o.json:
		encoder := json.NewEncoder(e.Out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(list)
	case o.given:
		text, err := yaml.Marshal(list)
		if err == nil {
			_, err = e.Out.Write(text)
		}
		return err
	}
	table := tabwriter.NewWriter(e.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WHO\tWHERE\tMAY\tWHAT\tWHY")
	for _, p := range list {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", p.Who, p.Where, p.May, p.What, p.Why)
	}
	return table.Flush()
}

func (e *env) printNotes(notes []string) {
	for _, note := range notes {
		e.notef("%s", note)
	}
}
