package controlplane

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"example.com/linkerd/cli/internal/stage"
	"example.com/linkerd/cli/internal/values"
	"example.com/linkerd/internal/config"
)

// guardLostChoices refuses an install that would silently put a running mesh back to defaults, such as those that allow plaintext.
func (r Request) guardLostChoices(running, planned *config.Mesh, plan *stage.Plan) error {
	if running == nil || r.Force || r.Reset {
		return nil
	}
	before, beforeErr := values.ToTree(running)
	after, afterErr := values.ToTree(planned)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	if changes := changedSettings("", before, after); len(changes) > 0 {
		return fmt.Errorf("the control plane's stored choices are lost, and these flags would change the running mesh:\n  %s\n"+
			"Add the flags of the first install, or go ahead with --force",
			strings.Join(changes, "\n  "))
	}
	plan.Notef("The control plane's stored choices are lost. The mesh's settings stay as they are; " +
		"anything else, such as images and replicas, follows these flags.")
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
			changes = append(changes, fmt.Sprintf("%s%s: from %s to %s", prefix, key, formatValue(before[key]), formatValue(after[key])))
		}
	}
	return changes
}

// formatValue formats a setting for a message. It hides lists and mappings, which may hold an environment variable's value.
func formatValue(value any) string {
	switch value.(type) {
	case values.Tree, []any:
		return "some entries"
	}
	text, _ := json.Marshal(value) // it came from JSON
	return fmt.Sprintf("%.60s", text)
}
