package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/stage"
)

func newPrune(e *env) *cobra.Command {
	return newStaged(stageTexts{
		use:          "prune",
		both:         "Print the objects that this version no longer renders",
		setup:        "Print what is left over from an earlier setup stage",
		controlPlane: "Print what is left over from an earlier control-plane stage",
		example:      "  linkerd prune | kubectl delete -f -",
	}, e.buildPrune)
}

func newUninstall(e *env) *cobra.Command {
	return newStaged(stageTexts{
		use:          "uninstall",
		both:         "Print the objects to delete to remove an install",
		setup:        "Print the admin's objects to delete",
		controlPlane: "Print the owner's objects to delete",
		example:      "  linkerd uninstall | kubectl delete --ignore-not-found -f -",
	}, e.buildUninstall)
}

func (e *env) buildPrune(cmd *cobra.Command, of stages) {
	e.buildRemoval(cmd, of, &stage.Request{}, stage.Prune)
}

func (e *env) buildUninstall(cmd *cobra.Command, of stages) {
	var request stage.Request
	cmd.Flags().BoolVarP(&request.Force, "force", "f", false, "go ahead though meshed pods remain, or the admin's record is gone")
	if of.setup || of.cni {
		cmd.Flags().BoolVar(&request.KeepNamespace, "keep-namespace", false, "keep the Namespace even if it would be empty")
	}
	e.buildRemoval(cmd, of, &request, stage.Uninstall)
}

// A removal works out which objects to delete.
type removal func(context.Context, stage.Request, []stage.Stage) (*stage.Plan, error)

// buildRemoval makes cmd print the objects that remove returns. Flags may fill in the request until the command runs.
func (e *env) buildRemoval(cmd *cobra.Command, of stages, request *stage.Request, remove removal) {
	var output outputFormat
	output.register(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := e.cluster.Connect(cmd.Context())
		if err != nil {
			return err
		}
		request.Namespace, request.State, request.Client, request.Now = of.namespace(e), client, client, e.clock.Now()
		if !of.cni && !request.Force {
			if err := move.Guard(cmd.Context(), client, request.Namespace); err != nil {
				return err
			}
		}
		plan, err := remove(cmd.Context(), *request, of.list())
		if err != nil {
			return err
		}
		e.printNotes(plan.Notes)
		if len(plan.Objects) == 0 {
			e.notef("Nothing to delete.")
		}
		return output.write(e, plan.Objects)
	}
}
