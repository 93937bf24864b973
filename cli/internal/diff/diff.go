// Package diff shows what applying manifests would change.
package diff

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/linkerd/cli/internal/objects"
	"example.com/linkerd/cli/internal/stored"
	"example.com/linkerd/cli/internal/values"
)

// Unified returns what applying the objects would change, as a unified diff with the data of Secrets masked.
func Unified(ctx context.Context, state stored.Source, desired objects.List) (string, error) {
	var out strings.Builder
	for _, object := range desired {
		after := object.DeepCopy().Object
		var before values.Tree
		switch live, err := state.Get(ctx, object); {
		case err == nil:
			before = applied(live, after)
		case !apierrors.IsNotFound(err):
			return "", fmt.Errorf("reading %s: %w", objects.Describe(object), err)
		case object.GetKind() == "Job":
			continue // it ran, and was cleaned up
		}
		if object.GetKind() == "Secret" {
			mask(before, after)
		}
		texts := [2]string{}
		for i, side := range []values.Tree{before, after} {
			if side == nil {
				continue
			}
			text, err := yaml.Marshal(side)
			if err != nil {
				return "", err
			}
			texts[i] = string(text)
		}
		out.WriteString(udiff.Unified(objects.Describe(object)+" (now)", objects.Describe(object)+" (after the upgrade)", texts[0],
			texts[1]))
	}
	return out.String(), nil
}

// applied returns the part of a live object that an apply manages: the fields it sets now, and those it set last time.
func applied(live *unstructured.Unstructured, desired values.Tree) values.Tree {
	// Saved manifests are what was applied, whole.
	if live.GetUID() == "" {
		return live.DeepCopy().Object
	}
	var last any
	_ = json.Unmarshal([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &last) // without it, removals do not show
	tree, _ := project(live.Object, desired, last).(values.Tree)
	return tree
}

func project(live, desired, last any) any {
	switch live := live.(type) {
	case values.Tree:
		want, _ := desired.(values.Tree)
		had, _ := last.(values.Tree)
		kept := values.Tree{}
		for key, value := range live {
			if _, wanted := want[key]; wanted {
				kept[key] = project(value, want[key], had[key])
			} else if !isEmpty(had[key]) {
				kept[key] = project(value, nil, had[key])
			}
		}
		// The API server drops empty values.
		for key, value := range want {
			if _, there := live[key]; !there && isEmpty(value) {
				kept[key] = value
			}
		}
		return kept
	case []any:
		want, _ := desired.([]any)
		had, _ := last.([]any)
		kept := make([]any, len(live))
		for i, item := range live {
			if kept[i] = item; i < len(want) {
				kept[i] = project(item, want[i], itemAt(had, i))
			}
		}
		return kept
	case string:
		// It also respells quantities.
		if text, ok := desired.(string); ok && text != live {
			if quantity, err := resource.ParseQuantity(text); err == nil && quantity.String() == live {
				return text
			}
		}
	}
	return live
}

func itemAt(list []any, i int) any {
	if i < len(list) {
		return list[i]
	}
	return nil
}

func isEmpty(value any) bool {
	switch reflected := reflect.ValueOf(value); reflected.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Map, reflect.Slice:
		return reflected.Len() == 0
	default:
		return reflected.IsZero()
	}
}

// mask hides the data of a Secret, and still shows which keys change.
func mask(before, after values.Tree) {
	delete(before, "stringData")
	unstructured.RemoveNestedField(before, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	old, _ := before["data"].(values.Tree)
	updated, _ := after["data"].(values.Tree)
	for key, value := range updated {
		if updated[key] = "(masked)"; old[key] != value {
			updated[key] = "(masked, new)"
		}
	}
	for key := range old {
		old[key] = "(masked)"
	}
}
