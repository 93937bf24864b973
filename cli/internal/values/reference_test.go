package values

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	goyaml "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"example.com/linkerd/test/golden"
)

type chartValues struct {
	chart  string
	schema Schema
}

func chartTable() []chartValues {
	return []chartValues{
		{"setup", SchemaOf[Setup]()},
		{"control-plane", SchemaOf[ControlPlane]()},
		{"cni", SchemaOf[CNI]()},
	}
}

func (c chartValues) path(name string) string { return filepath.Join("../../../charts", c.chart, name) }

func (c chartValues) defaults(t *testing.T) []byte {
	t.Helper()
	text, err := os.ReadFile(c.path("values.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestEveryValueHasAValidDefault(t *testing.T) {
	for _, c := range chartTable() {
		var defaults Tree
		if err := yaml.Unmarshal(c.defaults(t), &defaults); err != nil {
			t.Fatal(err)
		}
		if _, err := c.schema.Check(defaults); err != nil {
			t.Errorf("%s: %v", c.chart, err)
		}
		for _, path := range paths("", c.schema.root) {
			if _, ok := Get(defaults, path); !ok {
				t.Errorf("%s: values.yaml lacks %s", c.chart, path)
			}
		}
	}
}

// jsonSchema is the part of JSON Schema that Helm needs.
type jsonSchema struct {
	Type                 []string               `json:"type,omitempty"`
	Enum                 []string               `json:"enum,omitempty"`
	Pattern              string                 `json:"pattern,omitempty"`
	Required             []string               `json:"required,omitempty"`
	Items                *jsonSchema            `json:"items,omitempty"`
	Properties           map[string]*jsonSchema `json:"properties,omitempty"`
	AdditionalProperties any                    `json:"additionalProperties,omitempty"`
}

// schemaFor gives the types and the keys. A chart's templates check formats, for which they can give a better message.
// They also rewrite other spellings of a value, but not inside a list or a mapping, where nested is set.
func schemaFor(t reflect.Type, tag reflect.StructTag, nested bool) *jsonSchema {
	switch t {
	case reflect.TypeFor[json.RawMessage]():
		return &jsonSchema{Type: []string{"object"}}
	case reflect.TypeFor[metav1.Duration]():
		return &jsonSchema{Type: []string{"string", "integer"}}
	case reflect.TypeFor[resource.Quantity]():
		return &jsonSchema{Type: []string{"string", "integer"}, Pattern: `^[0-9]+([mkMG]|[KMG]i)?$`}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaFor(t.Elem(), tag, nested)
	case reflect.Struct:
		schema := &jsonSchema{Type: []string{"object"}, Properties: map[string]*jsonSchema{}, AdditionalProperties: false}
		for key, field := range fields(t) {
			schema.Properties[key] = schemaFor(field.Type, field.Tag, nested)
			// To Helm a null removes the default, and these have no meaning when they are empty.
			if enum := schema.Properties[key].Enum; len(enum) > 0 && !slices.Contains(enum, "") {
				schema.Required = append(schema.Required, key)
			}
		}
		slices.Sort(schema.Required)
		return schema
	case reflect.Map:
		return &jsonSchema{Type: []string{"object"}, AdditionalProperties: schemaFor(t.Elem(), tag, true)}
	case reflect.Slice:
		return &jsonSchema{Type: []string{"array"}, Items: schemaFor(t.Elem(), tag, true)}
	case reflect.Bool:
		return &jsonSchema{Type: []string{"boolean"}}
	case reflect.String:
		return textSchema(tag, nested)
	}
	if _, _, bounded := bounds(tag); bounded && !nested {
		return &jsonSchema{Type: []string{"integer", "string"}, Pattern: `^(0|-?[1-9][0-9]{0,17})$`}
	}
	return &jsonSchema{Type: []string{"integer"}}
}

// textSchema admits a number only where its spelling does not matter, since Helm reads the tag 1.10 as 1.1.
func textSchema(tag reflect.StructTag, nested bool) *jsonSchema {
	schema := &jsonSchema{Type: []string{"string"}}
	if enum, ok := tag.Lookup("enum"); ok {
		schema.Enum = strings.Split(enum, ",")
	}
	switch format := strings.TrimSuffix(tag.Get("format"), ",optional"); {
	case nested:
	case format == "count":
		schema.Type = append(schema.Type, "integer")
	case format == "quantity":
		schema.Type = append(schema.Type, "number")
	case isCommaList(format):
		schema.Type, schema.Items = append(schema.Type, "integer", "array"), &jsonSchema{Type: []string{"string", "integer"}}
	}
	return schema
}

func TestHelmSchemasAreCurrent(t *testing.T) {
	for _, c := range chartTable() {
		schema := schemaFor(c.schema.root, "", false)
		// Helm adds this key when the chart is a dependency of another.
		schema.Properties["global"] = &jsonSchema{Type: []string{"object"}}
		var lines []string
		for _, key := range slices.Sorted(maps.Keys(schema.Properties)) {
			text, err := json.Marshal(schema.Properties[key])
			if err != nil {
				t.Fatal(err)
			}
			lines = append(lines, fmt.Sprintf("    %q: %s", key, text))
		}
		required, err := json.Marshal(schema.Required)
		if err != nil {
			t.Fatal(err)
		}
		golden.Equal(t, c.path("values.schema.json"), fmt.Sprintf(
			"{\n  \"$comment\": \"Generated from cli/internal/values.\",\n  \"type\": \"object\",\n  \"additionalProperties\": false,\n"+
				"  \"required\": %s,\n  \"properties\": {\n%s\n  }\n}\n",
			required, strings.Join(lines, ",\n")))
	}
}

func TestValuesReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString("# Values\n\nGenerated from the charts. Set a value with `--set`, `--set-string`, `--set-file` or `-f`; " +
		"see [install](../install.md#values).\n" +
		"Those marked † are for plain Helm only.\n")
	for _, c := range chartTable() {
		var document goyaml.Node
		if err := goyaml.Unmarshal(c.defaults(t), &document); err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&page, "\n## %s\n\n| Value | Default | Meaning |\n|---|---|---|\n", c.chart)
		writeRows(t, &page, "", document.Content[0], c.schema.root)
	}
	golden.Equal(t, "../../../docs/reference/values.md", page.String())
}

// writeRows gives a row to each commented key, and looks inside the others.
func writeRows(t *testing.T, page *strings.Builder, prefix string, mapping *goyaml.Node, of reflect.Type) {
	t.Helper()
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value, field := pair[0], pair[1], fields(of)[pair[0].Value]
		if key.HeadComment == "" {
			if field.Type.Kind() != reflect.Struct {
				t.Fatalf("%s%s has no comment in values.yaml", prefix, key.Value)
			}
			writeRows(t, page, prefix+key.Value+".", value, field.Type)
			continue
		}
		var flat any
		if err := value.Decode(&flat); err != nil {
			t.Fatal(err)
		}
		text, err := json.Marshal(flat)
		if err != nil {
			t.Fatal(err)
		}
		mark := ""
		if field.Tag.Get("cli") != "" {
			mark = " †"
		}
		meaning := strings.ReplaceAll(strings.TrimPrefix(key.HeadComment, "# "), "\n#", "")
		fmt.Fprintf(page, "| `%s%s`%s | `%s` | %s |\n", prefix, key.Value, mark, text, meaning)
	}
}
