// Package objects reads, finds and prints lists of Kubernetes objects.
package objects

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// A List holds objects in the order in which they are to be applied.
type List []*unstructured.Unstructured

// Decode reads YAML or JSON documents, as kubectl does, and unwraps Lists.
func Decode(text []byte) (List, error) {
	var list List
	decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096)
	for document := 1; ; document++ {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return list, nil
		}
		if err == nil {
			list, err = list.appendJSON(raw)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", document, err)
		}
	}
}

func (l List) appendJSON(raw []byte) (List, error) {
	if len(raw) == 0 || string(raw) == "null" {
		return l, nil
	}
	object := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(raw, &object.Object); err != nil || object.GetKind() == "" {
		return nil, errors.New("not a Kubernetes object, as it has no kind")
	}
	if !object.IsList() {
		return append(l, object), nil
	}
	items, err := object.ToList()
	if err != nil {
		return nil, err
	}
	for i := range items.Items {
		l = append(l, &items.Items[i])
	}
	return l, nil
}

// Find returns the first object of that kind and name, or nil.
func (l List) Find(kind, name string) *unstructured.Unstructured {
	for _, object := range l {
		if object.GetKind() == kind && object.GetName() == name {
			return object
		}
	}
	return nil
}

// Has reports whether the list holds an object with the kind, namespace and name of other.
func (l List) Has(other *unstructured.Unstructured) bool {
	return slices.ContainsFunc(l, func(object *unstructured.Unstructured) bool {
		return object.GetKind() == other.GetKind() && object.GetName() == other.GetName() && object.GetNamespace() == other.GetNamespace()
	})
}

// Filter returns the objects for which keep is true.
func (l List) Filter(keep func(*unstructured.Unstructured) bool) List {
	return slices.DeleteFunc(slices.Clone(l), func(object *unstructured.Unstructured) bool { return !keep(object) })
}

// YAML returns the objects as a stream of documents.
func (l List) YAML() ([]byte, error) {
	var text []byte
	for _, object := range l {
		document, err := yaml.Marshal(object.Object)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", Describe(object), err)
		}
		text = append(append(text, "---\n"...), document...)
	}
	return text, nil
}

// JSON returns the objects as one v1 List.
func (l List) JSON() ([]byte, error) {
	text, err := json.MarshalIndent(struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Items      List   `json:"items"`
	}{"v1", "List", append(List{}, l...)}, "", "  ")
	return append(text, '\n'), err
}

// Describe names an object for a message, as in "Secret linkerd/linkerd-webhook-ca".
func Describe(object *unstructured.Unstructured) string {
	if object.GetNamespace() == "" {
		return object.GetKind() + " " + object.GetName()
	}
	return object.GetKind() + " " + object.GetNamespace() + "/" + object.GetName()
}

// Resource returns where the API serves an object. Every kind of an install has a regular plural, so no discovery is needed.
func Resource(object *unstructured.Unstructured) schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return plural
}

// Reference returns an object that holds only what identifies one, which is enough to get or delete it.
func Reference(kind schema.GroupVersionKind, namespace, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// As converts an object to its API type.
func As[T any](object *unstructured.Unstructured) (*T, error) {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
		return nil, fmt.Errorf("%s: %w", Describe(object), err)
	}
	return typed, nil
}
