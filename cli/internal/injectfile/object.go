package injectfile

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/linkerd/cli/internal/yamledit"
	"example.com/linkerd/pkg/inject"
)

// optional are the fields that injection creates when they are missing.
var optional = yamledit.Optional{"metadata", "annotations", "labels", "initContainers", "volumes"}

type workloadKind struct {
	groups []string
	// template is the path of the pod within the object.
	template []string
}

var workloadKinds = map[string]workloadKind{
	"Pod":                   {[]string{""}, []string{}},
	"PodTemplate":           {[]string{""}, []string{"template"}},
	"ReplicationController": {[]string{""}, []string{"spec", "template"}},
	"Deployment":            {[]string{"apps", "extensions"}, []string{"spec", "template"}},
	"ReplicaSet":            {[]string{"apps", "extensions"}, []string{"spec", "template"}},
	"DaemonSet":             {[]string{"apps", "extensions"}, []string{"spec", "template"}},
	"StatefulSet":           {[]string{"apps"}, []string{"spec", "template"}},
	"Job":                   {[]string{"batch"}, []string{"spec", "template"}},
	"CronJob":               {[]string{"batch"}, []string{"spec", "jobTemplate", "spec", "template"}},
}

// An object is one Kubernetes object of the input, and what has become of it.
type object struct {
	value            *yamledit.Value
	apiVersion, kind string
	// path leads to it from the top of its document.
	path []any

	// outcome is its line in the report, after its name.
	outcome  string
	warnings []string
	faults   []fault
}

// A fault keeps the whole input from being printed.
type fault struct {
	path  []any
	cause string
}

// mapObjects calls change on each object of a document, within Lists too, and returns what the document should become.
func mapObjects(o *object, change func(*object)) *yamledit.Value {
	if kind := o.value.Get("kind").String(); kind != "" {
		o.kind = kind
	}
	if apiVersion := o.value.Get("apiVersion").String(); apiVersion != "" {
		o.apiVersion = apiVersion
	}
	itemKind, isList := strings.CutSuffix(o.kind, "List")
	items := o.value.Get("items")
	if !isList || !items.Is(yamledit.List) {
		change(o)
		return o.value
	}
	changed := &yamledit.Value{Kind: yamledit.List, Items: make([]*yamledit.Value, len(items.Items))}
	for i, item := range items.Items {
		// The API server leaves the kind out of the items of a list such as DeploymentList.
		changed.Items[i] = mapObjects(&object{value: item, apiVersion: o.apiVersion, kind: itemKind, path: slices.Concat(o.path, []any{"items", i})}, change)
	}
	return o.value.With(changed, "items")
}

func (o *object) name() string { return o.value.Get("metadata", "name").String() }

func (o *object) String() string {
	if o.kind == "" {
		return "document"
	}
	name := o.name()
	if name == "" {
		name = o.value.Get("metadata", "generateName").String()
	}
	return fmt.Sprintf("%s %q", strings.ToLower(o.kind), name)
}

func (o *object) group() string { return o.apiVersion[:max(0, strings.IndexByte(o.apiVersion, '/'))] }

func (o *object) isCore(kind string) bool { return o.kind == kind && o.group() == "" }

// templatePath returns where a workload keeps its pod.
func (o *object) templatePath() (path []string, isWorkload bool) {
	kind, known := workloadKinds[o.kind]
	return kind.template, known && (o.apiVersion == "" || slices.Contains(kind.groups, o.group()))
}

func (o *object) skip(reason string) { o.outcome = "skipped: " + reason }

func (o *object) fail(path []string, format string, args ...any) {
	at := slices.Clone(o.path)
	for _, key := range path {
		at = append(at, key)
	}
	o.faults = append(o.faults, fault{at, fmt.Sprintf(format, args...)})
}

// report turns the problems of the metadata at path into faults and warnings.
func (o *object) report(path []string, problems []inject.Problem) {
	for _, problem := range problems {
		if problem.Advisory {
			o.warnings = append(o.warnings, problem.String())
		} else {
			o.fail(slices.Concat(path, []string{"metadata", "annotations", problem.Key}), "%s", problem)
		}
	}
}

// quoted reports whether the labels and annotations at path are all text. Each that is not is a fault.
func (o *object) quoted(path []string) bool {
	earlier := len(o.faults)
	for _, field := range []string{"labels", "annotations"} {
		at := slices.Concat(path, []string{"metadata", field})
		values := o.value.Get(at...)
		if !values.Is(yamledit.Map) {
			continue
		}
		for i, key := range values.Keys {
			if values.Items[i].Is(yamledit.Literal) {
				o.fail(append(at, key), "%s: Kubernetes wants text in %s, and reads this as %s; put it in quotes", key, field, values.Items[i].Text)
			}
		}
	}
	return len(o.faults) == earlier
}

// part returns the pod, or the whole object, at path. Fields that are written empty are left out,
// as the editor keeps track of how they were written.
func (o *object) part(path []string) *yamledit.Value {
	return optional.Prune(optional.Prune(optional.Prune(o.value.Get(path...), "metadata"), "spec"))
}

// patch applies a patch for the part at path, unless making it failed, and reports whether it did.
func (o *object) patch(path []string, patch inject.Patch, err error) bool {
	part := o.part(path)
	for i := 0; err == nil && i < len(patch); i++ {
		part, err = part.Patch(patch[i].Op, patch[i].Path, patch[i].Value)
	}
	if err != nil {
		o.fail(path, "%v", err)
		return false
	}
	if len(patch) > 0 {
		o.value = o.value.With(part, path...)
	}
	return true
}

// metadataOf returns what injection reads of an object's or a pod's metadata.
func metadataOf(v *yamledit.Value) metav1.ObjectMeta {
	texts := func(field string) map[string]string {
		values := v.Get("metadata", field)
		if !values.Is(yamledit.Map) {
			return nil
		}
		result := make(map[string]string, len(values.Keys))
		for i, key := range values.Keys {
			result[key] = values.Items[i].Text
		}
		return result
	}
	return metav1.ObjectMeta{Name: v.Get("metadata", "name").String(), Labels: texts("labels"), Annotations: texts("annotations")}
}

// outline returns a pod whose containers and volumes have only their names and images. That is enough to annotate
// or strip it, and lets through a manifest that still has placeholders such as ${PORT}.
func outline(pod *yamledit.Value) *yamledit.Value {
	for _, field := range []string{"initContainers", "containers", "volumes"} {
		list := pod.Get("spec", field)
		if !list.Is(yamledit.List) {
			continue
		}
		short := &yamledit.Value{Kind: yamledit.List}
		for _, item := range list.Items {
			short.Items = append(short.Items, only(item, "name", "image"))
		}
		pod = pod.With(short, "spec", field)
	}
	spec := only(pod.Get("spec"), "initContainers", "containers", "volumes", "hostNetwork", "serviceAccountName", "nodeSelector", "os")
	return only(pod, "metadata").With(spec, "spec")
}

func only(v *yamledit.Value, keys ...string) *yamledit.Value {
	result := &yamledit.Value{Kind: yamledit.Map}
	for _, key := range keys {
		if item := v.Get(key); item != nil {
			result.Keys, result.Items = append(result.Keys, key), append(result.Items, item)
		}
	}
	return result
}
