// Package rule says what a check is, for the categories that list them and the engine that runs them.
package rule

import (
	"context"
	"errors"

	"example.com/linkerd/cli/internal/check/snapshot"
)

// ErrNotApplicable keeps a check out of the report, where it is about something that few clusters have.
var ErrNotApplicable = errors.New("the check does not apply")

// A Check is one question about the cluster.
type Check struct {
	// ID never changes, and is the check's anchor in the manual.
	ID          string
	Category    snapshot.Category
	Description string
	// Needs are earlier checks; if one of them fails, this one is skipped.
	Needs []string

	Run func(context.Context, *snapshot.Snapshot) error
}

// New returns a check. Its category is that of the package that lists it.
func New(id, description string, run func(context.Context, *snapshot.Snapshot) error, needs ...string) Check {
	return Check{ID: id, Description: description, Needs: needs, Run: run}
}
