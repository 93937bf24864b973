package setup

import (
	"context"
	"fmt"
	"strings"

	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/internal/config"
	"example.com/linkerd/internal/names"
)

// adminRecord reads the one copy of the admin's choices that no namespace's owner can edit.
func adminRecord(ctx context.Context, state stored.Source, namespace string) (*config.Setup, error) {
	if namespace == names.PublicNamespace {
		return stored.SetupCopy(ctx, state, namespace)
	}
	return stored.Record(ctx, state, namespace)
}

// previous returns the stored record, or nil for a first install.
func (r Request) previous(ctx context.Context) (*config.Setup, error) {
	record, err := adminRecord(ctx, r.State, r.Namespace)
	switch state := stored.StateOf(err); {
	case state == stored.Found:
		return record, r.GuardStored(names.StageSetup, record.Stored)
	case state == stored.Forbidden:
		return nil, needsAdmin(r.Request, err)
	case state == stored.TooNew || state == stored.Failed:
		return nil, err
	case r.Upgrade:
		return nil, noRecord(r.Request, err)
	}
	return nil, r.guardLostRecord(ctx, err)
}

// requireRecord returns the admin's record for a command that must not go on without it.
func requireRecord(ctx context.Context, r stage.Request, verb string) (*config.Setup, error) {
	record, err := adminRecord(ctx, r.State, r.Namespace)
	switch stored.StateOf(err) {
	case stored.Found:
		return record, nil
	case stored.Forbidden:
		return nil, fmt.Errorf("%w\nThe setup stage needs a cluster admin. For your own stage, run '%s'", err,
			stage.Command(verb+" control-plane", r.Namespace))
	case stored.Missing, stored.Corrupt:
		return nil, noRecord(r, err)
	default:
		return nil, err
	}
}

func needsAdmin(r stage.Request, cause error) error {
	verb := "install"
	if r.Upgrade {
		verb = "upgrade"
	}
	return fmt.Errorf("%w\nThe setup stage needs a cluster admin. Ask one to run:\n  %s\nYour own stage is '%s'", cause,
		r.ApplyCommand(verb+" setup"), stage.Command(verb+" control-plane", r.Namespace))
}

func noRecord(r stage.Request, cause error) error {
	return fmt.Errorf("there is no usable record of a setup stage for namespace %q (%w)\n"+
		"If it is in another namespace, pass -l. Otherwise run this, which "+
		"keeps a CA that is in use and names any flag that it still needs:\n  %s",
		r.Namespace, cause, r.ApplyCommand("install setup"))
}

// guardLostRecord refuses an `install setup` that would drop choices of a setup stage whose admin's record is missing or corrupt.
// The copy in the namespace is not trusted. It is used only to ask the admin to repeat a choice.
func (r Request) guardLostRecord(ctx context.Context, recordErr error) error {
	copied, copyErr := stored.SetupCopy(ctx, r.State, r.Namespace)
	_, scopeGiven := r.Choices["scope"]
	scopeGiven = scopeGiven || r.Choices["dataPlaneNamespaces"] != nil
	const askScope = `say which scope you want: --data-plane-namespaces a,b, or "" for lockdown, or "*" for the whole cluster`
	switch state := stored.StateOf(copyErr); {
	case state == stored.TooNew && (!r.Force || !scopeGiven):
		return fmt.Errorf("%w\nTo replace it all the same, add --force and %s", copyErr, askScope)
	case state == stored.Failed || state == stored.Forbidden:
		return copyErr
	case state == stored.Found && copied.Scope != config.ScopeCluster && !scopeGiven:
		return fmt.Errorf("namespace %q holds a control plane with the scope %q, of which there is no admin's record; %s",
			r.Namespace, copied.Scope, askScope)
	case stored.StateOf(recordErr) == stored.Corrupt && !scopeGiven:
		return fmt.Errorf("%w\nThis is not a first install, so %s", recordErr, askScope)
	case state == stored.Corrupt && !scopeGiven:
		return fmt.Errorf("%w\nThis is not a first install, so %s", copyErr, askScope)
	case state != stored.Found || !copied.HasWebhook() || r.Force:
		return nil
	}
	forgotten, err := choiceFlags(copied, func(key string) bool { return r.Choices[key] == nil })
	if err != nil {
		return fmt.Errorf("the admin's record is lost, and its copy cannot be compared with these flags; go ahead with --force: %w", err)
	}
	if len(forgotten) > 0 {
		return fmt.Errorf("the admin's record is lost, and its copy in namespace %q has choices that these flags would drop:\n  %s\n"+
			"The namespace's owner can edit that copy. Add the flags that you chose, and if any is left, go ahead with --force",
			r.Namespace, strings.Join(forgotten, " "))
	}
	return nil
}
