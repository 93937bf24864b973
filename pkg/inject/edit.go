package inject

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"example.com/linkerd/internal/names"
)

// annotationUndo holds an undo, where there is anything in it.
const annotationUndo = "linkerd.io/undo"

// An undo is what Remove cannot tell from an injected object alone.
type undo struct {
	// Added are annotations that look like the user's own.
	Added []string `json:"added,omitempty"`
	// Annotations and Labels are the user's values for keys that injection also uses.
	Annotations map[string]string `json:"annotations,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	// Empty holds, by path, the fields that were written as null, {} or [] rather than left out.
	Empty map[string]json.RawMessage `json:"empty,omitempty"`
	// OwnDebug says that the container with the debug container's name is the user's.
	OwnDebug bool `json:"ownDebug,omitempty"`
}

// readUndo takes a damaged record for none.
func readUndo(annotations map[string]string) (record undo) {
	if text, ok := annotations[annotationUndo]; ok && json.Unmarshal([]byte(text), &record) != nil {
		return undo{}
	}
	return record
}

// isMarker reports an annotation that only injection writes.
func isMarker(key string) bool {
	return key == annotationCreatedBy || key == annotationProxyVersion || key == names.AnnotationTrustRoots || key == annotationUndo
}

func isMeshLabel(key string) bool {
	kind, isOwner := strings.CutPrefix(key, labelOwnerPrefix)
	return key == names.LabelNamespace || key == labelWorkloadNamespace || isOwner && slices.Contains(ownerKinds, kind)
}

// An edit gathers the changes to one object, and how to take them back.
type edit struct {
	pod                 *pod
	labels, annotations map[string]string
	lists               Patch
	undo                undo
}

func newEdit(p *pod) *edit {
	return &edit{pod: p, labels: map[string]string{}, annotations: map[string]string{}, undo: readUndo(p.Metadata.Annotations)}
}

func keep[V any](values *map[string]V, key string, value V) {
	if *values == nil {
		*values = map[string]V{}
	}
	if _, kept := (*values)[key]; !kept {
		(*values)[key] = value
	}
}

// label sets a label, unless the value is empty or too long to be one.
func (e *edit) label(key, value string) {
	if value != "" && len(validation.IsValidLabelValue(value)) == 0 {
		e.labels[key] = value
	}
}

func (e *edit) annotated(key string) bool {
	_, added := e.annotations[key]
	_, own := e.pod.Metadata.Annotations[key]
	return added || own
}

func (e *edit) annotate(key, value string) {
	old, wasSet := e.pod.Metadata.Annotations[key]
	e.annotations[key] = value
	switch {
	case key == names.Inject || slices.Contains(e.undo.Added, key):
	case wasSet && (old != value || isMarker(key)):
		keep(&e.undo.Annotations, key, old)
	case !wasSet && !isMarker(key):
		e.undo.Added = append(e.undo.Added, key)
	}
}

func (e *edit) annotateAll(values map[string]string) {
	for key, value := range values {
		e.annotate(key, value)
	}
}

func (e *edit) annotateIfUnset(key, value string) {
	if !e.annotated(key) {
		e.annotate(key, value)
	}
}

// currentAnnotations returns the object's annotations with the changes so far.
func (e *edit) currentAnnotations() map[string]string {
	if len(e.annotations) == 0 {
		return e.pod.Metadata.Annotations
	}
	merged := map[string]string{}
	maps.Copy(merged, e.pod.Metadata.Annotations)
	maps.Copy(merged, e.annotations)
	return merged
}

func (e *edit) annotationBytes() (size int) {
	for key, value := range e.currentAnnotations() {
		size += len(key) + len(value)
	}
	return size
}

type end bool

const (
	atStart end = true
	atEnd   end = false
)

// insert adds encoded items to the list at path, one by one unless the list is new.
func insert[T any](e *edit, path string, list []T, where end, items ...[]byte) {
	if len(list) == 0 && len(items) > 0 {
		value := make([]byte, 0, len(items[0])+len(items[len(items)-1])+len("[,]"))
		for _, item := range items {
			value = append(append(value, ','), item...)
		}
		value[0] = '['
		e.lists = append(e.lists, add(path, json.RawMessage(append(value, ']'))))
		return
	}
	for i := range items {
		position := "-"
		if where == atStart {
			position = strconv.Itoa(i)
		}
		e.lists = append(e.lists, add(path+"/"+position, json.RawMessage(items[i])))
	}
}

// noteEmptyFields records the fields that a manifest writes out empty. The API server never sends one.
func (e *edit) noteEmptyFields(raw []byte) {
	for _, path := range []string{pathMetadata, pathLabels, pathAnnotations, pathInitContainers, pathVolumes} {
		field := json.RawMessage(raw)
		for key := range strings.SplitSeq(path[1:], "/") {
			var object map[string]json.RawMessage
			if !bytes.Contains(field, []byte(key)) || json.Unmarshal(field, &object) != nil {
				object = nil
			}
			field = object[key]
		}
		if empty := emptyForm(field); empty != nil && e.fills(path) {
			keep(&e.undo.Empty, path, empty)
		}
	}
}

func (e *edit) fills(path string) bool {
	return path == pathMetadata || path == pathAnnotations || path == pathLabels && len(e.labels) > 0 ||
		slices.ContainsFunc(e.lists, func(operation Operation) bool { return operation.Path == path })
}

// emptyForm returns null, {} or [] if that is what field holds, and otherwise nil.
func emptyForm(field json.RawMessage) json.RawMessage {
	var compact bytes.Buffer
	if json.Compact(&compact, field) == nil && slices.Contains([]string{"null", "{}", "[]"}, compact.String()) {
		return compact.Bytes()
	}
	return nil
}

// patch ends the edit.
func (e *edit) patch() Patch {
	meta := e.pod.Metadata
	if len(e.lists) > 0 {
		for key, value := range meta.Labels {
			if isMeshLabel(key) {
				keep(&e.undo.Labels, key, value)
			}
		}
	}
	slices.Sort(e.undo.Added)
	if record := string(encode(e.undo)); record != "{}" {
		e.annotations[annotationUndo] = record
	}
	if meta.absent {
		return append(Patch{add(pathMetadata, struct {
			Annotations map[string]string `json:"annotations,omitempty"`
			Labels      map[string]string `json:"labels,omitempty"`
		}{e.annotations, e.labels})}, e.lists...)
	}
	patch := make(Patch, 0, len(e.annotations)+len(e.labels)+len(e.lists))
	patch = setMembers(patch, pathAnnotations, meta.Annotations, e.annotations)
	patch = setMembers(patch, pathLabels, meta.Labels, e.labels)
	return append(patch, e.lists...)
}

func setMembers(patch Patch, path string, old, changes map[string]string) Patch {
	if len(old) == 0 && len(changes) > 0 {
		return append(patch, add(path, changes))
	}
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if value, set := old[key]; !set {
			patch = append(patch, add(member(path, key), changes[key]))
		} else if value != changes[key] {
			patch = append(patch, replace(member(path, key), changes[key]))
		}
	}
	return patch
}

// Annotate returns the patch that sets annotations on a pod, a pod template or a namespace, so that [Remove] can undo it.
func Annotate(object []byte, annotations map[string]string) (Patch, error) {
	p, err := decodePod(object)
	if err != nil || len(annotations) == 0 {
		return nil, err
	}
	e := newEdit(p)
	e.annotateAll(annotations)
	e.noteEmptyFields(object)
	return e.patch(), nil
}
