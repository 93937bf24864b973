// Package stage runs install, upgrade, prune and uninstall over the stages of an install. It never writes to a cluster.
// The packages setup, controlplane and cni below it implement Stage.
package stage

import (
	"context"
	"fmt"
	"slices"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/diff"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/permissions"
	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// A Stage is a set of objects that one role applies. Its value holds the options that only that stage has.
type Stage interface {
	// Name is the value of names.LabelStage on the stage's objects.
	Name() names.Stage
	// Render adds the stage's objects to out, which holds those of the earlier stages of the same command.
	Render(ctx context.Context, r Request, out *Rendering) error
	// Expected returns the installed stage's record, and the objects that this CLI renders from it.
	Expected(ctx context.Context, r Request) (config.Stored, objects.List, error)
	// Uninstall returns references to delete. The dependents are later stages that the same command removes.
	Uninstall(ctx context.Context, r Request, dependents []Stage) (*Plan, error)
}

// A Rendering is what the stages of one command render.
type Rendering struct {
	// Shared holds the CRDs and their roles, which belong to no single control plane.
	Shared Plan
	Parts  []*Part
}

// A Part holds the objects for one namespace, which are pre-checked together.
type Part struct {
	*Plan

	Namespace string
	// Stage is the first stage among the objects. If that is setup, Record is the admin's record.
	Stage  names.Stage
	Record *config.Setup
}

// A Preflight returns an error if a stage's objects could not be applied, and otherwise any warnings about them.
type Preflight func(ctx context.Context, client *cluster.Client, namespace string, stage names.Stage, list objects.List) ([]string, error)

// A Result is what install or upgrade prints.
type Result struct {
	// Messages are for stderr, even if the command then fails.
	Messages []string
	Objects  objects.List
	// Permissions and Diff are set if the request asks for them.
	Permissions []permissions.Permission
	Diff        string
}

// Install renders the stages in order, for an install or an upgrade. A nil preflight skips the pre-checks.
func Install(ctx context.Context, r Request, stages []Stage, preflight Preflight) (result Result, err error) {
	var out Rendering
	r.BothStages = len(stages) > 1
	for _, s := range stages {
		if err := s.Render(ctx, r, &out); err != nil {
			return Result{Messages: out.Shared.Notes}, err
		}
	}
	result = Result{Messages: out.Shared.Notes, Objects: slices.Clone(out.Shared.Objects)}
	var messages, warnings []string
	for _, part := range out.Parts {
		result.Objects = append(result.Objects, part.Objects...)
		messages = slices.Concat(messages, part.Notes, part.Warnings)
		warnings = append(warnings, part.Warnings...)
	}
	switch {
	case r.Explain:
		result.Permissions, err = explain(result.Objects, out.Parts, stages[len(stages)-1].Name() == names.StageSetup)
		return result, err
	case r.Diff:
		result.Messages = append(result.Messages, warnings...)
		result.Diff, err = diff.Unified(ctx, r.State, result.Objects)
		return result, err
	case preflight != nil && r.Client != nil:
		for _, part := range out.Parts {
			found, err := preflight(ctx, r.Client, part.Namespace, part.Stage, slices.Concat(out.Shared.Objects, part.Objects))
			if err != nil {
				return result, err
			}
			messages = append(messages, found...)
		}
	}
	result.Messages = append(result.Messages, messages...)
	return result, nil
}

// explain lists what the objects grant. For a setup stage alone it adds the control-plane stage, as a reviewer approves both.
func explain(list objects.List, parts []*Part, setupOnly bool) ([]permissions.Permission, error) {
	var records []*config.Setup
	for _, part := range parts {
		if part.Record == nil {
			continue
		}
		records = append(records, part.Record)
		if setupOnly && part.Record.HasWebhook() {
			choices := config.Stored{Choices: fmt.Appendf(nil, `{"viz":%t,"tap":%t}`, part.Record.Viz, part.Record.Tap)}
			owners, err := render.ExpectedControlPlane(part.Record, &config.ControlPlane{Stored: choices})
			if err != nil {
				return nil, err
			}
			list = slices.Concat(list, owners)
		}
	}
	return permissions.Explain(list, records)
}
