package kinds

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"example.com/linkerd/internal/policy"
)

// A Spec is the Go type of a kind. It decodes the whole object, and keeps little but its spec.
type Spec interface {
	// Validate returns everything in the object that cannot take effect, each with its field's path.
	Validate() field.ErrorList
}

// An Adviser is a Spec that can be valid and still not do what its author meant.
type Adviser interface {
	Warnings(namespace string) []string
}

// An Object is a decoded custom resource. One that is not valid has Faults, and its Spec is as much as could be decoded.
type Object struct {
	types.NamespacedName

	Kind ID
	UID  types.UID
	// Created is in seconds since 1970, and is zero for an object that is only in a file.
	Created, Generation int64
	Labels              map[string]string

	Spec   Spec
	Faults []string
	// Undecodable says that a field has the wrong type or name, so that Spec may lack something that was written.
	Undecodable bool
	// UnknownFields are the paths under spec that the kind does not have. A CRD's schema cannot see them in a recursive field.
	UnknownFields []string
}

// Err returns the object's faults as one error, or nil if it is valid.
func (o *Object) Err() error {
	if len(o.Faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(o.Faults, "; "))
}

// ByAge orders objects as they take precedence: the oldest first, and then by name.
func ByAge(a, b *Object) int {
	return cmp.Or(cmp.Compare(a.Created, b.Created), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

// Valid returns an object's Spec as T. It reports false if there is no object, or if it is not valid.
func Valid[T Spec](o *Object) (spec T, ok bool) {
	if o == nil || len(o.Faults) > 0 {
		return spec, false
	}
	spec, ok = o.Spec.(T)
	return spec, ok
}

// Decode reads and validates an object's JSON.
func (k Kind) Decode(text []byte) *Object {
	var meta metav1.PartialObjectMetadata
	_ = kjson.UnmarshalCaseSensitivePreserveInts(text, &meta) // The kind's own decoder reports the same faults.
	object := &Object{NamespacedName: types.NamespacedName{Namespace: meta.Namespace, Name: meta.Name}, Kind: k.ID}
	object.UID, object.Created, object.Generation, object.Labels = meta.UID, max(meta.CreationTimestamp.Unix(), 0), meta.Generation, meta.Labels
	var err error
	object.Spec, object.UnknownFields, err = k.decode(text)
	object.Undecodable = err != nil
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		object.Faults = []string{fmt.Sprintf("%s: Invalid value: this field cannot hold a %s", mismatch.Field, mismatch.Value)}
	} else if err != nil {
		object.Faults = []string{"spec: " + err.Error()}
	} else {
		for _, fault := range object.Spec.Validate() {
			object.Faults = append(object.Faults, fault.Error())
		}
	}
	// Without a misspelt field, a selector, a network or a match would take in more than its author meant.
	if k.Group.Name == policy.Group {
		for _, path := range object.UnknownFields {
			object.Faults, object.Undecodable = append(object.Faults, path+": unknown field"), true
		}
		object.UnknownFields = nil
	}
	return object
}

func decoder[T any, P interface {
	*T
	Spec
}](text []byte) (spec Spec, unknownFields []string, err error) {
	typed := P(new(T))
	unknown, err := kjson.UnmarshalStrict(text, typed, kjson.DisallowUnknownFields)
	for _, err := range unknown {
		if field, ok := errors.AsType[kjson.FieldError](err); ok && strings.HasPrefix(field.FieldPath(), "spec.") {
			unknownFields = append(unknownFields, field.FieldPath())
		}
	}
	// Metadata changes with every write, and would make each look like a change of the spec.
	if meta, ok := any(typed).(metav1.ObjectMetaAccessor); ok {
		if kept, ok := meta.GetObjectMeta().(*metav1.ObjectMeta); ok {
			*kept = metav1.ObjectMeta{Namespace: kept.Namespace, Name: kept.Name, Annotations: policy.TrafficAnnotations(kept.Annotations)}
		}
	}
	return typed, unknownFields, err
}
