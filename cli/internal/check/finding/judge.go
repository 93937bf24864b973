package finding

import (
	"fmt"
	"slices"
	"strings"

	"example.com/linkerd/cli/internal/check/report"
	"example.com/linkerd/cli/internal/remedy"
)

// MaxCauses keeps one check from filling the screen.
const MaxCauses = 20

// Judge turns what a check returned into its result, and says how long a failure is worth retrying.
func Judge(err error, target remedy.Target) (result report.Result, wait Retry) {
	texts := map[report.Status][]string{}
	var unverified []string
	wait = RetryUntilDeadline
	limit := MaxCauses
	found := Flatten(err)
	for _, status := range []report.Status{report.Error, report.Warning, report.Skipped, report.Success} {
		for _, f := range found {
			if f.Status != status {
				continue
			}
			switch {
			case f.Unverified:
				unverified = AppendNew(unverified, f.Text)
			case f.alternative != nil:
				texts[status] = AppendNew(texts[status], f.Text+": "+f.alternative.For(target))
			default:
				texts[status] = AppendNew(texts[status], f.Text)
			}
			if status == report.Error {
				wait = min(wait, f.Retry)
			}
			if f.complete {
				limit = len(found)
			}
			result.Fix = mergeFixes(result.Fix, target.Print(f.Fix))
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
		result.Status, result.Reason = report.Skipped, lines(texts[report.Skipped], MaxCauses)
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

// AppendNew appends the items that list does not hold yet.
func AppendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// Count returns a number with its noun, as in "2 pods".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprint(n, " ", noun, "s")
}

// FirstFew lists the first few of names on one line.
func FirstFew(names []string) string { return strings.ReplaceAll(lines(names, 3), "\n", ", ") }

func lines(texts []string, limit int) string {
	if len(texts) <= limit {
		return strings.Join(texts, "\n")
	}
	return fmt.Sprintf("%s (and %d more)", strings.Join(texts[:limit], "\n"), len(texts)-limit)
}
