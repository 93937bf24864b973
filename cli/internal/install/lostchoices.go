package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
)

// guardLostRecord refuses an `install setup` that would drop choices of a setup stage whose admin's record is missing or corrupt.
// The copy in the namespace is never believed: it can only make the admin spell a choice out.
func (r SetupRequest) guardLostRecord(ctx context.Context, recordErr error) error {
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

// guardLostCNIChoices refuses an install that would silently change the plugin of a CNI stage whose record is missing or corrupt.
func (r Request) guardLostCNIChoices(ctx context.Context, plan *Plan) error {
	planned := plan.Objects.Find("DaemonSet", cniRole)
	live, err := r.State.Get(ctx, planned)
	if r.Force || stored.StateOf(err) == stored.Missing {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading %s: %w", objects.Describe(planned), err)
	}
	before, beforeErr := objects.As[appsv1.DaemonSet](live)
	after, afterErr := objects.As[appsv1.DaemonSet](planned)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	if !reflect.DeepEqual(variables(before), variables(after)) {
		return fmt.Errorf("the CNI stage's stored choices are lost, and these flags would change the plugin's settings on every node; "+
			"they are in the variables of %s. Add the flags of the first install, or go ahead with --force", objects.Describe(planned))
	}
	return nil
}

func variables(daemonSet *appsv1.DaemonSet) (all []corev1.EnvVar) {
	for _, container := range daemonSet.Spec.Template.Spec.Containers {
		all = append(all, container.Env...)
	}
	return all
}

// guardLostChoices refuses an install that would silently put a running mesh back to defaults, such as those that allow plaintext.
func (r ControlPlaneRequest) guardLostChoices(running, planned *config.Mesh, plan *Plan) error {
	if running == nil || r.Force || r.Reset {
		return nil
	}
	before, beforeErr := values.ToTree(running)
	after, afterErr := values.ToTree(planned)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	if changes := changedSettings("", before, after); len(changes) > 0 {
		return fmt.Errorf("the control plane's stored choices are lost, and these flags would change the running mesh:\n  %s\nAdd the flags of the first install, or go ahead with --force",
			strings.Join(changes, "\n  "))
	}
	plan.notef("The control plane's stored choices are lost. The mesh's settings stay as they are; anything else, such as images and replicas, follows these flags.")
	return nil
}

func changedSettings(prefix string, before, after values.Tree) (changes []string) {
	both := maps.Clone(before)
	maps.Copy(both, after)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		old, oldIsTree := before[key].(values.Tree)
		planned, plannedIsTree := after[key].(values.Tree)
		if oldIsTree && plannedIsTree {
			changes = append(changes, changedSettings(prefix+key+".", old, planned)...)
		} else if !reflect.DeepEqual(before[key], after[key]) {
			changes = append(changes, fmt.Sprintf("%s%s: from %s to %s", prefix, key, shown(before[key]), shown(after[key])))
		}
	}
	return changes
}

// shown leaves out what is in a list or a mapping, which may be a variable's value.
func shown(value any) string {
	switch value.(type) {
	case values.Tree, []any:
		return "some entries"
	}
	text, _ := json.Marshal(value) // it came from JSON
	return fmt.Sprintf("%.60s", text)
}
