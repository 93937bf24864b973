// Package check runs the checks of every category in order, and retries the failures that time may fix.
package check

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"example.com/linkerd/cli/internal/check/finding"
	"example.com/linkerd/cli/internal/check/migration"
	"example.com/linkerd/cli/internal/check/platform"
	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/check/rule"
	"example.com/linkerd/cli/internal/check/snapshot"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/internal/names"
)

const troubleshooting = "docs/troubleshooting.md"

// next returns what to run after the checks: the first fix, or else the next step of the install.
func next(s *snapshot.Snapshot, r *report.Report) []string {
	for _, result := range append(r.With(report.Error), r.With(report.Warning)...) {
		isNextStep := s.Whole() && strings.HasSuffix(result.ID, "-rotation") || result.ID == platform.SettingsID || result.ID == migration.StepID
		if len(result.Fix) > 0 && (result.Status == report.Error || isNextStep) {
			return result.Fix
		}
	}
	if len(r.With(report.Error)) > 0 || !s.Whole() && !s.Installing() {
		return nil
	}
	return s.Target.Print(nextInstallStep(s))
}

func nextInstallStep(s *snapshot.Snapshot) []remedy.Command {
	setup, err := s.Setup()
	if apierrors.IsNotFound(err) {
		return []remedy.Command{remedy.Install(names.StageSetup, s.Namespace)}
	}
	if _, err := s.ControlPlane(); apierrors.IsNotFound(err) {
		return []remedy.Command{remedy.Install(names.StageControlPlane, s.Namespace)}
	}
	switch {
	case err != nil || !s.Whole():
		return nil
	case len(s.DataPlane().Meshed) > 0 || s.DataPlane().Unread != nil:
		return nil // the first workload has joined, or may have
	case !setup.HasWebhook():
		return []remedy.Command{remedy.Linkerd("inject", "-l", s.Namespace, "--manual", "FILE").Apply()}
	}
	return []remedy.Command{remedy.Linkerd("inject", "FILE").Apply()}
}

// Run checks the cluster. It always has a report to give, also where there is no cluster.
func Run(ctx context.Context, target cluster.Options, options Options) *report.Report {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	client, err := target.Client()
	checks := selected(options)
	return retry(ctx, options, func() attempt {
		s := snapshot.New(ctx, client, target.ForCommands(), options)
		s.ClientErr = err
		return runChecks(ctx, s, checks)
	})
}

// selected returns the checks that options ask for and those that they need, in order.
func selected(options Options) []rule.Check {
	checks := Catalog()
	wanted := slices.Clone(options.IDs)
	if options.MinCertLifetime > 0 && options.Includes(DataPlane) {
		wanted = append(wanted, authorityChecks()...)
	}
	for _, check := range slices.Backward(checks) {
		if check.Category == snapshot.Kubernetes || options.Includes(check.Category) || slices.Contains(wanted, check.ID) {
			wanted = append(append(wanted, check.ID), check.Needs...)
		}
	}
	return slices.DeleteFunc(checks, func(check rule.Check) bool { return !slices.Contains(wanted, check.ID) })
}

// An attempt is one pass over the checks.
type attempt struct {
	report *report.Report
	// retries holds, for each check that failed, for how long it is worth retrying.
	retries map[string]finding.Retry
}

// retry repeats try while every failure is one that time may fix.
func retry(ctx context.Context, options Options, try func() attempt) *report.Report {
	deadline := options.Clock.Now().Add(options.Wait)
	failingSince := map[string]time.Time{}
	for {
		began := options.Clock.Now()
		last := try()
		now := options.Clock.Now()
		var pending []report.Result
		// Checks that depend on a rollout start their retry timer when it finishes.
		underWay := slices.ContainsFunc(last.report.With(report.Error), func(r report.Result) bool {
			return last.retries[r.ID] == finding.RetryUntilDeadline
		})
		stillFailing := map[string]time.Time{}
		for _, failure := range last.report.With(report.Error) {
			since, ok := failingSince[failure.ID]
			if !ok || underWay {
				since = began
			}
			stillFailing[failure.ID] = since
			if last.retries[failure.ID] == finding.NoRetry {
				return last.report
			}
			if underWay || now.Sub(since) < finding.SettleTime {
				pending = append(pending, failure)
			}
		}
		if len(pending) == 0 || !now.Before(deadline) {
			return last.report
		}
		failingSince = stillFailing
		if options.Waiting != nil {
			options.Waiting(pending[0])
		}
		// Pausing for as long as the pass took keeps the load on a large or slow cluster in proportion.
		select {
		case <-options.Clock.After(min(max(finding.RetryPause, now.Sub(began)), deadline.Sub(now))):
		case <-ctx.Done():
			return last.report
		}
	}
}

// An outcome is a check's result, which may be read once done is closed.
type outcome struct {
	done   chan struct{}
	result report.Result
	retry  finding.Retry
	// blocker is the failed check that keeps this one's dependants from running.
	blocker string
	// omitted keeps the check out of the report.
	omitted bool
}

// runChecks runs each check as soon as those it needs are done, and reports them in order.
func runChecks(ctx context.Context, s *snapshot.Snapshot, checks []rule.Check) attempt {
	outcomes := map[string]*outcome{}
	for _, check := range checks {
		outcomes[check.ID] = &outcome{done: make(chan struct{})}
	}
	var group sync.WaitGroup
	for _, check := range checks {
		group.Go(func() { runCheck(ctx, s, check, outcomes) })
	}
	group.Wait()

	done := attempt{report: &report.Report{}, retries: map[string]finding.Retry{}}
	categories := &done.report.Categories
	for _, check := range checks {
		if outcomes[check.ID].omitted {
			continue
		}
		if len(*categories) == 0 || (*categories)[len(*categories)-1].Name != string(check.Category) {
			*categories = append(*categories, report.Category{Name: string(check.Category)})
		}
		category := &(*categories)[len(*categories)-1]
		category.Checks = append(category.Checks, outcomes[check.ID].result)
		done.retries[check.ID] = outcomes[check.ID].retry
	}
	done.report.Success = len(done.report.With(report.Error)) == 0 && (!s.FailOnWarning || len(done.report.With(report.Warning)) == 0)
	done.report.Next = next(s, done.report)
	return done
}

func runCheck(ctx context.Context, s *snapshot.Snapshot, check rule.Check, outcomes map[string]*outcome) {
	own := outcomes[check.ID]
	defer close(own.done)
	for _, id := range check.Needs {
		<-outcomes[id].done
		if own.blocker = outcomes[id].blocker; own.blocker != "" {
			break
		}
	}
	if own.blocker != "" {
		own.result, _ = finding.Judge(finding.Skipf("needs %s, which failed", own.blocker), s.Target)
		// Whether there is a move is not known then, and most clusters have none.
		own.omitted = check.Category == snapshot.Migration
	} else if err := check.Run(ctx, s); errors.Is(err, rule.ErrNotApplicable) {
		own.omitted = true
	} else {
		own.result, own.retry = finding.Judge(err, s.Target)
	}
	if own.result.Unverified {
		if problem := requireEvidence(s, check.ID, own.result.Reason); problem != nil {
			own.result, own.retry = finding.Judge(problem, s.Target)
		}
	}
	own.result.ID, own.result.Description = check.ID, check.Description
	if own.result.Status == report.Error {
		own.blocker = check.ID
	}
	if own.result.Cause != "" {
		own.result.Hint = troubleshooting + "#" + check.ID
	}
}
