package status

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"example.com/linkerd/internal/policy"
)

// A storedStatus leaves the entries of its lists as JSON, so that another controller's go back exactly as they came.
type storedStatus struct {
	Conditions []json.RawMessage `json:"conditions"`
	Parents    []json.RawMessage `json:"parents"`
	TargetRef  *policy.Reference `json:"targetRef"`
}

// merge returns the fields of a stored status that must be replaced for it to hold the report, or nil if it already does.
func (r report) merge(text []byte, controller string, now metav1.Time) (map[string]any, error) {
	var stored storedStatus
	if len(text) > 0 {
		if err := json.Unmarshal(text, &stored); err != nil {
			return nil, fmt.Errorf("reading the stored status: %w", err)
		}
	}
	if r.isRoute {
		if parents, changed := mergeParents(stored.Parents, r.parents, controller, now); changed {
			return map[string]any{"parents": parents}, nil
		}
		return nil, nil
	}
	var existing []metav1.Condition
	var conditions []any
	for _, entry := range stored.Conditions {
		var c metav1.Condition
		if json.Unmarshal(entry, &c) == nil && meta.FindStatusCondition(r.conditions, c.Type) != nil {
			existing = append(existing, c)
		} else {
			conditions = append(conditions, entry)
		}
	}
	timed, changed := withTimes(r.conditions, existing, now)
	if !changed && (r.targetRef == nil || reflect.DeepEqual(r.targetRef, stored.TargetRef)) {
		return nil, nil
	}
	for _, c := range timed {
		conditions = append(conditions, c)
	}
	fields := map[string]any{"conditions": conditions}
	if r.targetRef != nil {
		fields["targetRef"] = r.targetRef
	}
	return fields, nil
}

// mergeParents leaves each entry in its place, so that two controllers never take turns to reorder the list.
func mergeParents(
	stored []json.RawMessage, desired []gatewayv1.RouteParentStatus, controller string, now metav1.Time,
) (merged []any, changed bool) {
	merged, missing := []any{}, slices.Clone(desired)
	for _, entry := range stored {
		var old gatewayv1.RouteParentStatus
		if json.Unmarshal(entry, &old) != nil || string(old.ControllerName) != controller {
			merged = append(merged, entry)
			continue
		}
		i := slices.IndexFunc(missing, func(parent gatewayv1.RouteParentStatus) bool {
			return reflect.DeepEqual(parent.ParentRef, old.ParentRef)
		})
		if i < 0 {
			changed = true
			continue
		}
		conditions, differ := withTimes(missing[i].Conditions, old.Conditions, now)
		old.Conditions, changed = conditions, changed || differ
		merged, missing = append(merged, old), slices.Delete(missing, i, i+1)
	}
	for _, parent := range missing {
		parent.Conditions, changed = withTimes(parent.Conditions, nil, now)
		merged = append(merged, parent)
	}
	return merged, changed
}

// withTimes gives each condition the time at which its status last changed, and reports whether any differs from what exists.
func withTimes(desired, existing []metav1.Condition, now metav1.Time) (timed []metav1.Condition, changed bool) {
	changed = len(desired) != len(existing)
	for _, c := range desired {
		c.LastTransitionTime = now
		old := meta.FindStatusCondition(existing, c.Type)
		if old != nil && old.Status == c.Status && !old.LastTransitionTime.IsZero() {
			c.LastTransitionTime = old.LastTransitionTime
		}
		timed, changed = append(timed, c), changed || old == nil || *old != c
	}
	return timed, changed
}
