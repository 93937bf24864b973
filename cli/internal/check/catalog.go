package check

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/utils/clock"

	"example.com/linkerd/cli/internal/check/cni"
	"example.com/linkerd/cli/internal/check/controlplane"
	"example.com/linkerd/cli/internal/check/dataplane"
	"example.com/linkerd/cli/internal/check/kubeapi"
	"example.com/linkerd/cli/internal/check/migration"
	"example.com/linkerd/cli/internal/check/platform"
	"example.com/linkerd/cli/internal/check/pre"
	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/check/rule"
	"example.com/linkerd/cli/internal/check/setup"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/internal/names"
)

// Options say what to check, and how strictly.
type Options = snapshot.Options

// A Category is a group of checks that one command runs.
type Category = snapshot.Category

// The categories that a caller can choose, and the check that --crds stands for.
const (
	Pre          = snapshot.Pre
	Setup        = snapshot.Setup
	CNI          = snapshot.CNI
	ControlPlane = snapshot.ControlPlane
	DataPlane    = snapshot.DataPlane
	CRDs         = snapshot.CRDs
)

// Catalog returns every check, each after those that it needs.
func Catalog() (catalog []rule.Check) {
	add := func(category Category, checks []rule.Check) {
		for _, check := range checks {
			check.Category = category
			catalog = append(catalog, migration.Deferred(check))
		}
	}
	add(snapshot.Kubernetes, kubeapi.Checks())
	add(Pre, pre.Checks())
	add(snapshot.Migration, migration.Checks())
	add(Setup, setup.Checks())
	add(CNI, cni.Checks())
	add(ControlPlane, controlplane.Checks())
	add(DataPlane, dataplane.Checks())
	return catalog
}

// Preflight runs the pre-install checks on the objects that a stage is about to print.
// The error holds the cause and the fix of each check that failed. Warnings and refused reads do not fail it.
// The warnings about the platform are returned too, as nothing in the manifests would show them.
func Preflight(ctx context.Context, client *cluster.Client, namespace string, stage names.Stage, objs objects.List) (warnings []string, err error) {
	options := snapshot.Options{Categories: []Category{Pre}, Namespace: namespace, Clock: clock.RealClock{}}
	s := snapshot.New(ctx, client, client.Target.ForCommands(), options)
	s.Plan = func() (*snapshot.Plan, error) { return &snapshot.Plan{Stage: stage, Objects: objs, Chosen: true}, nil }
	var text strings.Builder
	result := runChecks(ctx, s, selected(options)).report
	for _, failure := range result.With(report.Error) {
		text.WriteString(failure.Text(report.Style{}))
	}
	for _, warning := range result.With(report.Warning) {
		if warning.ID == platform.SettingsID || warning.ID == platform.CiliumID {
			for line := range strings.Lines(warning.Cause) {
				warnings = append(warnings, "Warning: "+strings.TrimSpace(line)+".")
			}
		}
	}
	if text.Len() == 0 {
		return warnings, nil
	}
	return nil, fmt.Errorf("the pre-install checks failed (--skip-checks prints the manifests regardless):\n%s",
		strings.TrimSuffix(text.String(), "\n"))
}
