// Package report holds the results of a run of checks, and prints them.
package report

import "iter"

// A Status is the verdict of one check.
type Status string

// The statuses. Only Error fails a run, unless the user asks that warnings do too.
const (
	Success Status = "success"
	Warning Status = "warning"
	Error   Status = "error"
	Skipped Status = "skipped"
)

// A Report is the outcome of a run. Its JSON extends that of upstream's `linkerd check`.
type Report struct {
	Success    bool       `json:"success"`
	Categories []Category `json:"categories"`
	// Next are the commands to run next, in order.
	Next []string `json:"next,omitempty"`
}

// A Category groups the results of one stage.
type Category struct {
	Name   string   `json:"categoryName"`
	Checks []Result `json:"checks"`
}

// A Result is the outcome of one check.
type Result struct {
	ID          string `json:"id"`
	Description string `json:"description"`
	// Hint is the check's section of the manual.
	Hint string `json:"hint,omitempty"`
	// Cause has one line for each problem behind a warning or an error.
	Cause string `json:"error,omitempty"`
	// Fix are the commands that repair it, in order.
	Fix []string `json:"fix,omitempty"`
	// Reason says why the check was skipped.
	Reason string `json:"reason,omitempty"`
	// Unverified marks a check that applies, but was skipped for want of access.
	Unverified bool `json:"unverified,omitempty"`
	// Note qualifies the verdict, for example with the size of a sample.
	Note   string `json:"note,omitempty"`
	Status Status `json:"result"`
}

// Results returns every result in order.
func (r *Report) Results() iter.Seq[Result] {
	return func(yield func(Result) bool) {
		for _, category := range r.Categories {
			for _, result := range category.Checks {
				if !yield(result) {
					return
				}
			}
		}
	}
}

// With returns the results that have a status.
func (r *Report) With(status Status) []Result {
	var results []Result
	for result := range r.Results() {
		if result.Status == status {
			results = append(results, result)
		}
	}
	return results
}
