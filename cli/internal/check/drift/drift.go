// Package drift finds where a live object differs from the one that was rendered for it.
// What the API server defaults and what other tools add is no difference, unless it changes whom the object selects.
package drift

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A Kind says what it takes to undo a difference.
type Kind int

const (
	// Changed is undone by applying the object again.
	Changed Kind = iota
	// Added survives an apply, and has to be removed.
	Added
	// Narrowed is a label added to a webhook's selector. It is harmless in itself, and survives an apply.
	Narrowed
)

// A Difference is one field of a live object.
type Difference struct {
	Kind Kind
	// Path is for readers, and Pointer is the same place as a JSON Pointer into the live object.
	Path, Pointer string
}

// Compare returns the differences of live from want, in a stable order. It leaves out certificates,
// which are not rendered without keys, and labels and annotations that change no behaviour.
func Compare(want, live *unstructured.Unstructured) []Difference {
	var c comparison
	for _, field := range slices.Sorted(maps.Keys(want.Object)) {
		if field != "metadata" && field != "status" && field != "apiVersion" {
			c.value(place{}.field(field), want.Object[field], live.Object[field])
		}
	}
	metadata := place{}.field("metadata")
	for _, key := range slices.Sorted(maps.Keys(want.GetLabels())) {
		if !strings.HasPrefix(key, "app.kubernetes.io/") && want.GetLabels()[key] != live.GetLabels()[key] {
			c.add(Changed, metadata.field("labels").field(key))
		}
	}
	const caSource = "cert-manager.io/inject-ca-from"
	if source := want.GetAnnotations()[caSource]; source != "" && source != live.GetAnnotations()[caSource] {
		c.add(Changed, metadata.field("annotations").field(caSource))
	}
	return c
}

type comparison []Difference

// A place is a position in the live object.
type place struct{ name, path, pointer string }

func (p place) field(name string) place {
	escaped := strings.ReplaceAll(strings.ReplaceAll(name, "~", "~0"), "/", "~1")
	return place{name, strings.TrimPrefix(p.path+"."+name, "."), p.pointer + "/" + escaped}
}

func (p place) item(label string, index int) place {
	return place{"", p.path + "[" + label + "]", p.pointer + "/" + strconv.Itoa(index)}
}

func (p place) inWebhookSelector() bool {
	return strings.HasPrefix(p.path, "webhooks[") && strings.Contains(p.path, "Selector")
}

func (c *comparison) add(kind Kind, at place) { *c = append(*c, Difference{kind, at.path, at.pointer}) }

func (c *comparison) value(at place, want, live any) {
	switch want := want.(type) {
	case nil:
	case map[string]any:
		live, _ := live.(map[string]any)
		c.object(at, want, live)
	case []any:
		live, _ := live.([]any)
		c.list(at, want, live)
	default:
		if !sameScalar(at, want, live) {
			c.add(Changed, at)
		}
	}
}

func sameScalar(at place, want, live any) bool {
	if live == nil {
		return reflect.ValueOf(want).IsZero()
	}
	if want == "" || want == live {
		return true
	}
	// The API server rewrites quantities, as 0.5 to 500m.
	wanted, err := resource.ParseQuantity(fmt.Sprint(want))
	stored, liveErr := resource.ParseQuantity(fmt.Sprint(live))
	return (strings.Contains(at.path, ".resources.") || at.name == "sizeLimit") && err == nil && liveErr == nil && wanted.Cmp(stored) == 0
}

func (c *comparison) object(at place, want, live map[string]any) {
	for _, name := range slices.Sorted(maps.Keys(want)) {
		// Kubernetes 1.30 drops the matchLabelKeys of an affinity.
		if name != "caBundle" && name != "matchLabelKeys" {
			c.value(at.field(name), want[name], live[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(live)) {
		if _, wanted := want[name]; wanted {
			continue
		}
		switch {
		case at.inWebhookSelector() && (name == "matchLabels" || at.name == "matchLabels"):
			c.add(Narrowed, at.field(name))
		case name == "namespaceSelector" || name == "objectSelector":
			c.value(at.field(name), map[string]any{}, live[name])
		case at.name == "selector", at.name == "matchLabels", name == "matchConditions":
			c.add(Added, at.field(name))
		case name == "resourceNames":
			c.add(Changed, at.field(name))
		}
	}
}

func (c *comparison) list(at place, want, live []any) {
	switch at.name {
	case "matchExpressions":
		// Managed clusters add exclusions of their own.
		for _, expression := range want {
			if !slices.ContainsFunc(live, func(other any) bool { return reflect.DeepEqual(expression, other) }) {
				c.add(Changed, at)
				return
			}
		}
	case "containers", "initContainers", "env", "volumes", "volumeMounts", "imagePullSecrets":
		c.named(at, want, live)
	case "webhooks", "matchConditions":
		c.named(at, want, live)
		for i, item := range live {
			if indexOf(want, nameOf(item)) < 0 {
				c.add(Added, at.item(nameOf(item), i))
			}
		}
	default:
		if len(want) != len(live) {
			c.add(Changed, at)
			return
		}
		for i := range want {
			c.value(at.item(strconv.Itoa(i), i), want[i], live[i])
		}
	}
}

// named compares the items of a list that is merged by name.
func (c *comparison) named(at place, want, live []any) {
	for i, item := range want {
		if i >= len(live) || nameOf(live[i]) != nameOf(item) {
			i = indexOf(live, nameOf(item))
		}
		if i < 0 {
			c.add(Changed, at.item(nameOf(item), len(live)))
			continue
		}
		c.value(at.item(nameOf(item), i), item, live[i])
	}
}

func nameOf(item any) string {
	object, _ := item.(map[string]any)
	name, _ := object["name"].(string)
	return name
}

func indexOf(items []any, name string) int {
	return slices.IndexFunc(items, func(item any) bool { return nameOf(item) == name })
}

// PodAdditions returns JSON Pointers to what was added to a workload's pods and can keep them from running.
// Compare lets these pass, as people tune them on purpose.
func PodAdditions(want, live *unstructured.Unstructured) []string {
	spec := func(workload *unstructured.Unstructured) map[string]any {
		fields, _, _ := unstructured.NestedMap(workload.Object, "spec", "template", "spec")
		return fields
	}
	wanted, found, at := spec(want), spec(live), place{}.field("spec").field("template").field("spec")
	var pointers []string
	for _, field := range []string{"affinity", "nodeName", "runtimeClassName", "schedulingGates", "topologySpreadConstraints"} {
		if wanted[field] == nil && found[field] != nil {
			pointers = append(pointers, at.field(field).pointer)
		}
	}
	wantedLabels, _ := wanted["nodeSelector"].(map[string]any)
	labels, _ := found["nodeSelector"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if wantedLabels[key] == nil {
			pointers = append(pointers, at.field("nodeSelector").field(key).pointer)
		}
	}
	containers := listIn(wanted, "containers")
	for i, container := range listIn(found, "containers") {
		own := indexOf(containers, nameOf(container))
		for j, variable := range listIn(container, "env") {
			if own >= 0 && indexOf(listIn(containers[own], "env"), nameOf(variable)) < 0 {
				pointers = append(pointers, at.field("containers").item("", i).field("env").item("", j).pointer)
			}
		}
	}
	return pointers
}

func listIn(object any, field string) []any {
	fields, _ := object.(map[string]any)
	list, _ := fields[field].([]any)
	return list
}
