package install

import (
	"context"
	"fmt"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
	"example.com/linkerd/internal/version"
)

// Prune returns references to the objects of a stage that this version no longer renders.
func Prune(ctx context.Context, r Request, stage names.Stage) (objects.List, error) {
	expect := r.expectedSetup
	if stage == names.StageControlPlane {
		expect = r.expectedControlPlane
	}
	record, expected, err := expect(ctx)
	if err != nil {
		return nil, err
	}
	// What another version rendered may well be in use.
	if record.Version != version.String() {
		return nil, fmt.Errorf("the %s stage is at version %s and this CLI is %s; prune with the CLI of that version, or first run:\n  %s",
			stage, record.Version, version.String(), r.apply("upgrade "+string(stage)))
	}
	return Surplus(ctx, r.Client, r.Namespace, stage, expected)
}

func (r Request) expectedSetup(ctx context.Context) (config.Stored, objects.List, error) {
	record, err := r.requireRecord(ctx, "prune")
	if err != nil {
		return config.Stored{}, nil, err
	}
	expected, err := ExpectedSetup(record)
	return record.Stored, expected, err
}

func (r Request) expectedControlPlane(ctx context.Context) (config.Stored, objects.List, error) {
	setup, err := stored.SetupCopy(ctx, r.State, r.Namespace)
	if err != nil {
		return config.Stored{}, nil, fmt.Errorf("%w; see '%s'", err, Command("check", r.Namespace))
	}
	record, err := stored.ControlPlane(ctx, r.State, r.Namespace)
	if err != nil {
		return config.Stored{}, nil, fmt.Errorf("%w; see '%s'", err, Command("check", r.Namespace))
	}
	expected, err := ExpectedControlPlane(setup, record)
	return record.Stored, expected, err
}

// requireRecord returns the admin's record for a command that must not go on without it.
func (r Request) requireRecord(ctx context.Context, verb string) (*config.Setup, error) {
	record, err := adminRecord(ctx, r.State, r.Namespace)
	switch stored.StateOf(err) {
	case stored.Found:
		return record, nil
	case stored.Forbidden:
		return nil, fmt.Errorf("%w\nThe setup stage needs a cluster admin. For your own stage, run '%s'", err, Command(verb+" control-plane", r.Namespace))
	case stored.Missing, stored.Corrupt:
		return nil, r.noRecord(err)
	default:
		return nil, err
	}
}
