package stored

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/linkerd/internal/config"
)

// ErrCorrupt marks a record that is there but cannot be understood.
var ErrCorrupt = errors.New("is unreadable")

// A State is what a read showed of a stored record. Only Missing can mean that nothing is installed.
type State int

// The states.
const (
	// Failed means that the read itself went wrong, which says nothing of the record.
	Failed State = iota
	// Found means that the record was read and understood.
	Found
	// Missing means that the record's object does not exist.
	Missing
	// Forbidden means that the user may not read the object, which may or may not exist.
	Forbidden
	// Corrupt means that the object exists and that no release could understand it.
	Corrupt
	// TooNew means that a later release wrote the record. It is sound, so it must never be replaced or deleted as a repair.
	TooNew
)

// StateOf returns the state that the error of one of this package's readers stands for.
func StateOf(err error) State {
	switch {
	case err == nil:
		return Found
	case errors.Is(err, config.ErrTooNew):
		return TooNew
	case errors.Is(err, ErrCorrupt):
		return Corrupt
	case apierrors.IsNotFound(err):
		return Missing
	case apierrors.IsForbidden(err):
		return Forbidden
	}
	return Failed
}

// Absent reports a read that found nothing to use or to preserve: the object is missing or corrupt.
func Absent(err error) bool { return StateOf(err) == Missing || StateOf(err) == Corrupt }

// Unread returns the first of errs that leaves its record's content unknown to a user who may read it: a failed read, or a newer format.
func Unread(errs ...error) error {
	for _, err := range errs {
		if state := StateOf(err); state == Failed || state == TooNew {
			return err
		}
	}
	return nil
}

// unusable gives a parser's error its state, which is TooNew or Corrupt.
func unusable(what string, err error) error {
	if errors.Is(err, config.ErrTooNew) {
		return fmt.Errorf("%s cannot be used: %w; use the CLI of that version", what, err)
	}
	return fmt.Errorf("%s %w: %w", what, ErrCorrupt, err)
}

// Unknown reports a read that failed on a record that may be sound, which includes a forbidden or newer one.
// A guard must not treat such a record as absent.
func Unknown(err error) bool { return err != nil && !Absent(err) }
