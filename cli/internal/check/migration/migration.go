// Package migration checks a move from upstream Linkerd. Its checks stay out of the report of a cluster that has none.
package migration

import (
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/dryrun"
	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/rule"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/migrate/move"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/names"
)

// The ids that other packages name.
const (
	StepID   = "migration-step"
	BridgeID = "migration-bridge"
)

// Checks returns the category's checks, each after those that it needs.
func Checks() []rule.Check {
	return []rule.Check{
		rule.New(StepID, "no move from upstream Linkerd is unfinished", nextStep, "api-reachable"),
		rule.New(BridgeID, "the control plane that the proxies are sent to is ready", bridgeServes, StepID),
		rule.New("migration-leftovers", "nothing of upstream's is left", leftovers, StepID),
	}
}

func nextStep(ctx context.Context, s *snapshot.Snapshot) error {
	configMap, err := stored.ConfigMap(ctx, s, s.Namespace, names.ChoicesConfigMap)
	if err != nil {
		return rule.ErrNotApplicable // The checks of the records report a read that fails.
	}
	state, err := move.Parse(configMap)
	if err != nil {
		return finding.Failf("%v", err).FixedBy(remedy.On("describe", "ConfigMap", s.Namespace, configMap.Name))
	}
	next, back := state.Next(s.Namespace), finding.Instead("to return to upstream", move.State{Phase: move.Returning}.Next(s.Namespace))
	switch {
	case state.Phase == "" && state.Upstream:
		return finding.Failf("namespace %s holds upstream Linkerd; this reports what taking it over would change", s.Namespace).
			FixedBy(move.Command(s.Namespace))
	case state.Phase == move.Started:
		return finding.All(finding.Warnf("this control plane runs beside upstream's, which still serves the proxies").FixedBy(next), back)
	case state.Phase == move.Switched:
		return finding.All(finding.Warnf("this control plane serves the proxies, and upstream's still injects them. "+
			"The next step is the last and cannot be undone; it is safe from %s, when no certificate of upstream's is left",
			state.SoakUntil.Format(time.RFC3339)).FixedBy(next), back)
	case state.UnderWay():
		return finding.Failf("a step of the move is running or was interrupted (%s); unless it is running, repeat it", state.Phase).FixedBy(next)
	}
	return rule.ErrNotApplicable
}

func bridgeServes(ctx context.Context, s *snapshot.Snapshot) error {
	state, err := move.Read(ctx, s, s.Namespace)
	if err != nil || !state.UnderWay() {
		return rule.ErrNotApplicable // Other checks report an error.
	}
	problems := []error{upstreamInjects(ctx, s)}
	for _, component := range move.Components() {
		// Upstream's own are needed too: they inject and validate until the last step, and are the way back.
		problems = append(problems, ready(ctx, s, move.Bridge(component)), ready(ctx, s, component))
	}
	for _, service := range move.ProxyServices() {
		want, fix := service.Component, move.State{Phase: move.Switching}.Next(s.Namespace)
		if state.Phase == move.Switched {
			want = move.Bridge(want)
		}
		if got, err := service.Selected(ctx, s, s.Namespace); err != nil {
			problems = append(problems, err)
		} else if got != want {
			problems = append(problems, finding.Failf("Service %s/%s leads to %q and not to %q; stop whatever applies upstream's manifests, "+
				"such as Helm or a GitOps tool, then switch", s.Namespace, service.Name, got, want).FixedBy(fix))
		}
	}
	return finding.All(problems...)
}

// upstreamInjects sends a dry run where pods are meshed. That of webhook-injects reaches only the bridge, which injects nothing yet.
func upstreamInjects(ctx context.Context, s *snapshot.Snapshot) error {
	meshed := slices.DeleteFunc(slices.Clone(s.DataPlane().Meshed), remedy.InjectedManually)
	if len(meshed) == 0 {
		return nil
	}
	namespace := slices.MaxFunc(meshed, snapshot.ByAge).Namespace
	injected, err := dryrun.Admit(ctx, s, dryrun.Pod(namespace))
	switch {
	case injected:
		return nil
	case err != nil && !strings.Contains(err.Error(), "linkerd-proxy-injector"):
		return finding.Notef("upstream's injector was not tried, as namespace %s refuses the dry-run pod: %v", namespace, err)
	}
	return finding.Failf("upstream's injector gave no proxy to a dry-run pod in namespace %s, so new pods get none or are refused", namespace).
		FixedBy(remedy.On("logs", "Deployment", s.Namespace, names.Workload(names.Injector)).With("--all-containers")).Retried(finding.RetryBriefly)
}

func ready(ctx context.Context, s *snapshot.Snapshot, component string) error {
	name := names.Workload(component)
	switch deployment, err := move.Deployment(ctx, s, s.Namespace, component); {
	case apierrors.IsNotFound(err) && slices.Contains(move.Components(), component):
		return finding.Failf("upstream's Deployment %s/%s is missing; restore it from upstream's manifests", s.Namespace, name).
			FixedBy(remedy.Kubectl("get", "deployments", "-n", s.Namespace))
	case apierrors.IsNotFound(err):
		return finding.Failf("Deployment %s/%s is missing", s.Namespace, name).FixedBy(move.State{}.Next(s.Namespace))
	case err != nil:
		return err
	case deployment.Status.ReadyReplicas == 0:
		return finding.Failf("Deployment %s/%s has no ready pod", s.Namespace, name).
			FixedBy(remedy.Kubectl("describe", "pods", "-n", s.Namespace, "-l", names.LabelComponent+"="+component)).Retried(finding.RetryUntilDeadline)
	}
	return nil
}

// Deferred returns a check that is skipped for as much of a move as its DuringMove says.
func Deferred(check rule.Check) rule.Check {
	if check.DuringMove == rule.Runs {
		return check
	}
	run := check.Run
	check.Run = func(ctx context.Context, s *snapshot.Snapshot) error {
		state, err := move.Read(ctx, s, s.Namespace)
		due := check.DuringMove == rule.RunsOnceSwitched && state.Phase == move.Switched
		if err == nil && state.UnderWay() && !due {
			return finding.Skipf("the move from upstream is under way")
		}
		return run(ctx, s)
	}
	return check
}
