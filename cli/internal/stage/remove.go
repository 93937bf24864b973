package stage

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/inventory"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

// Prune returns references to the objects of the stages that this version no longer renders.
func Prune(ctx context.Context, r Request, stages []Stage) (*Plan, error) {
	plan := &Plan{}
	for _, s := range stages {
		record, expected, err := s.Expected(ctx, r)
		if err != nil {
			return nil, err
		}
		// An object that another version rendered may still be in use.
		if record.Version != version.String() {
			title, upgrade := string(s.Name()), Command("upgrade "+string(s.Name()), r.Namespace)
			if s.Name() == names.StageCNI {
				title, upgrade = "CNI", CNICommand("upgrade", r.Namespace)
			}
			return nil, fmt.Errorf("the %s stage is at version %s and this CLI is %s; "+
				"prune with the CLI of that version, or first run:\n  %s | kubectl apply -f -", title, record.Version, version.String(),
				upgrade)
		}
		surplus, err := inventory.Surplus(ctx, r.Client, r.Namespace, s.Name(), expected)
		if err != nil {
			return nil, err
		}
		plan.Objects = append(plan.Objects, surplus...)
	}
	return plan, nil
}

// Uninstall returns references to delete, in an order that leaves the cluster working if the deletion is interrupted.
func Uninstall(ctx context.Context, r Request, stages []Stage) (*Plan, error) {
	return stages[0].Uninstall(ctx, r, stages[1:])
}

// UnknownSetup stands in for a lost record. With it, an uninstall deletes the least and looks for meshed pods everywhere.
func (r Request) UnknownSetup() *config.Setup {
	return &config.Setup{Namespace: r.Namespace, Scope: config.ScopeCluster, CAMode: config.CAGenerated, NoNamespace: true}
}

// GuardMeshedPods refuses to remove a control plane that meshed pods still use.
func (r Request) GuardMeshedPods(ctx context.Context, setup *config.Setup, plan *Plan) error {
	if r.Force {
		return nil
	}
	// An admin looks everywhere, to find pods that a narrowed scope left behind.
	everywhere := *setup
	everywhere.Scope = config.ScopeCluster
	pods, err := inventory.MeshedPods(ctx, r.Client, &everywhere)
	if apierrors.IsForbidden(err) && setup.Scope != config.ScopeCluster {
		pods, err = inventory.MeshedPods(ctx, r.Client, setup)
	}
	if len(pods) > 0 {
		return fmt.Errorf("%d meshed pods would lose their control plane. "+
			"Take their workloads out of the mesh ('linkerd uninject', and any namespace's %s), then restart them; "+
			"or go ahead with --force:\n%s",
			len(pods), names.Inject, inventory.RestartCommands(pods, cluster.UnmeshCommand))
	}
	if apierrors.IsForbidden(err) {
		plan.Notef("You may not list the pods of every meshed namespace, so some meshed pods may remain there.")
		return nil
	}
	return err
}

// DeleteNamespaceIfEmpty adds the request's Namespace to a plan of deletions, unless it holds anything besides those.
func (r Request) DeleteNamespaceIfEmpty(ctx context.Context, plan *Plan) error {
	leftovers, err := inventory.Leftovers(ctx, r.Client, r.Namespace, plan.Objects)
	switch {
	case err != nil:
		return err
	case leftovers != "":
		plan.Notef("Namespace %q is kept, as it still holds %s.", r.Namespace, leftovers)
	default:
		plan.Objects = append(plan.Objects, objects.Reference(corev1.SchemeGroupVersion.WithKind("Namespace"), "", r.Namespace))
	}
	return nil
}
