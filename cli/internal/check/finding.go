package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/cluster"
	"example.com/linkerd/cli/internal/stored"
)

// maxCauses keeps one check from filling the screen.
const maxCauses = 20

// patience says how long waiting may help a failure.
type patience int

const (
	// never is for what only a person can fix.
	never patience = iota
	// briefly is for what a change needs a few seconds to reach.
	briefly
	// untilDeadline is for what is visibly under way.
	untilDeadline
)

// A finding is one problem that a check found, or its reason for not running.
type finding struct {
	status report.Status
	text   string
	fix    []string
	wait   patience
	// unverified marks a skip for want of access.
	unverified bool
	// complete keeps the list of causes from being cut short.
	complete bool
}

func (f *finding) Error() string { return f.text }

func failf(format string, args ...any) *finding {
	return &finding{status: report.Error, text: fmt.Sprintf(format, args...)}
}

func warnf(format string, args ...any) *finding {
	return &finding{status: report.Warning, text: fmt.Sprintf(format, args...)}
}

func skipf(format string, args ...any) *finding {
	return &finding{status: report.Skipped, text: fmt.Sprintf(format, args...)}
}

func unverifiedf(format string, args ...any) *finding {
	return &finding{status: report.Skipped, text: fmt.Sprintf(format, args...), unverified: true}
}

func notef(format string, args ...any) *finding {
	return &finding{status: report.Success, text: fmt.Sprintf(format, args...)}
}

func (f *finding) fixedBy(commands ...string) *finding {
	f.fix = append(f.fix, commands...)
	return f
}

func (f *finding) waiting(wait patience) *finding {
	f.wait = wait
	return f
}

func (f *finding) unabridged() *finding {
	f.complete = true
	return f
}

// A remedy is the fix for a whole kind of failure.
type remedy struct {
	fix  []string
	wait patience
}

// cures gives the remedy to each failure in err that has no fix of its own.
func (r remedy) cures(err error) error {
	var cured []error
	for _, f := range findings(err) {
		if f.status == report.Error && len(f.fix) == 0 {
			f = f.fixedBy(r.fix...).waiting(r.wait)
		}
		cured = append(cured, f)
	}
	return all(cured...)
}

// findings flattens what a check returned. An error that is not a finding comes from the API:
// a refusal leaves the matter open, and anything else fails the check.
func findings(err error) []*finding {
	if err == nil {
		return nil
	}
	if group, ok := err.(*outcomesError); ok { //nolint:errorlint // a group is never wrapped
		var flat []*finding
		for _, err := range group.errs {
			flat = append(flat, findings(err)...)
		}
		return flat
	}
	if f, ok := errors.AsType[*finding](err); ok {
		return []*finding{f}
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsForbidden(err) {
		return []*finding{unverifiedf("%s", refusal(status))}
	}
	if stored.StateOf(err) == stored.TooNew {
		// The record is sound, so no repair may replace it.
		return []*finding{failf("this CLI is too old for the install: %v", err).fixedBy("linkerd version")}
	}
	if errors.Is(err, cluster.ErrNoTunnel) {
		return []*finding{unverifiedf("%v", err)}
	}
	return []*finding{failf("%v", err).fixedBy("kubectl get --raw '/readyz?verbose'").waiting(briefly)}
}

// refusal drops the object's name from an authorizer's message, so that refusals of one kind read the same.
func refusal(err *apierrors.StatusError) string {
	message := err.Error()
	if _, after, ok := strings.Cut(message, " is forbidden: "); ok {
		return after
	}
	return message
}

// outcomesError holds several outcomes of one check.
type outcomesError struct{ errs []error }

func (a *outcomesError) Error() string { return errors.Join(a.errs...).Error() }

// all combines outcomes, and is nil if each is.
func all(errs ...error) error {
	errs = slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return err == nil })
	if len(errs) == 0 {
		return nil
	}
	return &outcomesError{errs}
}

// parallelism bounds the requests that one check has in flight.
const parallelism = 16

// each examines items concurrently, and combines the outcomes in their order.
func each[T any](items []T, examine func(T) error) error {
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
	return all(errs...)
}

// judge turns what a check returned into its result, and says how long a failure is worth retrying.
func judge(err error) (result report.Result, wait patience) {
	texts := map[report.Status][]string{}
	var unverified []string
	wait = untilDeadline
	limit := maxCauses
	found := findings(err)
	for _, status := range []report.Status{report.Error, report.Warning, report.Skipped, report.Success} {
		for _, f := range found {
			if f.status != status {
				continue
			}
			if f.unverified {
				unverified = appendNew(unverified, f.text)
			} else {
				texts[status] = appendNew(texts[status], f.text)
			}
			if status == report.Error {
				wait = min(wait, f.wait)
			}
			if f.complete {
				limit = len(found)
			}
			result.Fix = mergeFixes(result.Fix, f.fix)
		}
	}
	result.Cause = lines(append(texts[report.Error], texts[report.Warning]...), limit)
	notes := texts[report.Success]
	switch {
	case result.Cause != "":
		result.Status = report.Warning
		if len(texts[report.Error]) > 0 {
			result.Status = report.Error
		}
		if len(unverified) > 0 {
			notes = append(notes, "could not verify the rest: "+lines(unverified, 1))
		}
	case len(unverified) > 0:
		result.Status, result.Unverified, result.Reason = report.Skipped, true, "could not verify: "+lines(unverified, 1)
	case len(texts[report.Skipped]) > 0:
		result.Status, result.Reason = report.Skipped, lines(texts[report.Skipped], maxCauses)
	default:
		result.Status = report.Success
	}
	result.Note = strings.Join(notes, "\n")
	return result, wait
}

// mergeFixes joins two sequences of commands so that each command runs once, and each sequence keeps its order.
func mergeFixes(merged, next []string) []string {
	for i, command := range next {
		if slices.Contains(merged, command) {
			continue
		}
		at := slices.IndexFunc(merged, func(other string) bool { return slices.Contains(next[i+1:], other) })
		if at < 0 {
			at = len(merged)
		}
		merged = slices.Insert(merged, at, command)
	}
	return merged
}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprint(n, " ", noun, "s")
}

// some lists the first few of names on one line.
func some(names []string) string { return strings.ReplaceAll(lines(names, 3), "\n", ", ") }

func lines(texts []string, limit int) string {
	if len(texts) <= limit {
		return strings.Join(texts, "\n")
	}
	return fmt.Sprintf("%s (and %d more)", strings.Join(texts[:limit], "\n"), len(texts)-limit)
}
