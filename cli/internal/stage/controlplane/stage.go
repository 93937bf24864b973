// Package controlplane is the stage that the namespace's owner applies: everything inside the control plane's namespace.
package controlplane

import (
	"context"
	"fmt"

	"example.com/linkerd/cli/internal/inventory"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/rotation"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// Stage installs the control plane in the namespace of the request.
type Stage struct {
	rotation.MeshOptions

	Choices values.Tree
	// Setup is the saved YAML of the setup stage, if the user gave it.
	Setup stored.Source
}

// Name implements stage.Stage.
func (Stage) Name() names.Stage { return names.StageControlPlane }

// Render implements stage.Stage. After a setup stage it builds on that stage's objects, and joins their part.
func (s Stage) Render(ctx context.Context, r stage.Request, out *stage.Rendering) error {
	r.Choices = s.Choices
	request := Request{Request: r, MeshOptions: s.MeshOptions, Setup: s.Setup}
	if len(out.Parts) > 0 {
		request.Setup, request.WithSetup = stored.Manifests(out.Parts[0].Objects), true
	} else {
		out.Parts = []*stage.Part{{Plan: &stage.Plan{}, Namespace: r.Namespace, Stage: s.Name()}}
	}
	plan, err := Render(ctx, request)
	if err != nil {
		return err
	}
	part := out.Parts[0]
	part.Objects = append(part.Objects, plan.Objects...)
	part.Notes = append(part.Notes, plan.Notes...)
	part.Warnings = append(part.Warnings, plan.Warnings...)
	return nil
}

// Expected implements stage.Stage.
func (Stage) Expected(ctx context.Context, r stage.Request) (config.Stored, objects.List, error) {
	setup, err := stored.SetupCopy(ctx, r.State, r.Namespace)
	if err != nil {
		return config.Stored{}, nil, fmt.Errorf("%w; see '%s'", err, stage.Command("check", r.Namespace))
	}
	record, err := stored.ControlPlane(ctx, r.State, r.Namespace)
	if err != nil {
		return config.Stored{}, nil, fmt.Errorf("%w; see '%s'", err, stage.Command("check", r.Namespace))
	}
	expected, err := render.ExpectedControlPlane(setup, record)
	return record.Stored, expected, err
}

// Uninstall implements stage.Stage.
func (s Stage) Uninstall(ctx context.Context, r stage.Request, _ []stage.Stage) (*stage.Plan, error) {
	setup, err := stored.SetupCopy(ctx, r.State, r.Namespace)
	if stored.Absent(err) {
		setup = r.UnknownSetup()
	} else if err != nil {
		return nil, err
	}
	plan := &stage.Plan{}
	if err := r.GuardMeshedPods(ctx, setup, plan); err != nil {
		return nil, err
	}
	if plan.Objects, err = inventory.Live(ctx, r.Client, r.Namespace, s.Name()); err != nil {
		return nil, err
	}
	if setup.HasWebhook() && len(plan.Objects) > 0 {
		plan.Notef("The webhooks will refuse pods that ask for a proxy until a cluster admin runs: %s | kubectl delete "+
			"--ignore-not-found -f -", stage.Command("uninstall setup", r.Namespace))
		for _, extension := range setup.Extensions() {
			plan.Notef("Until then, %s.", stage.ExtensionWarning(extension.APIService))
		}
	}
	return plan, nil
}
