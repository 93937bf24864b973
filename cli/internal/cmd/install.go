package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/check"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/install"
	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

func newInstall(e *env) *cobra.Command {
	return newStaged(stageTexts{
		use:          "install",
		both:         "Print the manifests of both stages, or of one",
		setup:        "Print the stage that a cluster admin applies",
		controlPlane: "Print the stage that the namespace's owner applies",
		example: `  linkerd install setup         | kubectl apply -f -   # a cluster admin
  linkerd install control-plane | kubectl apply -f -   # the namespace's owner
  linkerd install               | kubectl apply -f -   # or both at once`,
	}, renderer(e, false))
}

func newUpgrade(e *env) *cobra.Command {
	return newStaged(stageTexts{
		use:          "upgrade",
		both:         "Print an install again at this version, keeping its keys and choices",
		setup:        "Print the admin's stage again, keeping its CA and choices",
		controlPlane: "Print the owner's stage again, keeping its keys and choices",
		example: `  linkerd upgrade setup         | kubectl apply -f -
  linkerd upgrade control-plane | kubectl apply -f -
  linkerd upgrade control-plane --ha --diff`,
	}, renderer(e, true))
}

func renderer(e *env, upgrade bool) func(*cobra.Command, stages) {
	return func(cmd *cobra.Command, of stages) {
		flags := &stageFlags{stages: of, upgrade: upgrade}
		flags.register(cmd)
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return flags.run(cmd, e) }
	}
}

// A rendering is the outcome of install or upgrade, before it is checked and printed.
type rendering struct {
	request install.Request
	shared  objects.List
	// planes holds each control plane's objects, and records its setup record if that stage is among them.
	planes  []*install.Plan
	records []*config.Setup
}

func (f *stageFlags) run(cmd *cobra.Command, e *env) error {
	ctx := cmd.Context()
	r, err := f.render(cmd, e)
	if err != nil {
		return err
	}
	all := r.shared
	for _, plan := range r.planes {
		all = append(all, plan.Objects...)
	}
	if f.explain {
		return f.printExplanation(e, r, all)
	}
	if f.diff {
		for _, plan := range r.planes {
			e.printWarnings(plan)
		}
		return printDiff(ctx, e, r.request.State, all)
	}
	if err := f.preflight(ctx, r); err != nil {
		return err
	}
	for _, plan := range r.planes {
		e.printNotes(plan)
	}
	if f.upgrade && r.request.Client != nil && savedToFile(e) {
		e.notef("Applying this file later undoes any upgrade made in between. Just before you apply it, run this command again and compare.")
	}
	return f.output.write(e, all)
}

func savedToFile(e *env) bool {
	file, ok := e.stdout.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

func (f *stageFlags) render(cmd *cobra.Command, e *env) (*rendering, error) {
	ctx := cmd.Context()
	// Everything the user typed is checked before the cluster is contacted.
	setupChoices, controlPlaneChoices, err := f.choices(e)
	if err != nil {
		return nil, err
	}
	planes, err := f.planes(cmd, e)
	if err != nil {
		return nil, err
	}
	controlPlane, err := f.controlPlaneRequest(e)
	if err != nil {
		return nil, err
	}
	r := &rendering{}
	if r.request, err = f.request(ctx, e); err != nil {
		return nil, err
	}

	if f.setup {
		shared, err := install.Shared(ctx, r.request)
		if err != nil {
			return nil, err
		}
		e.printNotes(shared)
		if r.shared = shared.Objects; f.sharedOnly {
			return r, nil
		}
		setup := install.SetupRequest{Request: r.request, RotateCA: f.rotateCA, RetireCA: f.retireCA}
		setup.Choices = setupChoices
		if r.planes, r.records, err = install.SetupAll(ctx, setup, planes); err != nil {
			return nil, err
		}
		controlPlane.Setup, controlPlane.WithSetup = stored.Manifests(r.planes[0].Objects), true
	}
	if f.controlPlane {
		controlPlane.Request = r.request
		controlPlane.Choices = controlPlaneChoices
		plan, err := install.ControlPlane(ctx, controlPlane)
		if err != nil {
			return nil, err
		}
		if f.setup {
			first := r.planes[0]
			plan = &install.Plan{
				Objects: append(first.Objects, plan.Objects...),
				Notes:   append(first.Notes, plan.Notes...), Warnings: append(first.Warnings, plan.Warnings...),
			}
		}
		r.planes = []*install.Plan{plan}
	}
	return r, nil
}

// request decides what to build on: saved manifests, the cluster, or nothing.
func (f *stageFlags) request(ctx context.Context, e *env) (install.Request, error) {
	r := install.Request{
		Namespace: e.namespace, State: stored.Manifests{}, Now: e.clock.Now(),
		Upgrade: f.upgrade, Reset: f.reset, Unset: f.unset,
		// An explanation is never applied, so it has nothing to be kept from.
		Explain: f.explain, Force: f.force || f.explain,
	}
	switch {
	case f.diff && f.explain:
		return r, errors.New("--diff and --explain each replace the manifests; drop one")
	case f.diff && f.output.json:
		return r, errors.New("--diff prints a diff of YAML, and has no JSON form; drop -o")
	}
	var err error
	if r.CA, err = readAuthority(e, f.caCert, f.caKey); err != nil || f.ignoreCluster {
		return r, err
	}
	if len(f.fromManifests) > 0 {
		r.State, err = readManifests(e, "--from-manifests", f.fromManifests...)
		return r, err
	}
	client, err := e.cluster.Connect(ctx)
	switch noCluster := errors.Is(err, cluster.ErrNoKubeconfig); {
	case err == nil:
		r.State, r.Client = client, client
	case noCluster && !f.upgrade:
		e.notef("No kubeconfig found, so this is rendered for an empty cluster, with no checks.")
	case f.upgrade:
		return r, fmt.Errorf("%w\nTo work from saved YAML instead, pass --from-manifests FILE", err)
	default:
		return r, fmt.Errorf("%w\nTo render for an empty cluster, with new keys, pass --ignore-cluster", err)
	}
	return r, nil
}

func (f *stageFlags) preflight(ctx context.Context, r *rendering) error {
	if f.skipChecks || r.request.Client == nil {
		return nil
	}
	for i, plan := range r.planes {
		namespace, stage := r.request.Namespace, names.StageControlPlane
		if f.setup {
			namespace, stage = r.records[i].Namespace, names.StageSetup
		}
		if err := check.Preflight(ctx, r.request.Client, namespace, stage, slices.Concat(r.shared, plan.Objects)); err != nil {
			return err
		}
	}
	return nil
}

// printExplanation also lists what the owner's stage grants, since a reviewer is approving both.
func (f *stageFlags) printExplanation(e *env, r *rendering, all objects.List) error {
	for _, record := range r.records {
		if f.controlPlane || !record.HasWebhook() {
			continue
		}
		choices := config.Stored{Choices: fmt.Appendf(nil, `{"viz":%t}`, record.Viz)}
		owners, err := install.ExpectedControlPlane(record, &config.ControlPlane{Stored: choices})
		if err != nil {
			return err
		}
		all = append(all, owners...)
	}
	return f.output.writePermissions(e, all, r.records)
}

func printDiff(ctx context.Context, e *env, state stored.Source, desired objects.List) error {
	diff, err := install.Diff(ctx, state, desired)
	if err != nil {
		return err
	}
	if diff == "" {
		e.notef("Nothing would change.")
	}
	_, err = io.WriteString(e.Out, diff)
	return err
}
