// Package check verifies a cluster before an install, and each stage of the install after it.
package check

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/internal/names"
)

const (
	troubleshooting = "docs/troubleshooting.md"
	// settleTime is how long a change may take to reach the API server's caches and the controllers.
	settleTime = 20 * time.Second
	retryPause = 250 * time.Millisecond
)

// A Check is one question about the cluster.
type Check struct {
	// ID never changes, and is the check's anchor in the manual.
	ID          string
	Category    Category
	Description string
	// Needs are earlier checks; if one of them fails, this one is skipped.
	Needs []string

	run func(*subject, context.Context) error
}

// Options say what to check, and how strictly.
type Options struct {
	// Categories are checked along with what they need. None means the whole install.
	Categories []Category
	// IDs are further single checks.
	IDs []string

	// Stage, if set, is the one that the Pre checks are about. Otherwise it is the first that is not installed.
	Stage names.Stage

	Namespace    string
	CNINamespace string
	// DataPlaneNamespace, if set, is the only namespace whose workloads are checked.
	DataPlaneNamespace string
	// ExpectedVersion, if set, is the release that the install should have, in place of the CLI's.
	ExpectedVersion string
	// MinCertLifetime fails a certificate authority that expires sooner.
	MinCertLifetime time.Duration
	FailOnWarning   bool

	// Wait is how long to retry failures that time may fix.
	Wait time.Duration
	// Waiting, if set, is told of a failure that is being retried.
	Waiting func(report.Result)
	Clock   clock.Clock
}

func (o Options) whole() bool { return len(o.Categories) == 0 && len(o.IDs) == 0 }

func (o Options) includes(category Category) bool {
	return o.whole() || slices.Contains(o.Categories, category)
}

// Run checks the cluster. It always has a report to give, also where there is no cluster.
func Run(ctx context.Context, target cluster.Options, options Options) *report.Report {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	client, err := target.Client()
	checks := selected(options)
	result := retry(ctx, options, func() attempt {
		s := newSubject(ctx, client, options)
		s.clientErr = err
		return s.attempt(ctx, checks)
	})
	aim(result, target)
	return result
}

// selected returns the checks that options ask for and those that they need, in order.
func selected(options Options) []Check {
	checks := Catalog()
	wanted := slices.Clone(options.IDs)
	if options.MinCertLifetime > 0 && options.includes(DataPlane) {
		wanted = append(wanted, authorityChecks()...)
	}
	for _, check := range slices.Backward(checks) {
		if check.Category == Kubernetes || options.includes(check.Category) || slices.Contains(wanted, check.ID) {
			wanted = append(append(wanted, check.ID), check.Needs...)
		}
	}
	return slices.DeleteFunc(checks, func(check Check) bool { return !slices.Contains(wanted, check.ID) })
}

// An attempt is one pass over the checks.
type attempt struct {
	report *report.Report
	// patience holds, for each check that failed, how long waiting may help.
	patience map[string]patience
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
		// What follows from a rollout gets its few seconds once that is over.
		underWay := slices.ContainsFunc(last.report.With(report.Error), func(r report.Result) bool { return last.patience[r.ID] == untilDeadline })
		stillFailing := map[string]time.Time{}
		for _, failure := range last.report.With(report.Error) {
			since, ok := failingSince[failure.ID]
			if !ok || underWay {
				since = began
			}
			stillFailing[failure.ID] = since
			if last.patience[failure.ID] == never {
				return last.report
			}
			if underWay || now.Sub(since) < settleTime {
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
		case <-options.Clock.After(min(max(retryPause, now.Sub(began)), deadline.Sub(now))):
		case <-ctx.Done():
			return last.report
		}
	}
}

// An outcome is a check's result, which may be read once done is closed.
type outcome struct {
	done   chan struct{}
	result report.Result
	wait   patience
	// blocker is the failed check that keeps this one's dependants from running.
	blocker string
}

// attempt runs each check as soon as those it needs are done, and reports them in order.
func (s *subject) attempt(ctx context.Context, checks []Check) attempt {
	outcomes := map[string]*outcome{}
	for _, check := range checks {
		outcomes[check.ID] = &outcome{done: make(chan struct{})}
	}
	var group sync.WaitGroup
	for _, check := range checks {
		group.Go(func() { s.settle(ctx, check, outcomes) })
	}
	group.Wait()

	done := attempt{report: &report.Report{}, patience: map[string]patience{}}
	categories := &done.report.Categories
	for _, check := range checks {
		if len(*categories) == 0 || (*categories)[len(*categories)-1].Name != string(check.Category) {
			*categories = append(*categories, report.Category{Name: string(check.Category)})
		}
		category := &(*categories)[len(*categories)-1]
		category.Checks = append(category.Checks, outcomes[check.ID].result)
		done.patience[check.ID] = outcomes[check.ID].wait
	}
	done.report.Success = len(done.report.With(report.Error)) == 0 && (!s.FailOnWarning || len(done.report.With(report.Warning)) == 0)
	done.report.Next = s.next(done.report)
	return done
}

func (s *subject) settle(ctx context.Context, check Check, outcomes map[string]*outcome) {
	own := outcomes[check.ID]
	defer close(own.done)
	for _, id := range check.Needs {
		<-outcomes[id].done
		if own.blocker = outcomes[id].blocker; own.blocker != "" {
			break
		}
	}
	if own.blocker != "" {
		own.result, _ = judge(skipf("needs %s, which failed", own.blocker))
	} else {
		own.result, own.wait = judge(check.run(s, ctx))
	}
	if own.result.Unverified {
		if problem := s.unproven(check.ID, own.result.Reason); problem != nil {
			own.result, own.wait = judge(problem)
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

// aim makes every suggested command address the cluster that was checked, which may not be the current context.
func aim(r *report.Report, target cluster.Options) {
	rewrite := func(commands []string) []string {
		var aimed []string
		for _, command := range commands {
			aimed = append(aimed, target.Aim(command))
		}
		return aimed
	}
	r.Next = rewrite(r.Next)
	for _, category := range r.Categories {
		for i := range category.Checks {
			category.Checks[i].Fix = rewrite(category.Checks[i].Fix)
		}
	}
}
