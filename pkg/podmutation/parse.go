// Package podmutation merges templates into pods. Its file format is that of planetlabs/legion.
package podmutation

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"

	yamlv3 "go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/internal/textfile"
)

const (
	apiVersion = "legion.planet.com/v1alpha1"
	kind       = "PodMutation"
	// maxSize is what a ConfigMap holds.
	maxSize = 1 << 20
	// maxKeys bounds one mapping, as the YAML library compares each of its keys with every other.
	maxKeys = 1000
)

// A Mutation is one valid PodMutation. It never changes, so it is safe for concurrent use.
type Mutation struct {
	// Name is its metadata.name, which may be empty.
	Name string

	source           []byte
	strategy         strategy
	pods, namespaces labels.Selector
	template         object
}

type strategy struct {
	Overwrite bool `json:"overwrite"`
	Append    bool `json:"append"`
}

// file is the schema. The template that is merged is read apart from it, as a struct cannot tell false from unset.
type file struct {
	metav1.TypeMeta `json:",inline"`

	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Strategy          strategy                `json:"strategy"`
		PodSelector       *metav1.LabelSelector   `json:"podSelector"`
		NamespaceSelector *metav1.LabelSelector   `json:"namespaceSelector"`
		Template          *corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

// JSON returns the mutation as a document that [Parse] reads.
func (m *Mutation) JSON() []byte { return slices.Clone(m.source) }

// NeedsNamespaceLabels reports whether the mutation selects namespaces by more than their name.
func (m *Mutation) NeedsNamespaceLabels() bool {
	requirements, _ := m.namespaces.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() != corev1.LabelMetadataName })
}

// Parse reads a file of one or more PodMutations: JSON or YAML, in UTF-8 or UTF-16.
func Parse(data []byte) ([]*Mutation, error) {
	if len(data) > maxSize {
		return nil, fmt.Errorf("larger than the limit of %d MiB", maxSize>>20)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	documents, err := split(text)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, errors.New("holds no " + kind)
	}
	mutations := make([]*Mutation, len(documents))
	for i, document := range documents {
		if mutations[i], err = parseOne(document); err != nil && len(documents) > 1 {
			return nil, fmt.Errorf("document %d: %w", i+1, err)
		} else if err != nil {
			return nil, err
		}
	}
	return mutations, nil
}

// ParseConfigMap reads the file under each key, in the keys' order. With an error it returns those that are good.
func ParseConfigMap(configMap *corev1.ConfigMap) ([]*Mutation, error) {
	files := map[string][]byte{}
	maps.Copy(files, configMap.BinaryData)
	for key, text := range configMap.Data {
		files[key] = []byte(text)
	}
	var all []*Mutation
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(files)) {
		mutations, err := Parse(files[key])
		if err != nil {
			faults = append(faults, fmt.Errorf("ConfigMap %s/%s: %s: %w", configMap.Namespace, configMap.Name, key, err))
		}
		all = append(all, mutations...)
	}
	return all, errors.Join(faults...)
}

// split returns each document that is not empty, as JSON.
func split(text []byte) ([][]byte, error) {
	if json.Valid(text) {
		return [][]byte{text}, nil
	}
	var documents [][]byte
	decoder := yamlv3.NewDecoder(bytes.NewReader(text))
	for size := 0; ; {
		var node yamlv3.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if wide := findWide(&node); wide != nil {
			return nil, fmt.Errorf("line %d: a mapping has more than the limit of %d keys", wide.Line, maxKeys)
		}
		// This finds repeated keys and runaway aliases, with their lines in the file.
		var content any
		if err := node.Decode(&content); err != nil {
			return nil, err
		}
		if content == nil {
			continue
		}
		if size += expandedSize(&node, map[*yamlv3.Node]int{}); size > maxSize {
			return nil, fmt.Errorf("its aliases expand past the limit of %d MiB", maxSize>>20)
		}
		document, err := toJSON(&node)
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// toJSON goes through the library that kubectl reads YAML with, so that "yes" and 0644 mean what they do in a manifest.
func toJSON(node *yamlv3.Node) ([]byte, error) {
	text, err := yamlv3.Marshal(node)
	if err != nil {
		return nil, err
	}
	return yaml.YAMLToJSON(text)
}

func findWide(node *yamlv3.Node) *yamlv3.Node {
	if node.Kind == yamlv3.MappingNode && len(node.Content) > 2*maxKeys {
		return node
	}
	for _, child := range node.Content {
		if wide := findWide(child); wide != nil {
			return wide
		}
	}
	return nil
}

func expandedSize(node *yamlv3.Node, known map[*yamlv3.Node]int) int {
	if node.Alias != nil {
		node = node.Alias
	}
	size, ok := known[node]
	if !ok {
		size = 1 + len(node.Value)
		for _, child := range node.Content {
			size = min(size+expandedSize(child, known), maxSize+1)
		}
		known[node] = size
	}
	return size
}

func parseOne(document []byte) (*Mutation, error) {
	tree, err := decodeObject(document)
	if err != nil || tree["apiVersion"] != apiVersion || tree["kind"] != kind {
		return nil, fmt.Errorf("not a %s; it must have apiVersion: %s and kind: %[1]s", kind, apiVersion)
	}
	if faults := checkQuantities(tree, "", nil); len(faults) > 0 {
		return nil, faults.ToAggregate()
	}
	var f file
	unknown, err := kjson.UnmarshalStrict(document, &f)
	if mismatch := (&json.UnmarshalTypeError{}); errors.As(err, &mismatch) {
		return nil, fmt.Errorf("%s: got a %s, want %s", mismatch.Field, mismatch.Value, mismatch.Type)
	} else if err != nil || len(unknown) > 0 {
		return nil, errors.Join(append(unknown, err)...)
	}
	path := field.NewPath("spec", "template")
	if f.Spec.Template == nil {
		return nil, field.Required(path, "it holds what is merged into pods")
	}
	source, err := json.Marshal(tree)
	if err != nil {
		return nil, err
	}
	m := &Mutation{Name: f.Metadata.Name, source: source, strategy: f.Spec.Strategy, template: child(child(tree, "spec"), "template")}
	faults := slices.Concat(
		tidy(m.template, path),
		metavalidation.ValidateLabels(f.Spec.Template.Labels, path.Child("metadata", "labels")),
		apivalidation.ValidateAnnotations(f.Spec.Template.Annotations, path.Child("metadata", "annotations")),
		compile(&m.pods, f.Spec.PodSelector, "podSelector"),
		compile(&m.namespaces, f.Spec.NamespaceSelector, "namespaceSelector"),
	)
	if len(faults) > 0 {
		return nil, faults.ToAggregate()
	}
	return m, nil
}

// The exponent is bounded because parsing a long one takes minutes.
var quantityPattern = regexp.MustCompile(`^[-+]?([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})([numkMGTPE]|[KMGTPE]i|[eE][-+]?[0-9]{1,2})?$`)

// checkQuantities comes before decoding, whose error for a bad quantity has no path.
func checkQuantities(value any, parent string, path *field.Path) (faults field.ErrorList) {
	list, _ := value.([]any)
	for i, item := range list {
		faults = append(faults, checkQuantities(item, parent, path.Index(i))...)
	}
	fields, _ := value.(object)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if text, ok := fields[name].(string); !ok {
			faults = append(faults, checkQuantities(fields[name], name, path.Child(name))...)
		} else if isQuantity(parent, name) && !quantityPattern.MatchString(text) {
			faults = append(faults, field.Invalid(path.Child(name), text, "use a quantity such as 100m or 64Mi"))
		}
	}
	return faults
}

func compile(into *labels.Selector, selector *metav1.LabelSelector, name string) field.ErrorList {
	*into = labels.Everything()
	if selector == nil {
		return nil
	}
	var err error
	if *into, err = metav1.LabelSelectorAsSelector(selector); err != nil {
		return field.ErrorList{field.Invalid(field.NewPath("spec", name), field.OmitValueType{}, err.Error())}
	}
	return nil
}

// tidy drops a template's nulls, and reports the list items that cannot be merged.
func tidy(value object, path *field.Path) (faults field.ErrorList) {
	for _, name := range slices.Sorted(maps.Keys(value)) {
		switch member := value[name].(type) {
		case nil:
			delete(value, name)
		case object:
			faults = append(faults, tidy(member, path.Child(name))...)
		case []any:
			faults = append(faults, tidyList(name, member, path.Child(name))...)
		}
	}
	return faults
}

func tidyList(name string, list []any, path *field.Path) (faults field.ErrorList) {
	keys, seen := mergeKeys[name], map[string]bool{}
	for i, element := range list {
		if element == nil {
			faults = append(faults, field.Required(path.Index(i), "the item is empty"))
		}
		item, ok := element.(object)
		if !ok {
			continue
		}
		faults = append(faults, tidy(item, path.Index(i))...)
		switch id := identify(item, keys); {
		case keys == nil:
		case isZero(item[keys[0]]):
			faults = append(faults, field.Required(path.Index(i).Child(keys[0]), "items are merged by it"))
		case seen[id]:
			faults = append(faults, field.Duplicate(path.Index(i).Child(keys[0]), item[keys[0]]))
		default:
			seen[id] = true
		}
	}
	return faults
}
