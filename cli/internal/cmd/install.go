package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"example.com/linkerd/cli/internal/check"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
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

func (f *stageFlags) run(cmd *cobra.Command, e *env) error {
	// Everything the user typed is checked before the cluster is contacted.
	list, err := f.read(cmd, e)
	if err != nil {
		return err
	}
	request, err := f.request(cmd.Context(), e)
	if err != nil {
		return err
	}
	if request.Client != nil && !f.cni && !request.Force {
		if err := move.Guard(cmd.Context(), request.Client, request.Namespace); err != nil {
			return err
		}
	}
	preflight := check.Preflight
	if f.skipChecks {
		preflight = nil
	}
	result, err := stage.Install(cmd.Context(), request, list, preflight)
	e.printNotes(result.Messages)
	switch {
	case err != nil:
		return err
	case f.explain:
		return f.output.writePermissions(e, result.Permissions)
	case f.diff:
		if result.Diff == "" {
			e.notef("Nothing would change.")
		}
		_, err = io.WriteString(e.Out, result.Diff)
		return err
	case f.upgrade && !f.cni && request.Client != nil && savedToFile(e):
		e.notef("Applying this file later undoes any upgrade made in between. " +
			"Just before you apply it, run this command again and compare.")
	}
	return f.output.write(e, result.Objects)
}

func savedToFile(e *env) bool {
	file, ok := e.stdout.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// request decides what to build on: saved manifests, the cluster, or nothing.
func (f *stageFlags) request(ctx context.Context, e *env) (stage.Request, error) {
	r := stage.Request{
		Namespace: f.namespace(e), State: stored.Manifests{}, Now: e.clock.Now(),
		Upgrade: f.upgrade, Reset: f.reset, Unset: f.unset, Diff: f.diff,
		// An explanation is never applied, so no guard needs to refuse it.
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
