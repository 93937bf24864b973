// Package rule says what a check is, for the categories that list them and the engine that runs them.
package rule

import (
	"context"
	"errors"

	"example.com/linkerd/cli/internal/check/snapshot"
)

// ErrNotApplicable keeps a check out of the report, where it is about something that few clusters have.
var ErrNotApplicable = errors.New("the check does not apply")

// A MoveRule says when a check runs during a move from upstream Linkerd.
type MoveRule int

const (
	// Runs is the default, so that no check is skipped unless its author chose that.
	Runs MoveRule = iota
	// RunsOnceSwitched is for a check that needs the proxies to be served by this control plane.
	RunsOnceSwitched
	// Skipped is for a check of what is upstream's until the last step.
	Skipped
)

// A Check is one question about the cluster.
type Check struct {
	// ID never changes, and is the check's anchor in the manual.
	ID          string
	Category    snapshot.Category
	Description string
	// Needs are earlier checks; if one of them fails, this one is skipped.
	Needs []string
	// DuringMove says whether the check runs while a move from upstream Linkerd is under way.
	DuringMove MoveRule

	Run func(context.Context, *snapshot.Snapshot) error
}

// New returns a check. Its category is that of the package that lists it.
func New(id, description string, run func(context.Context, *snapshot.Snapshot) error, needs ...string) Check {
	return Check{ID: id, Description: description, Needs: needs, Run: run}
}

// AfterMove is like New, for a check that is Skipped during a move.
func AfterMove(id, description string, run func(context.Context, *snapshot.Snapshot) error, needs ...string) Check {
	return New(id, description, run, needs...).InMove(Skipped)
}

// InMove returns the check with another MoveRule.
func (c Check) InMove(rule MoveRule) Check {
	c.DuringMove = rule
	return c
}
