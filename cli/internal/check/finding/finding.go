// Package finding holds what a check returns: failures, warnings, skips and notes, each with its fix.
package finding

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/remedy"
	"example.com/linkerd/cli/internal/stored"
)

// parallelism bounds the requests that one check has in flight.
const parallelism = 16

// SettleTime is how long a change may take to reach the API server's caches and the controllers.
const SettleTime = 20 * time.Second

// RetryPause is the shortest time between two tries.
const RetryPause = 250 * time.Millisecond

// A Retry says for how long a failure is worth retrying.
type Retry int

const (
	// NoRetry is for what only a person can fix.
	NoRetry Retry = iota
	// RetryBriefly is for what a change needs a few seconds to reach.
	RetryBriefly
	// RetryUntilDeadline is for what is visibly under way.
	RetryUntilDeadline
)

// Instead returns a note that offers another way out than the fix.
func Instead(purpose string, command remedy.Command) error {
	return &Finding{Status: report.Success, Text: purpose, alternative: command}
}

// A Finding is one problem that a check found, or its reason for not running.
type Finding struct { //nolint:errname // Many findings are not errors, but notes or skips.
	Status report.Status
	Text   string
	Fix    []remedy.Command
	// alternative is a command that a note offers in place of the fix.
	alternative remedy.Command
	Retry       Retry
	// Unverified marks a skip for want of access.
	Unverified bool
	// complete keeps the list of causes from being cut short.
	complete bool
}

func (f *Finding) Error() string { return f.Text }

// Failf returns a failure.
func Failf(format string, args ...any) *Finding {
	return &Finding{Status: report.Error, Text: fmt.Sprintf(format, args...)}
}

// Warnf returns a warning.
func Warnf(format string, args ...any) *Finding {
	return &Finding{Status: report.Warning, Text: fmt.Sprintf(format, args...)}
}

// Skipf returns the reason why a check does not apply.
func Skipf(format string, args ...any) *Finding {
	return &Finding{Status: report.Skipped, Text: fmt.Sprintf(format, args...)}
}

// Unverifiedf returns the reason why a check that applies could not be made.
func Unverifiedf(format string, args ...any) *Finding {
	return &Finding{Status: report.Skipped, Text: fmt.Sprintf(format, args...), Unverified: true}
}

// Notef returns a remark on a check that may have passed.
func Notef(format string, args ...any) *Finding {
	return &Finding{Status: report.Success, Text: fmt.Sprintf(format, args...)}
}

// FixedBy adds commands to the fix, in the order in which to run them.
func (f *Finding) FixedBy(commands ...remedy.Command) *Finding {
	f.Fix = append(f.Fix, commands...)
	return f
}

// Retried sets for how long the failure is worth retrying.
func (f *Finding) Retried(wait Retry) *Finding {
	f.Retry = wait
	return f
}

// Unabridged keeps the list of causes from being cut short.
func (f *Finding) Unabridged() *Finding {
	f.complete = true
	return f
}

// A DefaultFix is the fix for a whole kind of failure.
type DefaultFix struct {
	Fix   []remedy.Command
	Retry Retry
}

// ApplyTo gives the fix to each failure in err that has none of its own.
func (r DefaultFix) ApplyTo(err error) error {
	var fixed []error
	for _, f := range Flatten(err) {
		if f.Status == report.Error && len(f.Fix) == 0 {
			f = f.FixedBy(r.Fix...).Retried(r.Retry)
		}
		fixed = append(fixed, f)
	}
	return All(fixed...)
}

// Flatten flattens what a check returned. An error that is not a finding comes from the API:
// a refusal leaves the matter open, and anything else fails the check.
func Flatten(err error) []*Finding {
	if err == nil {
		return nil
	}
	if group, ok := err.(*outcomesError); ok { //nolint:errorlint // a group is never wrapped
		var flat []*Finding
		for _, err := range group.errs {
			flat = append(flat, Flatten(err)...)
		}
		return flat
	}
	if f, ok := errors.AsType[*Finding](err); ok {
		return []*Finding{f}
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsForbidden(err) {
		return []*Finding{Unverifiedf("%s", Refusal(status))}
	}
	if stored.StateOf(err) == stored.TooNew {
		// The record is sound, so no repair may replace it.
		return []*Finding{Failf("this CLI is too old for the install: %v", err).FixedBy(remedy.Linkerd("version"))}
	}
	if errors.Is(err, cluster.ErrNoTunnel) {
		return []*Finding{Unverifiedf("%v", err)}
	}
	return []*Finding{Failf("%v", err).FixedBy(remedy.Kubectl("get", "--raw", "/readyz?verbose")).Retried(RetryBriefly)}
}

// Refusal drops the object's name from an authorizer's message, so that refusals of one kind read the same.
func Refusal(err *apierrors.StatusError) string {
	message := err.Error()
	if _, after, ok := strings.Cut(message, " is forbidden: "); ok {
		return after
	}
	return message
}

// outcomesError holds several outcomes of one check.
type outcomesError struct{ errs []error }

func (a *outcomesError) Error() string { return errors.Join(a.errs...).Error() }

// All combines outcomes, and is nil if each is.
func All(errs ...error) error {
	errs = slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return err == nil })
	if len(errs) == 0 {
		return nil
	}
	return &outcomesError{errs}
}

// Each examines items concurrently, and combines the outcomes in their order.
func Each[T any](items []T, examine func(T) error) error {
	errs := make([]error, len(items))
	slots := make(chan struct{}, parallelism)
	var group sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			errs[i] = examine(item)
		})
	}
	group.Wait()
	return All(errs...)
}

// SkipIfMissing turns a failure to read what another check is about into a skip.
func SkipIfMissing(err error) error {
	if f, ok := errors.AsType[*Finding](err); ok && f.Status == report.Error || stored.Absent(err) {
		return Skipf("%v", err)
	}
	return err
}

// Failed reports whether err holds a failure.
func Failed(err error) bool {
	return slices.ContainsFunc(Flatten(err), func(f *Finding) bool { return f.Status == report.Error })
}
