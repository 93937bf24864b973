package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/install"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/names"
)

func newPrune(e *env) *cobra.Command {
	return newStaged(stageTexts{
		use:          "prune",
		both:         "Print the objects that this version no longer renders",
		setup:        "Print what is left over from an earlier setup stage",
		controlPlane: "Print what is left over from an earlier control-plane stage",
		example:      "  linkerd prune | kubectl delete -f -",
	}, func(cmd *cobra.Command, of stages) {
		var output outputFormat
		output.register(cmd.Flags())
		cmd.RunE = func(cmd *cobra.Command, _ []string) error {
			request, err := e.liveRequest(cmd.Context())
			if err != nil {
				return err
			}
			var all objects.List
			for _, stage := range []names.Stage{names.StageSetup, names.StageControlPlane} {
				if stage == names.StageSetup && !of.setup || stage == names.StageControlPlane && !of.controlPlane {
					continue
				}
				surplus, err := install.Prune(cmd.Context(), request, stage)
				if err != nil {
					return err
				}
				all = append(all, surplus...)
			}
			return printDeletions(e, output, all)
		}
	})
}

func newUninstall(e *env) *cobra.Command {
	return newStaged(stageTexts{
		use:          "uninstall",
		both:         "Print the objects to delete to remove an install",
		setup:        "Print the admin's objects to delete",
		controlPlane: "Print the owner's objects to delete",
		example:      "  linkerd uninstall | kubectl delete --ignore-not-found -f -",
	}, func(cmd *cobra.Command, of stages) {
		var output outputFormat
		var force bool
		uninstall := install.UninstallRequest{Setup: of.setup, ControlPlane: of.controlPlane}
		output.register(cmd.Flags())
		cmd.Flags().BoolVarP(&force, "force", "f", false, "go ahead though meshed pods remain, or the admin's record is gone")
		if of.setup {
			cmd.Flags().BoolVar(&uninstall.KeepNamespace, "keep-namespace", false, "keep the Namespace even if it would be empty")
		}
		cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
			if uninstall.Request, err = e.liveRequest(cmd.Context()); err != nil {
				return err
			}
			uninstall.Force = force
			plan, err := install.Uninstall(cmd.Context(), uninstall)
			if err != nil {
				return err
			}
			e.printNotes(plan)
			return printDeletions(e, output, plan.Objects)
		}
	})
}

func (e *env) liveRequest(ctx context.Context) (install.Request, error) {
	client, err := e.cluster.Connect(ctx)
	return install.Request{Namespace: e.namespace, State: client, Client: client, Now: e.clock.Now()}, err
}

func printDeletions(e *env, output outputFormat, list objects.List) error {
	if len(list) == 0 {
		e.notef("Nothing to delete.")
	}
	return output.write(e, list)
}
