// Package cni is the optional stage whose plugin redirects traffic in place of the privileged init container.
package cni

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/inventory"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/render"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// RoleName is the name of the ClusterRole, and also of the DaemonSet.
const RoleName = "linkerd-cni"

// Stage installs the plugin in the namespace of the request.
type Stage struct{ Choices values.Tree }

// Name implements stage.Stage.
func (Stage) Name() names.Stage { return names.StageCNI }

// Render implements stage.Stage.
func (s Stage) Render(ctx context.Context, r stage.Request, out *stage.Rendering) error {
	r.Choices = s.Choices
	if err := guardOtherCNI(ctx, r); err != nil {
		return err
	}
	if err := guardCNINamespace(ctx, r); err != nil {
		return err
	}
	plan := &stage.Plan{}
	out.Parts = append(out.Parts, &stage.Part{Plan: plan, Namespace: r.Namespace, Stage: s.Name()})
	var previous *config.Stored
	record, err := stored.CNI(ctx, r.State, r.Namespace)
	switch {
	case err == nil:
		previous = &record.Stored
		if err := r.GuardStored(names.StageCNI, *previous); err != nil {
			return err
		}
		if !r.Upgrade {
			plan.Notef("Namespace %q already holds the CNI stage; its stored choices are kept.", r.Namespace)
		}
	case !stored.Absent(err):
		return err
	case r.Upgrade:
		return noCNIRecord(r, err)
	default:
		plan.Notef("Pods use the plugin once their control plane has --linkerd-cni-enabled. First wait for: %s",
			stage.CNICommand("check", r.Namespace))
	}
	choices, err := r.MergeChoices(values.SchemaOf[values.CNI](), previous,
		[]string{"createNamespace", "destCNINetDir", "destCNIBinDir", "proxy.ports"}, plan)
	if err != nil {
		return err
	}
	release := render.CNI(r.Namespace, config.Stored{}, choices)
	settings, err := render.Resolve[values.CNI](release)
	if err != nil {
		return err
	}
	ports := settings.Proxy.Ports
	listeners := []int32{ports.Inbound, ports.Outbound, ports.Control, ports.Admin}
	if len(slices.Compact(slices.Sorted(slices.Values(listeners)))) < len(listeners) {
		return fmt.Errorf("proxy.ports: two listeners share a port in %+v; give each its own", ports)
	}
	if plan.Objects, err = release.Render(); err == nil && previous == nil {
		err = guardLostCNIChoices(ctx, r, plan)
	}
	return err
}

// Expected implements stage.Stage.
func (Stage) Expected(ctx context.Context, r stage.Request) (config.Stored, objects.List, error) {
	if err := guardOtherCNI(ctx, r); err != nil {
		return config.Stored{}, nil, err
	}
	release, err := render.StoredCNI(ctx, r.State, r.Namespace)
	switch {
	case stored.Absent(err):
		return config.Stored{}, nil, noCNIRecord(r, err)
	case err != nil:
		return config.Stored{}, nil, err
	}
	expected, err := release.Render()
	return release.Stored, expected, err
}

// Uninstall implements stage.Stage.
func (Stage) Uninstall(ctx context.Context, r stage.Request, _ []stage.Stage) (*stage.Plan, error) {
	if err := guardOtherCNI(ctx, r); err != nil {
		return nil, err
	}
	live, err := inventory.Live(ctx, r.Client, r.Namespace, names.StageCNI)
	if err != nil {
		return nil, err
	}
	plan := &stage.Plan{Objects: live}
	if len(live) > 0 {
		if err := guardCNIUsers(ctx, r, plan); err != nil {
			return nil, err
		}
	}
	if record, err := stored.CNI(ctx, r.State, r.Namespace); err == nil && record.Helm {
		plan.Notef("A Helm release manages this stage; 'helm uninstall' also removes its history.")
	}
	reference := objects.Reference(corev1.SchemeGroupVersion.WithKind("Namespace"), "", r.Namespace)
	namespace, err := r.State.Get(ctx, reference)
	switch {
	case apierrors.IsNotFound(err):
		return plan, nil
	case err != nil:
		return nil, fmt.Errorf("reading Namespace %s: %w", r.Namespace, err)
	case r.KeepNamespace || namespace.GetLabels()[names.LabelStage] != string(names.StageCNI):
		return plan, nil
	}
	return plan, r.DeleteNamespaceIfEmpty(ctx, plan)
}

func noCNIRecord(r stage.Request, cause error) error {
	return fmt.Errorf("there is no usable record of a CNI stage in namespace %q (%w)\n"+
		"Run this with the flags of the first install:\n  %s | kubectl apply -f -",
		r.Namespace, cause, stage.CNICommand("install", r.Namespace))
}
